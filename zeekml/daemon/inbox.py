"""A note from a retraining to the daemon, which raises it as a notice."""

import fcntl
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from zeekml.errors import ZeekmlError

_NAME = "retraining"


@contextmanager
def reporting_failure(state: Path) -> Iterator[None]:
    """The note is written first and locked until the end, so that even a run which is killed leaves one."""
    state.mkdir(mode=0o700, parents=True, exist_ok=True)
    with (state / _NAME).open("a", errors="replace") as note:
        fcntl.flock(note, fcntl.LOCK_EX)

        def leave(text: str) -> None:
            note.truncate(0)
            note.write(text)
            note.flush()

        leave("it ended before it had finished; see its log")
        try:
            yield
        except (ZeekmlError, OSError) as error:
            leave(str(error))
            raise
        leave("")


def take_failure(state: Path) -> str:
    """Return, once, why the last retraining did not put a model in use."""
    if not (path := state / _NAME).is_file() or not path.stat().st_size:
        return ""
    with path.open("r+", errors="replace") as note:
        try:
            fcntl.flock(note, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return ""
        text = " ".join(note.read(2000).split())
        note.truncate(0)
        return text
