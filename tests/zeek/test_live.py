"""A real Zeek with live rows, and what can go wrong between it and the daemon."""

import re
import signal
import subprocess
import time
from pathlib import Path

import pytest

from tests.processes import SCRIPTS, needs_zeek, stop, until
from tests.support import read, zeekml
from zeekml.daemon.endpoint import Endpoint
from zeekml.daemon.protocol import Message
from zeekml.daemon.transports import connect as connect_to_zeek

pytestmark = needs_zeek
FEED = f"@load {Path(__file__).with_name('feed.zeek')}\n"
each_transport = pytest.mark.parametrize("transport", ["websocket", "broker"])


def counts(sensor):
    until((sensor.folder / "zeek/counts").exists)
    values = map(int, (sensor.folder / "zeek/counts").read_text().split(", "))
    return dict(zip(["written", "seen", "queued", "acknowledged", "dropped"], values, strict=True))


def tell(sensor, what):
    (sensor.folder / "zeek" / what).touch()


def drain(sensor):
    tell(sensor, "stop")
    time.sleep(0.5)
    until(lambda: (now := counts(sensor))["written"] == now["acknowledged"] + now["dropped"])
    return counts(sensor)


def megabytes(process):
    return int(re.search(r"VmRSS:\s+(\d+)", Path(f"/proc/{process.pid}/status").read_text())[1]) / 1024


@each_transport
def test_an_absent_daemon_is_one_notice_and_every_flow_is_scored_or_counted(transport, sensor):
    sensor.zeek(script=FEED + "redef ZeekML::daemon_timeout = 4secs; redef ZeekML::max_queued_flows = 12000;")
    until(lambda: counts(sensor)["dropped"] and sensor.notes())
    assert sensor.notes() == ["Daemon_Gone"]
    sensor.daemon("--transport", transport)
    until(lambda: len(sensor.notes()) == 4)
    final = drain(sensor)
    assert sensor.notes() == ["Daemon_Gone", "Recovered", "Flows_Dropped", "Recovered"]
    assert f"{final['dropped']} were dropped" in sensor.notices()[-1]["msg"]
    assert sensor.scored() + sensor.metric("zeekml_dropped_flows_total") == final["written"]


@each_transport
def test_a_killed_daemon_loses_no_flow_and_repeats_no_notice(transport, sensor, tmp_path):
    sensor.zeek(script=FEED + "redef ZeekML::suppress_for = 0secs;")
    arguments = "--transport", transport, "--record", tmp_path / "rows.log"
    daemon = sensor.daemon(*arguments)
    tell(sensor, "scan")
    until(sensor.notes)
    time.sleep(1)
    daemon.kill()
    daemon.wait()
    tell(sensor, "scan")
    sensor.daemon(*arguments)
    until(sensor.is_healthy)
    final = drain(sensor)
    assert (len(set(read(tmp_path / "rows.log")["uid"].tolist())), final["dropped"]) == (final["written"], 0)
    assert sensor.notes() == ["Scan"]


@each_transport
def test_a_daemon_stopped_for_a_minute_leaves_zeeks_memory_flat(transport, sensor):
    zeek = sensor.zeek(script=FEED + "redef rows_per_tick = 1000; redef ZeekML::max_queued_flows = 50000;")
    daemon = sensor.daemon("--transport", transport)
    until(sensor.scored)
    daemon.send_signal(signal.SIGSTOP)
    time.sleep(15)
    early, written = megabytes(zeek), counts(sensor)["written"]
    time.sleep(45)
    # Keeping those rows would take over 100 bytes each.
    assert (megabytes(zeek) - early) * 2**20 < 25 * (counts(sensor)["written"] - written)
    daemon.send_signal(signal.SIGCONT)
    final = drain(sensor)
    until(lambda: sensor.metric("zeekml_dropped_flows_total") == final["dropped"] > 0)
    assert sensor.scored() + final["dropped"] == final["written"]
    assert sensor.notes() == ["Flows_Dropped"]


@each_transport
def test_a_restarted_zeek_is_found_again_and_its_mid_stream_rows_raise_nothing(transport, sensor):
    sensor.daemon("--transport", transport)
    zeek = sensor.zeek(script=FEED)
    until(sensor.scored)
    first = drain(sensor)["written"]
    stop(zeek)
    until(lambda: "waiting for Zeek" in sensor.get("/health")[1])
    for name in ("stop", "counts"):
        (sensor.folder / "zeek" / name).unlink()
    tell(sensor, "resumed")
    tell(sensor, "stop")
    sensor.zeek(script=FEED)
    until(sensor.is_healthy)
    time.sleep(1)
    assert (counts(sensor)["written"], counts(sensor)["seen"]) == (200, 0)
    assert sensor.scored() == first
    tell(sensor, "scan")
    until(lambda: sensor.scored() == first + 200)
    assert until(sensor.notes) == ["Scan"]


def test_connections_that_zeek_cuts_short_as_it_exits_are_not_sent(sensor):
    script = (
        FEED
        + """
        event zeek_done() &priority=10 { write_row(10.0.1.12, 10.0.0.3, 445/tcp, "S1", "ShAD"); }
        event zeek_done() &priority=-10 { print "written", written, "seen", ZeekML::flows$seen; }
        redef rows_per_tick = 0;"""
    )
    zeek = sensor.zeek(script=script)
    counts(sensor)
    stop(zeek)
    assert "written, 1, seen, 0" in sensor.output("zeek")


def test_traffic_that_stops_and_returns_is_two_notices(sensor):
    sensor.zeek(script=FEED + "redef ZeekML::traffic_timeout = 2secs;")
    counts(sensor)
    tell(sensor, "stop")
    until(sensor.notes)
    (sensor.folder / "zeek/stop").unlink()
    until(lambda: sensor.notes() == ["Traffic_Stopped", "Recovered"])


def test_another_protocol_version_is_one_notice_and_nonsense_is_ignored(sensor):
    sensor.zeek(script=FEED)
    counts(sensor)
    transport = connect_to_zeek(Endpoint("127.0.0.1", "websocket", 0, sensor.websocket_port))
    for head in ("", "ack", "ack x y", "finding a", "hello 99 a", "hello 99 a"):
        transport.send(Message(head, "\t"))
    assert until(lambda: transport.receive(0.1)) == [Message("raised a")]
    assert until(lambda: transport.receive(0.1)) == [Message("welcome 2")]
    time.sleep(1)
    transport.close()
    assert sensor.notes() == ["Version_Mismatch"]
    assert "protocol 99" in sensor.notices()[0]["msg"]


@each_transport
def test_doctor_sends_a_test_notice_all_the_way_round(transport, sensor):
    sensor.zeek(script=FEED)
    counts(sensor)
    arguments = "doctor", *sensor.options, "--transport", transport
    assert "no daemon is connected" in zeekml(*arguments, status=1).stdout
    sensor.daemon()
    until(sensor.is_healthy)
    assert "ok      Test notice" in zeekml(*arguments).stdout
    assert until(sensor.notes) == ["Test"]


def test_the_anonymous_tls_of_zeek_7_is_spoken(sensor):
    if (
        b"function listen_websocket"
        not in Path(
            subprocess.check_output(["zeek-config", "--script_dir"], text=True).strip(),
            "base/frameworks/broker/main.zeek",
        ).read_bytes()
    ):
        pytest.skip("this Zeek no longer has the listener of 7.0")
    listen = f'event zeek_init() {{ Broker::listen_websocket("127.0.0.1", {sensor.websocket_port}/tcp); }}'
    sensor.zeek(script=FEED + "redef ZeekML::websocket_port = 0/tcp;\n" + listen)
    sensor.daemon("--transport", "websocket")
    tell(sensor, "scan")
    assert until(sensor.notes) == ["Scan"]


def test_an_address_beyond_loopback_opens_no_port_without_tls(tmp_path):
    done = subprocess.run(
        ["zeek", SCRIPTS, "ZeekML::listen_address=192.0.2.1"], cwd=tmp_path, capture_output=True, text=True, timeout=60
    )
    assert "no port is open" in done.stderr


@pytest.fixture
def certificates(tmp_path):
    def make(name, *signer):
        key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:prime256v1", "-nodes", "-keyout", f"{name}.key"]
        subprocess.run(
            ["openssl", "req", "-x509", *key, "-out", f"{name}.pem", "-subj", f"/CN={name}", *signer],
            cwd=tmp_path,
            check=True,
            capture_output=True,
        )

    make("ca", "-addext", "keyUsage=critical,keyCertSign")
    make("stranger")
    for name in ("zeek", "daemon"):
        make(
            name,
            "-CA",
            "ca.pem",
            "-CAkey",
            "ca.key",
            "-addext",
            "subjectAltName=IP:127.0.0.1",
            "-addext",
            "basicConstraints=CA:FALSE",
        )
    return lambda name: [
        f"--tls-ca={tmp_path}/ca.pem",
        f"--tls-cert={tmp_path}/{name}.pem",
        f"--tls-key={tmp_path}/{name}.key",
    ]


@pytest.mark.parametrize(
    ("transport", "names"),
    [
        ("websocket", ["ZeekML::tls_ca_file", "ZeekML::tls_cert_file", "ZeekML::tls_key_file"]),
        ("broker", ["Broker::ssl_cafile", "Broker::ssl_certificate", "Broker::ssl_keyfile"]),
    ],
)
def test_mutual_tls_admits_the_daemon_and_no_stranger(transport, names, certificates, sensor, tmp_path):
    files = ["ca.pem", "zeek.pem", "zeek.key"]
    sensor.zeek(
        script=FEED + "".join(f'redef {name} = "{tmp_path / file}";\n' for name, file in zip(names, files, strict=True))
    )
    sensor.daemon("--transport", transport, *certificates("daemon"))
    tell(sensor, "scan")
    assert until(sensor.notes) == ["Scan"]
    for credentials in ([], certificates("stranger")):
        assert "FAILED  Port" in zeekml("doctor", *sensor.options, *credentials, status=1).stdout


@each_transport
def test_two_shards_split_the_hosts_and_a_silent_one_is_named(transport, sensor, tmp_path):
    sensor.zeek(script=FEED + "redef ZeekML::shards = 2; redef ZeekML::daemon_timeout = 20secs;")
    whole = sensor.daemon("--transport", transport)
    until(lambda: "run one daemon for each, with --shard I/2" in sensor.get("/health")[1])
    stop(whole)
    records = [tmp_path / f"rows-{number}.log" for number in (1, 2)]
    daemons = [
        sensor.daemon(
            "--transport", transport, f"--shard={n}/2", f"--record={path}", "--metrics-port=0", name=f"shard{n}"
        )
        for n, path in enumerate(records, 1)
    ]
    tell(sensor, "scan")
    until(lambda: "Scan" in sensor.notes())
    final = drain(sensor)
    first, second = (read(path) for path in records)
    assert len({*first["uid"].tolist(), *second["uid"].tolist()}) == len(first) + len(second) == final["written"]
    assert 0.4 < len(first) / final["written"] < 0.6
    assert sorted((flows["resp_p"][flows["conn_state"] == 1] == 445).sum() for flows in (first, second)) == [0, 200]
    scan = next(notice for notice in sensor.notices() if notice["note"] == "ZeekML::Scan")
    assert "10.0.1.12" in zeekml("explain", scan["uid"], "--state", tmp_path / "state").stdout
    stop(daemons[1])
    until(lambda: "daemon of shard 2/2 has been silent" in sensor.notices()[-1]["msg"])
