"""Broker, through the Python bindings that ship with Zeek."""

import importlib
import select
import shutil
import socket
import subprocess
import sys
import time
from functools import cache
from types import ModuleType

from zeekml.daemon.endpoint import CONNECT_SECONDS, Endpoint
from zeekml.daemon.protocol import DAEMON_EVENT, ZEEK_EVENT, ZEEK_TOPIC, Message


@cache
def find_bindings() -> ModuleType | str:
    """Return the module, or why there is none."""
    if not (config := shutil.which("zeek-config")):
        return "zeek-config is not on PATH"
    folder = subprocess.run([config, "--python_dir"], capture_output=True, text=True).stdout.strip()
    # First on the path, since an unrelated package on PyPI has the same name.
    sys.path.insert(0, folder)
    try:
        importlib.import_module("broker.zeek")
        return sys.modules["broker"]
    except ImportError:
        return f"{folder} has no Broker bindings for Python {sys.version_info.major}.{sys.version_info.minor}"
    finally:
        sys.path.remove(folder)


class BrokerTransport:
    """No call of the bindings releases the GIL, so all waiting is done in select."""

    name = "Broker"

    def __init__(self, endpoint: Endpoint) -> None:
        if isinstance(broker := find_bindings(), str):
            raise ConnectionError(broker)
        self._broker = broker
        try:  # Broker takes seconds to report a closed port, and prints its own errors
            socket.create_connection((endpoint.host, endpoint.broker_port), CONNECT_SECONDS).close()
        except OSError as error:
            raise ConnectionError(error.strerror or str(error)) from None
        config = broker.Configuration()
        config.max_threads = 1
        if tls := endpoint.tls:
            config.openssl_cafile, config.openssl_certificate, config.openssl_key = map(
                str, (tls.ca, tls.cert, tls.key)
            )
        self._endpoint = broker.Endpoint(config)
        self._messages = self._endpoint.make_subscriber(endpoint.shard.topic)
        self._statuses = self._endpoint.make_status_subscriber(True)
        self._endpoint.peer_nosync(endpoint.host, endpoint.broker_port, 0)
        deadline = time.monotonic() + CONNECT_SECONDS
        while self._broker.SC.PeerAdded not in self._codes():
            if not select.select([self._statuses.fd()], [], [], max(deadline - time.monotonic(), 0))[0]:
                self.close()
                raise ConnectionError("the port is open, but no Broker peering came of it")

    def send(self, message: Message) -> None:
        self._endpoint.publish(ZEEK_TOPIC, self._broker.zeek.Event(ZEEK_EVENT, *message))

    def receive(self, timeout: float) -> list[Message]:
        select.select([self._messages.fd(), self._statuses.fd()], [], [], timeout)
        if arrived := self._messages.poll():
            events = (self._broker.zeek.Event(data) for _, data in arrived)
            return [Message(*map(_text, event.args()[:2])) for event in events if event.name() == DAEMON_EVENT]
        if {self._broker.SC.PeerLost, self._broker.SC.PeerRemoved} & set(self._codes()):
            raise ConnectionError("Zeek closed the connection")
        return []

    def close(self) -> None:
        self._messages.reset()
        self._statuses.reset()
        self._endpoint.shutdown()

    def _codes(self) -> list[object]:
        return [status.code() for status in self._statuses.poll() if isinstance(status, self._broker.Status)]


def _text(value: object) -> str:
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)
