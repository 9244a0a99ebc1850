"""Choosing the transport that works."""

from collections.abc import Callable

from zeekml.daemon.broker_transport import BrokerTransport
from zeekml.daemon.endpoint import Endpoint, Transport
from zeekml.daemon.websocket_transport import WebSocketTransport


def connect(endpoint: Endpoint) -> Transport:
    """WebSocket comes first, since Zeek 9 deprecates Broker. The error names what each one met."""
    choices: list[tuple[str, Callable[[Endpoint], Transport], int]] = [
        ("websocket", WebSocketTransport, endpoint.websocket_port),
    ]
    if endpoint.tls:
        choices.append(("broker", BrokerTransport, endpoint.broker_port))
    failures = []
    for name, transport, port in choices:
        if endpoint.transport in ("auto", name):
            try:
                return transport(endpoint)
            except ConnectionError as error:
                failures.append(f"{name} on port {port}: {error}")
    raise ConnectionError("; ".join(failures))
