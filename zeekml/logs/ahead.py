"""Reading ahead of the code that uses the flows."""

import sys
import threading
from collections.abc import Iterable, Iterator
from queue import SimpleQueue

_BATCHES_AHEAD = 2
_STOP_SECONDS = 2.0


def read_ahead[Batch](log: Iterable[Batch]) -> Iterator[Batch]:
    """Each stage mostly releases the GIL, so another core can make the next batch while this one is used."""
    batches, orders, results = iter(log), SimpleQueue[bool](), SimpleQueue[Batch | Exception | None]()

    def read() -> None:
        while orders.get():
            try:
                results.put(next(batches, None))
            except Exception as error:
                results.put(error)

    # A daemon thread and not a pool, so that an idle pipe cannot keep an interrupted command alive.
    (thread := threading.Thread(target=read, daemon=True)).start()
    try:
        for _ in range(_BATCHES_AHEAD):
            orders.put(True)
        while (result := results.get()) is not None:
            if isinstance(result, Exception):
                raise result
            orders.put(True)
            yield result
    finally:
        result = None  # an error would refer to itself through this frame, and keep its callers' tables alive
        orders.put(False)
        if not sys.is_finalizing():  # as after an exception that nothing caught
            thread.join(_STOP_SECONDS)
