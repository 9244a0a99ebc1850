"""Where Zeek listens, and what a transport to it must do."""

from dataclasses import dataclass, field
from ipaddress import ip_address
from pathlib import Path
from typing import Protocol

from zeekml.daemon.protocol import Message, Shard
from zeekml.errors import ZeekmlError

CONNECT_SECONDS = 3.0


@dataclass(frozen=True)
class Tls:
    ca: Path
    cert: Path
    key: Path


@dataclass(frozen=True)
class Endpoint:
    host: str
    transport: str  # auto, broker or websocket
    broker_port: int
    websocket_port: int
    tls: Tls | None = None
    shard: Shard = field(default_factory=Shard)

    def __post_init__(self) -> None:
        if not self.tls and not _is_loopback(self.host):
            raise ZeekmlError(
                f"{self.host} is not loopback, so it needs mutual TLS: give --tls-ca, --tls-cert and --tls-key"
            )
        if not self.tls and self.transport == "broker":
            raise ZeekmlError(
                "Zeek opens its Broker port only with mutual TLS: "
                "leave out --transport, or give --tls-ca, --tls-cert and --tls-key"
            )


class Transport(Protocol):
    """One connection. Opening it, `send` and `receive` raise ConnectionError when Zeek is not there."""

    name: str

    def send(self, message: Message) -> None: ...

    def receive(self, timeout: float) -> list[Message]: ...

    def close(self) -> None: ...


def _is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
