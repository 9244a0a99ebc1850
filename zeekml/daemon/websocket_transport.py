"""Zeek's WebSocket API, which needs no bindings."""

import json
import logging
import ssl
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

from websockets.exceptions import WebSocketException
from websockets.sync.client import connect

from zeekml.daemon.endpoint import CONNECT_SECONDS, Endpoint
from zeekml.daemon.protocol import DAEMON_EVENT, ZEEK_EVENT, ZEEK_TOPIC, Message
from zeekml.daemon.secret import find_secret

MAX_MESSAGE_BYTES = 2**24  # over a hundred full batches
_log = logging.getLogger(__name__)


class WebSocketTransport:
    name = "WebSocket"

    def __init__(self, endpoint: Endpoint) -> None:
        host = f"[{endpoint.host}]" if ":" in endpoint.host else endpoint.host
        with _as_connection_error(), ExitStack() as resources:
            opening = connect(
                f"wss://{host}:{endpoint.websocket_port}/v1/messages/json",
                ssl=_mutual_tls(endpoint),
                additional_headers={"X-Application-Name": "zeekml"},
                proxy=None,  # flows must not leave by way of $https_proxy
                compression=None,
                open_timeout=CONNECT_SECONDS,
                close_timeout=1,
                max_size=MAX_MESSAGE_BYTES,
            )
            self._socket = resources.enter_context(opening)
            self._socket.send(json.dumps([endpoint.shard.topic]))
            self._socket.recv(CONNECT_SECONDS)  # the acknowledgement
            self._resources = resources.pop_all()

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


def _mutual_tls(endpoint: Endpoint) -> ssl.SSLContext:
    if tls := endpoint.tls:
        context = ssl.create_default_context(cafile=tls.ca)
        context.load_cert_chain(tls.cert, tls.key)
        return context
    # Both sides show this one certificate, and accept no other.
    secret, context = find_secret(endpoint.websocket_port), ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname = False
    context.load_verify_locations(secret)
    context.load_cert_chain(secret)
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
