"""Zeek's WebSocket API, which needs no bindings."""

import json
import logging
import ssl
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

from websockets.exceptions import InvalidMessage, WebSocketException
from websockets.sync.client import ClientConnection, connect

from zeekml.daemon.endpoint import CONNECT_SECONDS, Endpoint, Tls
from zeekml.daemon.protocol import DAEMON_EVENT, ZEEK_EVENT, ZEEK_TOPIC, Message

MAX_MESSAGE_BYTES = 2**24  # over a hundred full batches
_log = logging.getLogger(__name__)


class WebSocketTransport:
    name = "WebSocket"

    def __init__(self, endpoint: Endpoint) -> None:
        self._resources = ExitStack()
        with _as_connection_error():
            try:
                self._socket = self._open(endpoint, _mutual_tls(endpoint.tls) if endpoint.tls else None)
            except InvalidMessage:
                if endpoint.tls:
                    raise
                self._socket = self._open(endpoint, _anonymous_tls())
            try:
                self._socket.send(json.dumps([endpoint.shard.topic]))
                self._socket.recv(CONNECT_SECONDS)  # the acknowledgement
            except BaseException:
                self.close()
                raise

    def send(self, message: Message) -> None:
        event = [_typed("string", ZEEK_EVENT), _typed("vector", [_typed("string", part) for part in message])]
        data = _typed("vector", [_typed("count", 1), _typed("count", 1), _typed("vector", event)])
        with _as_connection_error():
            self._socket.send(json.dumps({"type": "data-message", "topic": ZEEK_TOPIC, **data}))

    def receive(self, timeout: float) -> list[Message]:
        with _as_connection_error(), suppress(TimeoutError):
            return _decode(self._socket.recv(timeout, decode=False).decode(errors="replace"))
        return []

    def close(self) -> None:
        self._resources.close()

    def _open(self, endpoint: Endpoint, context: ssl.SSLContext | None) -> ClientConnection:
        host = f"[{endpoint.host}]" if ":" in endpoint.host else endpoint.host
        opening = connect(
            f"{'wss' if context else 'ws'}://{host}:{endpoint.websocket_port}/v1/messages/json",
            ssl=context,
            proxy=None,  # flows must not leave by way of $https_proxy
            compression=None,
            open_timeout=CONNECT_SECONDS,
            close_timeout=1,
            max_size=MAX_MESSAGE_BYTES,
        )
        return self._resources.enter_context(opening)


def _mutual_tls(tls: Tls) -> ssl.SSLContext:
    context = ssl.create_default_context(cafile=tls.ca)
    context.load_cert_chain(tls.cert, tls.key)
    return context


def _anonymous_tls() -> ssl.SSLContext:
    """Zeek 7.0 speaks this by default. It authenticates nobody, and is only ever used on loopback."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    context.maximum_version = ssl.TLSVersion.TLSv1_2
    context.set_ciphers("AECDH-AES256-SHA:@SECLEVEL=0")
    return context


def _typed(kind: str, data: Any) -> dict[str, Any]:
    return {"@data-type": kind, "data": data}


def _decode(frame: str) -> list[Message]:
    try:
        # Zeek leaves control characters unescaped, and may add metadata after the arguments.
        name, arguments = json.loads(frame, strict=False)["data"][2]["data"][:2]
        if name["data"] == DAEMON_EVENT:
            return [Message(*(str(argument["data"]) for argument in arguments["data"]))]
    except ValueError, LookupError, TypeError, RecursionError:
        pass
    _log.warning("Zeek sent something that is not a zeekml message: %r", frame[:200])
    return []


@contextmanager
def _as_connection_error() -> Iterator[None]:
    try:
        yield
    except (OSError, WebSocketException) as error:
        raise ConnectionError(getattr(error, "strerror", None) or str(error)) from None
