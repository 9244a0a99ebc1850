"""What `zeekml doctor` checks."""

import re
import secrets
import shutil
import socket
import subprocess
import time
from collections.abc import Iterator
from contextlib import closing
from http.client import HTTPConnection, HTTPException
from importlib.resources import files
from pathlib import Path
from typing import Literal, NamedTuple

from zeekml.daemon.broker_transport import find_bindings
from zeekml.daemon.endpoint import CONNECT_SECONDS, Endpoint, Transport
from zeekml.daemon.protocol import VERSION, Message
from zeekml.daemon.transports import connect
from zeekml.errors import ZeekmlError
from zeekml.models.device import prepare_device
from zeekml.scoring.describe import model_shortfalls
from zeekml.store import load_model
from zeekml.units import format_time

_OLDEST_ZEEK = (7, 0)
_ANSWER_SECONDS = 5.0
_LOAD = 'add "@load {}" to local.zeek and run: zeekctl deploy'
_EXPOSED = (
    "zeekml's port is closed to other users, but this Zeek has cluster or control ports of its own. Whoever can reach "
    "those can read the flows and raise notices. Under zeekctl, UseWebSocket = 0 closes the one that a web page can use"
)


class Check(NamedTuple):
    verdict: Literal["ok", "note", "FAILED"]
    subject: str
    detail: str


def run_checks(folder: Path, device: str, endpoint: Endpoint, metrics_port: int) -> Iterator[Check]:
    yield from _check_zeek(endpoint)
    yield from _check_model(folder, device)
    if metrics_port:
        yield _check_daemon(metrics_port)
    try:
        with closing(connect(endpoint)) as transport:
            yield Check("ok", "Port", f"Zeek answers on {endpoint.host} over {transport.name}")
            yield from _send_test(transport)
    except ConnectionError as error:
        yield Check("FAILED", "Port", f"{error}. {_port_advice(endpoint)}")


def _port_advice(endpoint: Endpoint) -> str:
    try:
        socket.create_connection((endpoint.host, endpoint.websocket_port), CONNECT_SECONDS).close()
    except OSError:
        load = _LOAD.format(files("zeekml_scripts"))
        return f"If Zeek is running, look for zeekml in its reporter.log, or else {load}"
    return "The port is open; if another program has it, Zeek's reporter.log says so"


def _check_zeek(endpoint: Endpoint) -> Iterator[Check]:
    if not (zeek := shutil.which("zeek")):
        yield Check("note", "Zeek", "not on PATH, so its version is unchecked; it is often in /opt/zeek/bin")
        return
    said = subprocess.run([zeek, "--version"], capture_output=True, text=True).stdout.strip()
    if tuple(map(int, re.findall(r"\d+", said.rpartition(" ")[2])[:2])) < _OLDEST_ZEEK:
        yield Check("FAILED", "Zeek", f"{said!r}; the scripts need 7.0 or later, but `zeekml run --follow` does not")
        return
    yield Check("ok", "Zeek", said)
    parsed = subprocess.run([zeek, "--parse-only", str(files("zeekml_scripts"))], capture_output=True, text=True)
    if parsed.returncode:
        yield Check("FAILED", "Scripts", f"this Zeek cannot load them; upgrade zeekml: {parsed.stderr.strip()}")
    else:
        yield Check("ok", "Scripts", str(files("zeekml_scripts")))
    if endpoint.tls and isinstance(bindings := find_bindings(), str):
        yield Check("note", "Broker", f"{bindings}, so only WebSocket can be used")


def _check_model(folder: Path, device_name: str) -> Iterator[Check]:
    subject = "Device"
    try:
        device = prepare_device(device_name)
        yield Check("ok", subject, str(device))
        subject = "Model"
        model = load_model(folder, device)
        yield Check("ok", subject, f"{model.version}, trained on flows up to {format_time(model.training['last'])}")
        yield from (Check("note", subject, shortfall) for shortfall in model_shortfalls(model))
    except (ZeekmlError, OSError) as error:
        yield Check("FAILED", subject, str(error))


def _check_daemon(port: int) -> Check:
    try:
        with closing(HTTPConnection("127.0.0.1", port, timeout=_ANSWER_SECONDS)) as connection:
            connection.request("GET", "/health")
            response = connection.getresponse()
            said = "; ".join(response.read(2000).decode(errors="replace").splitlines())
    except OSError, HTTPException:
        return Check("FAILED", "Daemon", f"no health check on port {port}; start the daemon with: zeekml run")
    return Check("ok", "Daemon", "healthy") if response.status == 200 else Check("FAILED", "Daemon", said)


def _send_test(transport: Transport) -> Iterator[Check]:
    """Zeek passes the request to the daemon, whose finding Zeek then raises."""
    token, deadline, asked = secrets.token_hex(6), time.monotonic() + _ANSWER_SECONDS, 0.0
    failure = f"Zeek does not answer as the scripts would; {_LOAD.format(files('zeekml_scripts'))}"
    exposed = False
    while time.monotonic() < deadline:
        if time.monotonic() - asked > 1:  # the first may come before Zeek knows what we subscribe to
            transport.send(Message(f"test {token}"))
            asked = time.monotonic()
        for message in transport.receive(0.1):
            match message.head.split(" "):
                case ["exposed", _] if not exposed:
                    exposed = True
                    yield Check("note", "Access", _EXPOSED)
                case ["raised", raised] if raised == f"{token}.1":
                    yield Check("ok", "Test notice", "ZeekML::Test went by the daemon, and is in Zeek's notice.log")
                    return
                case ["tested", _, version, _] if version != VERSION:
                    failure, deadline = "Zeek runs the scripts of another release; deploy these", 0
                case ["tested", _, _, "alone"]:
                    failure, deadline = "no daemon is connected to Zeek; start one with: zeekml run", 0
                case ["tested", *_]:
                    failure, asked = "the daemon is connected but sent none; is it run with --shadow?", deadline
    yield Check("FAILED", "Test notice", failure)
