"""The conversation with Zeek, on a thread of its own so that scoring never stalls the socket."""

import logging
import secrets
import threading
import time
from collections import deque
from contextlib import closing
from dataclasses import dataclass
from typing import Any

from zeekml.daemon.endpoint import Endpoint, Transport
from zeekml.daemon.metrics import Metrics
from zeekml.daemon.outbox import Outbox
from zeekml.daemon.protocol import HEADER, VERSION, Message, log_rows
from zeekml.daemon.source import Delivery
from zeekml.daemon.transports import connect
from zeekml.incidents.notice import Notice, status_notice

_HELLO_SECONDS, _POLL_SECONDS, _RETRY_SECONDS = 1.0, 0.02, 0.5
_SILENCE_SECONDS = 60.0  # a connection that Zeek does not answer on is made anew
_MAX_WAITING = 256  # batches; Zeek's window keeps well below this
_DELIVERY_CHARACTERS = 2_500_000  # about 20,000 rows, or a tenth of a second's work
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Batch:
    stream: str
    sequence: int
    made: float
    rows: str


class ZeekLink:
    def __init__(self, endpoint: Endpoint, position: dict[str, Any], outbox: Outbox, metrics: Metrics) -> None:
        self._endpoint, self._outbox, self._metrics = endpoint, outbox, metrics
        self.fault: str | None = "not yet connected to Zeek"
        # The last batch received and the last one scored, each as (run of Zeek, sequence number).
        self._received = self._finished = (position.get("stream", ""), position.get("sequence", 0))
        self._stream = ""  # of the Zeek that has welcomed this connection
        self._dropped = (position.get("stream", ""), position.get("dropped", 0))
        self._waiting: deque[_Batch] = deque()
        self._notices: deque[Notice] = deque(maxlen=16)
        self._arrived, self._stopping = threading.Event(), threading.Event()
        self._thread = threading.Thread(target=self._keep_connected, name="zeek-link", daemon=True)
        self._thread.start()

    def receive(self, timeout: float) -> Delivery | None:
        if not self._thread.is_alive():
            raise RuntimeError("the thread that talks to Zeek has failed")
        self._arrived.clear()
        if not self._waiting:
            self._arrived.wait(timeout)
        if not self._waiting:
            return None
        batches = [first := self._waiting.popleft()]
        size = len(first.rows)
        while self._waiting and self._waiting[0].stream == first.stream and size < _DELIVERY_CHARACTERS:
            batches.append(self._waiting.popleft())
            size += len(batches[-1].rows)
        position = {"stream": first.stream, "sequence": batches[-1].sequence, "dropped": self._dropped[1]}
        text = "".join(log_rows(batch.rows) for batch in batches)
        return Delivery(f"Zeek's batch {first.sequence}", HEADER, text, 1, first.made, position, _capture(first.stream))

    def finish(self, delivery: Delivery) -> None:
        self._finished = (delivery.position["stream"], delivery.position["sequence"])

    def take_notices(self) -> list[Notice]:
        return [self._notices.popleft() for _ in range(len(self._notices))]

    def close(self) -> None:
        self._stopping.set()
        self._thread.join(5)

    def _keep_connected(self) -> None:
        while not self._stopping.is_set():
            try:
                with closing(connect(self._endpoint)) as transport:
                    self._converse(transport)
            except ConnectionError as error:
                self._set_fault(f"waiting for Zeek at {self._endpoint.host} ({error})")
                self._stopping.wait(_RETRY_SECONDS)

    def _converse(self, transport: Transport) -> None:
        link, self._stream = secrets.token_hex(6), ""
        self._outbox.resend()
        greeted, heard, acknowledged = 0.0, time.monotonic(), None
        while True:
            stopping = self._stopping.is_set()
            if time.monotonic() - greeted >= _HELLO_SECONDS:
                transport.send(Message(f"hello {VERSION} {link}{self._endpoint.shard.word}"))
                greeted = time.monotonic()
            if self._stream:
                # Read first: a batch's findings must reach Zeek before its acknowledgement lets a capture end.
                finished = self._finished
                for message in self._outbox.unsent(_capture(self._stream)):
                    transport.send(message)
                if finished != acknowledged and finished[0] == self._stream:
                    transport.send(Message(f"ack {finished[0]} {finished[1]}{self._endpoint.shard.word}"))
                    acknowledged = finished
            for message in transport.receive(_POLL_SECONDS * (10 if stopping else 1)):
                heard = time.monotonic()
                try:
                    self._handle(message, link, transport.name)
                except ValueError:
                    _log.warning("Zeek sent a malformed message: %r", message.head[:200])
            if stopping:
                return
            if time.monotonic() - heard > _SILENCE_SECONDS:
                raise ConnectionError("it does not answer: are the scripts loaded, and is this the only daemon?")

    def _handle(self, message: Message, link: str, transport: str) -> None:
        match message.head.split(" "):
            case ["welcome", version, *_] if version != VERSION:
                self._set_fault(
                    f"Zeek's scripts speak protocol {version[:9]!r} and this daemon speaks {VERSION!r}; "
                    "install the same release of both"
                )
            case ["welcome", _, to, stream, queued, dropped] if to == link:
                self._stream = stream
                self._metrics.queued.set(int(queued))
                earlier = self._dropped[1] if self._dropped[0] == stream else 0
                self._metrics.dropped.labels("zeek").inc(max(int(dropped) - earlier, 0))
                self._dropped = (stream, int(dropped))
                if self.fault:
                    _log.info("Connected to Zeek over %s", transport)
                    self.fault = None
            case ["shards", to, count] if to == link:
                self._set_fault(
                    f"Zeek has ZeekML::shards = {int(count)} and this daemon is shard "
                    f"{'/'.join(map(str, self._endpoint.shard))}; run one daemon for each, with --shard I/{int(count)}"
                )
            case ["batch", to, sequence, made] if to == link and self._stream:
                # After a reconnection, Zeek sends again all that it has no acknowledgement of.
                if self._received[0] != self._stream or int(sequence) > self._received[1]:
                    if len(self._waiting) >= _MAX_WAITING:
                        raise ConnectionError("scoring is too far behind")
                    self._waiting.append(_Batch(self._stream, int(sequence), float(made), message.body))
                    self._received = (self._stream, int(sequence))
                    self._arrived.set()
            case ["raised", identifier]:
                self._outbox.confirm(identifier)
            case ["tested", token, *_]:
                self._notices.append(status_notice("Test", "zeekml doctor sent this test notice.", token))

    def _set_fault(self, fault: str) -> None:
        if fault != self.fault:
            _log.warning("%s", fault[0].upper() + fault[1:])
        self.fault = fault


def _capture(stream: str) -> str:
    return stream if stream.startswith("capture") else ""
