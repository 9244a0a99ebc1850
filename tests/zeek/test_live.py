"""A real Zeek with live rows, and what can go wrong between it and the daemon."""

import re
import shutil
import signal
import socket
import time
from pathlib import Path

import pytest

from tests.processes import needs_zeek, stop, until
from tests.support import read, zeekml
from tests.zeek.feed import FEED, counts, drain, each_transport, tell
from zeekml.daemon.broker_transport import find_bindings
from zeekml.daemon.endpoint import Endpoint
from zeekml.daemon.protocol import Message
from zeekml.daemon.secret import secrets_folder
from zeekml.daemon.transports import connect as connect_to_zeek

pytestmark = needs_zeek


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
    assert until(lambda: transport.receive(0.1)) == [Message("welcome 3")]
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
    output = zeekml(*arguments).stdout
    assert "ok      Test notice" in output
    assert "Access" not in output
    assert until(sensor.notes) == ["Test"]


@pytest.mark.parametrize("port", ["websocket_port", "broker_port"])
def test_zeek_starts_with_a_port_taken_and_opens_it_once_it_is_free(port, sensor):
    if port == "broker_port":
        sensor.use_tls("broker")
    other = {"websocket_port": "", "broker_port": "redef ZeekML::websocket_port = 0/tcp;"}[port]
    with socket.create_server(("127.0.0.1", getattr(sensor, port))):
        zeek = sensor.zeek(script=FEED + other)
        until(lambda: f"{getattr(sensor, port)}/tcp cannot be opened" in sensor.output("zeek"))
    if port == "websocket_port" or not isinstance(find_bindings(), str):
        sensor.daemon()
        until(sensor.scored)
        assert drain(sensor)["dropped"] == 0
    stop(zeek)


def test_a_deleted_secret_is_made_again_and_none_is_left_at_exit(sensor):
    def folders():
        return list(secrets_folder().glob(f"zeekml-{sensor.websocket_port}-*"))

    left_by_a_crash = sensor.make_secret()
    zeek = sensor.zeek(script=FEED)
    until(lambda: not left_by_a_crash.exists() and [*folders()[0].glob("*.pem")] if folders() else False)
    shutil.rmtree(*folders())
    sensor.daemon()
    until(sensor.scored, 90)
    stop(zeek)
    assert folders() == []


def test_a_filter_that_is_replaced_while_zeek_runs_is_still_followed(sensor):
    script = """
        global found: Log::PolicyHook;
        hook odd(rec: Conn::Info, id: Log::ID, filter: Log::Filter) { if ( written % 2 == 0 ) break; }
        hook chained(rec: Conn::Info, id: Log::ID, filter: Log::Filter)
            { if ( written % 3 == 0 || ! hook found(rec, id, filter) ) break; }
        event Conn::log_conn(rec: Conn::Info) {
            if ( rec$uid == fmt("C%dx100", getpid()) ) {
                Log::remove_default_filter(Conn::LOG);
                Log::add_filter(Conn::LOG, [$name="late", $path="late", $policy=odd]);
            }
            if ( rec$uid == fmt("C%dx200", getpid()) ) {
                local filter = Log::get_filter(Conn::LOG, "late");
                found = filter$policy;
                filter$policy = chained;
                Log::add_filter(Conn::LOG, filter);
            }
        }
        event zeek_done() { print "seen", ZeekML::flows$seen; }
        redef ZeekML::daemon_timeout = 1sec;"""
    zeek = sensor.zeek(script=FEED + script)
    until(lambda: counts(sensor)["written"] > 500 and sensor.notes())
    tell(sensor, "stop")
    stop(zeek)
    written = counts(sensor)["written"]
    kept = [n for n in range(1, written + 1) if n <= 100 or (n % 2 and (n <= 200 or n % 3))]
    assert len(read(sensor.folder / "zeek/conn.log", sensor.folder / "zeek/late.log")) == len(kept)
    assert f"seen, {len(kept)}\n" in sensor.output("zeek")
    assert sensor.notes() == ["Daemon_Gone"]


def test_rows_sent_and_logged_that_part_ways_are_one_notice(sensor):
    script = """
        hook Log::log_stream_policy(rec: any, id: Log::ID) &priority=-2000
            { if ( id == Conn::LOG && written % 2 == 0 ) break; }
        redef ZeekML::daemon_timeout = 1sec;"""
    sensor.zeek(script=FEED + script)
    until(lambda: "Log_Mismatch" in sensor.notes() and counts(sensor)["written"] > 6000)
    (message,) = (notice["msg"] for notice in sensor.notices() if notice["note"] == "ZeekML::Log_Mismatch")
    logged, sent = map(int, re.findall(r"\d+", message))
    assert sent == 2 * logged > 0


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
