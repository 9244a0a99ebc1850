"""Who can reach the flows through zeekml's ports."""

import socket
import ssl
import subprocess
from contextlib import closing

import pytest
from websockets.exceptions import WebSocketException
from websockets.sync.client import connect

from tests.processes import SCRIPTS, make_certificate, needs_zeek, until
from tests.support import zeekml
from tests.zeek.cluster import Cluster
from tests.zeek.feed import FEED, counts, tell
from zeekml.daemon.broker_transport import BrokerTransport, find_bindings
from zeekml.daemon.endpoint import Endpoint, Tls

pytestmark = needs_zeek


@pytest.mark.parametrize("tls", [False, True], ids=["secret", "signed certificates"])
def test_websocket_admits_the_daemon_and_no_stranger(tls, sensor, tmp_path):
    if tls:
        sensor.use_tls("websocket")
    sensor.zeek(script=FEED)
    counts(sensor)
    make_certificate(tmp_path, "stranger")
    without, own = (ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT) for _ in range(2))
    for context in (without, own):
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    own.load_cert_chain(tmp_path / "stranger.pem", tmp_path / "stranger.key")
    sensor.daemon()
    until(sensor.is_healthy)
    for scheme, context in (("ws", None), ("wss", without), ("wss", own)):
        with pytest.raises((WebSocketException, OSError)):
            connect(f"{scheme}://127.0.0.1:{sensor.websocket_port}/v1/messages/json", ssl=context, proxy=None).close()
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.1", sensor.broker_port))
    assert sensor.output("zeek").count("tls accept failed") == 3
    tell(sensor, "scan")
    assert until(sensor.notes) == ["Scan"]


@pytest.mark.skipif(isinstance(find_bindings(), str), reason="needs Broker's bindings")
def test_broker_admits_the_daemon_and_no_stranger(sensor, tmp_path):
    sensor.use_tls("broker")
    sensor.zeek(script=FEED)
    sensor.daemon("--transport", "broker")
    until(sensor.is_healthy)
    make_certificate(tmp_path, "stranger")
    for tls in (None, Tls(tmp_path / "ca.pem", tmp_path / "stranger.pem", tmp_path / "stranger.key")):
        endpoint = Endpoint("127.0.0.1", "auto", sensor.broker_port, 0, tls)
        with pytest.raises(ConnectionError, match="no Broker peering"), closing(BrokerTransport(endpoint)):
            pass
    tell(sensor, "scan")
    assert until(sensor.notes) == ["Scan"]


@pytest.mark.parametrize(
    ("setting", "cause"),
    [("listen_address=192.0.2.1", "is not loopback"), ("tls_ca_file=ca.pem", "mutual TLS needs files")],
)
def test_half_of_a_remote_set_up_opens_no_port(setting, cause, tmp_path):
    ending = "redef exit_only_after_terminate = T; event stop() { terminate(); } schedule 1sec { stop() };"
    command = ["zeek", "-b", SCRIPTS, f"ZeekML::{setting}", "-e", ending]
    assert cause in subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=60).stderr


def test_tls_on_a_zeromq_cluster_warns_of_nothing_and_doctor_names_zeeks_own_ports(sensor, tmp_path):
    sensor.use_tls("websocket")
    cluster = Cluster(sensor, "zeromq", "@load base/frameworks/reporter")
    cluster.start("logger")
    cluster.start("manager")
    sensor.daemon()
    until(sensor.is_healthy)
    assert "note    Access: " in zeekml("doctor", *sensor.options).stdout
    assert until(sensor.notes) == ["Test"]
    assert "warning" not in sensor.output("manager")
    assert not (tmp_path / "zeek/reporter.log").exists()
