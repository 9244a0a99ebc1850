"""Running the daemon and Zeek as users do, on loopback."""

import os
import re
import shutil
import socket
import ssl
import subprocess
import sys
import time
from contextlib import suppress
from http.client import HTTPConnection
from pathlib import Path

import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.support import read_notices
from zeekml.daemon.secret import secrets_folder

SCRIPTS = Path(__file__).parents[1] / "zeek_scripts"
needs_zeek = pytest.mark.skipif(not shutil.which("zeek"), reason="zeek is not on PATH")


_given = set()


def free_port():
    """The system may offer a port again while nobody has yet taken it."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
    if port in _given:
        return free_port()
    _given.add(port)
    return port


def until(condition, seconds=45):
    """The limit only ends a test that has hung."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.05)
    return result


def make_certificate(folder, name, *more):
    key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:prime256v1", "-nodes", "-keyout", f"{name}.key"]
    command = ["openssl", "req", "-x509", *key, "-out", f"{name}.pem", "-subj", f"/CN={name}", *more]
    subprocess.run(command, cwd=folder, check=True, capture_output=True)


class Sensor:
    """A folder, a set of ports, and the processes that use them."""

    def __init__(self, folder, model):
        self.folder, self.model, self.processes = folder, model, []
        self.broker_port, self.websocket_port, self.metrics_port = free_port(), free_port(), free_port()
        self._tls_options, self._tls_script = [], ""

    def use_tls(self, transport):
        """As docs/deployment.md does it. Broker has no other way."""
        make_certificate(self.folder, "ca", "-addext", "keyUsage=critical,keyCertSign")
        signed = ["-CA", "ca.pem", "-CAkey", "ca.key", "-addext", "subjectAltName=IP:127.0.0.1"]
        for name in ("zeek", "daemon"):
            make_certificate(self.folder, name, *signed, "-addext", "basicConstraints=CA:FALSE")
        names = {
            "websocket": ["ZeekML::tls_ca_file", "ZeekML::tls_cert_file", "ZeekML::tls_key_file"],
            "broker": ["Broker::ssl_cafile", "Broker::ssl_certificate", "Broker::ssl_keyfile"],
        }[transport]
        for name, file in zip(names, ["ca.pem", "zeek.pem", "zeek.key"], strict=True):
            self._tls_script += f'redef {name} = "{self.folder / file}";\n'
        files = {"ca": "ca.pem", "cert": "daemon.pem", "key": "daemon.key"}
        self._tls_options = [f"--tls-{name}={self.folder / file}" for name, file in files.items()]

    def make_secret(self):
        """For a stand-in for Zeek."""
        folder = secrets_folder() / f"zeekml-{self.websocket_port}-stand_in"
        variables = {"folder": str(folder), "name": "secret.pem", "scripts": str(SCRIPTS), "groups": ""}
        subprocess.run(["sh", SCRIPTS / "make-secret.sh"], env=os.environ | variables, check=True)
        return folder / "secret.pem"

    @property
    def options(self):
        ports = {"broker": self.broker_port, "websocket": self.websocket_port, "metrics": self.metrics_port}
        return [f"--model={self.model}", *(f"--{name}-port={port}" for name, port in ports.items()), *self._tls_options]

    def daemon(self, *arguments, name="daemon", **environment):
        command = [sys.executable, "-m", "zeekml", "run", *self.options, f"--state={self.folder / 'state'}"]
        return self._start(name, [*command, *arguments], **environment)

    def zeek(self, *arguments, script="", name="zeek", **environment):
        ports = f"redef ZeekML::broker_port = {self.broker_port}/tcp;\n"
        ports += f"redef ZeekML::websocket_port = {self.websocket_port}/tcp;\n"
        settings = f"{ports}{self._tls_script}redef Log::flush_interval = 100msec;\n"
        (self.folder / f"{name}.zeek").write_text(settings + script)
        return self._start(name, ["zeek", "-C", *arguments, SCRIPTS, self.folder / f"{name}.zeek"], **environment)

    def get(self, path):
        with suppress(OSError):
            connection = HTTPConnection("127.0.0.1", self.metrics_port, timeout=5)
            connection.request("GET", path)
            response = connection.getresponse()
            return response.status, response.read().decode()
        return 0, ""

    def is_healthy(self):
        return self.get("/health") == (200, "ok\n")

    def metric(self, name, **labels):
        samples = (
            sample for family in text_string_to_metric_families(self.get("/metrics")[1]) for sample in family.samples
        )
        return sum(
            sample.value for sample in samples if sample.name == name and labels.items() <= sample.labels.items()
        )

    def scored(self):
        return self.metric("zeekml_flows_total")

    def notices(self, path="zeek/notice.log"):
        path = self.folder / path
        return read_notices(path) if path.exists() and "#types" in path.read_text() else []

    def notes(self, path="zeek/notice.log"):
        return [notice["note"].removeprefix("ZeekML::") for notice in self.notices(path)]

    def output(self, name):
        return (self.folder / f"{name}.out").read_text()

    def close(self):
        for process in self.processes:
            process.kill()
            process.wait()
        for folder in secrets_folder().glob(f"zeekml-{self.websocket_port}-*"):
            shutil.rmtree(folder)
        for path in self.folder.glob("*.out"):
            print(f"--- {path.name}\n{path.read_text()[-3000:]}")
            assert "Traceback" not in path.read_text()
            errors = re.findall(r".*error.*", path.read_text())
            assert not [line for line in errors if "/zeek_scripts/" in line and "to listen on" not in line]

    def _start(self, name, command, **environment):
        (self.folder / name).mkdir(exist_ok=True)
        with (self.folder / f"{name}.out").open("a") as output:
            self.processes.append(
                subprocess.Popen(
                    command, cwd=self.folder / name, stdout=output, stderr=output, env=os.environ | environment
                )
            )
        return self.processes[-1]


def tls_context(side, secret):
    context = ssl.SSLContext(side)
    context.check_hostname, context.verify_mode = False, ssl.CERT_REQUIRED
    context.load_verify_locations(secret)
    context.load_cert_chain(secret)
    return context


def stop(process):
    process.terminate()
    assert process.wait(60) == 0
