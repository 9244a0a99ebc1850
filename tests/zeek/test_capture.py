"""A real Zeek reads generated captures."""

import re
import socket
import struct
import subprocess

import numpy as np
import polars as pl
import pytest

from tests.processes import Sensor, needs_zeek, stop, until
from tests.support import read, read_notices, zeekml
from tests.zeek.cluster import Cluster
from zeekml.simulator.attacks import lay_attacks
from zeekml.simulator.capture import write_capture
from zeekml.simulator.office import MONDAY, Office
from zeekml.simulator.traffic import connections
from zeekml.units import DAY, HOUR

pytestmark = needs_zeek
OFFICE = Office(hosts=250, seed=5)
SCAN = lay_attacks(OFFICE, hour=35)[0].flows
SCANNER = SCAN["id.orig_h"][0]
FLOWS = 200_000


def tuesday(count):
    return pl.concat(OFFICE.hours(range(32, 43))).filter(~pl.col("id.orig_h").str.contains(":")).sort("ts").head(count)


@pytest.fixture(scope="module")
def work(tmp_path_factory):
    work = tmp_path_factory.mktemp("captures")
    write_capture(work / "monday.pcap", pl.concat(OFFICE.hours(range(6, 14))))
    subprocess.run(["zeek", "-b", "-C", "-r", "monday.pcap", "base/protocols/conn"], cwd=work, check=True)
    zeekml("train", work / "conn.log", "--model", work / "model")
    assert write_capture(work / "scan.pcap", pl.concat([tuesday(FLOWS - len(SCAN)), SCAN])) == FLOWS
    write_capture(work / "small.pcap", pl.concat([tuesday(3000), SCAN]))
    return work


@pytest.fixture
def sensor(work, tmp_path):
    yield (sensor := Sensor(tmp_path, work / "model"))
    sensor.close()


def essentials(notices, names=("ts", "uid", "id.orig_p", "proto", "note", "src", "dst", "p")):
    """Not the words, in which `score` gives the final figures."""
    return [[notice[name] for name in names] for notice in notices]


def scored(sensor, log):
    zeekml("score", log, "--model", sensor.model, "--notices", sensor.folder / "again.log")
    return read_notices(sensor.folder / "again.log")


def final_uids(*paths):
    flows = read(*paths)
    return sorted(flows["uid"][~flows["interim"]].tolist())


@pytest.mark.parametrize("transport", ["websocket", "broker"])
def test_a_scan_reaches_zeeks_notice_log_and_no_flow_is_lost(transport, sensor, work, tmp_path):
    zeek = sensor.zeek("-b", "-r", work / "scan.pcap")
    sensor.daemon("--transport", transport, "--record", tmp_path / "rows.log")
    assert zeek.wait(300) == 0
    assert essentials(sensor.notices(), ["note", "src"]) == [["ZeekML::Scan", SCANNER]]
    assert len(uids := final_uids(tmp_path / "zeek/conn.log")) == FLOWS
    assert final_uids(tmp_path / "rows.log") == uids
    assert essentials(scored(sensor, tmp_path / "rows.log")) == essentials(sensor.notices())
    assert essentials(scored(sensor, tmp_path / "zeek/conn.log"), ["note", "src"]) == [["ZeekML::Scan", SCANNER]]
    # Zeek's own file has the columns and types that `score` writes.
    ours, zeeks = ((tmp_path / name).read_text().splitlines()[6:8] for name in ("again.log", "zeek/notice.log"))
    assert ours == zeeks


def test_a_quiet_capture_raises_nothing_and_each_capture_is_judged_afresh(sensor, work, tmp_path):
    write_capture(tmp_path / "quiet.pcap", tuesday(50_000))
    sensor.daemon()
    for name, capture in (("a", work / "small.pcap"), ("quiet", tmp_path / "quiet.pcap"), ("b", work / "small.pcap")):
        assert sensor.zeek("-b", "-r", capture, name=name).wait(300) == 0
    assert [sensor.notes(f"{name}/notice.log") for name in ("a", "quiet", "b")] == [["Scan"], [], ["Scan"]]


VETOES = {
    "log_policy": """
        hook Conn::log_policy(rec: Conn::Info, id: Log::ID, filter: Log::Filter)
            { if ( rec$id$resp_p == 445/tcp ) break; }""",
    "global policy": """
        hook Log::log_stream_policy(rec: any, id: Log::ID)
            { if ( id == Conn::LOG && (rec as Conn::Info)$id$resp_p == 445/tcp ) break; }""",
    "own policy": """
        hook mine(rec: Conn::Info, id: Log::ID, filter: Log::Filter) { if ( rec$id$resp_p == 445/tcp ) break; }
        event zeek_init() {
            local filter = Log::get_filter(Conn::LOG, "default");
            filter$policy = mine;
            Log::add_filter(Conn::LOG, filter);
        }""",
}


@pytest.mark.parametrize("veto", VETOES)
@pytest.mark.parametrize("transport", ["websocket", "broker"])
def test_only_rows_that_conn_log_keeps_are_sent(veto, transport, sensor, work, tmp_path):
    sensor.daemon("--transport", transport, "--record", tmp_path / "rows.log")
    script = VETOES[veto] + "\nredef ZeekML::interim_interval = 10secs;"
    assert sensor.zeek("-r", work / "small.pcap", script=script).wait(300) == 0
    assert final_uids(tmp_path / "rows.log") == final_uids(tmp_path / "zeek/conn.log")
    recorded = read(tmp_path / "rows.log")
    assert recorded["interim"].any()
    assert 445 not in recorded["resp_p"]
    assert sensor.notes() == []


def test_what_any_filter_logs_is_sent_once_and_scored_from_the_folder(sensor, work, tmp_path):
    script = """
        hook inside(rec: Conn::Info, id: Log::ID, filter: Log::Filter) { if ( ! rec$local_resp ) break; }
        hook Conn::log_policy(rec: Conn::Info, id: Log::ID, filter: Log::Filter)
            { if ( rec$local_resp && rec$proto != udp ) break; }
        event zeek_init() { Log::add_filter(Conn::LOG, [$name="inside", $path="conn_internal", $policy=inside]); }"""
    sensor.daemon("--record", tmp_path / "rows.log")
    assert sensor.zeek("-r", work / "small.pcap", script=script).wait(300) == 0
    assert 445 not in read(tmp_path / "zeek/conn.log")["resp_p"]
    rows = [line for line in (tmp_path / "rows.log").read_text().splitlines() if line.endswith("\tF")]
    assert final_uids(tmp_path / "rows.log") == final_uids(tmp_path / "zeek")
    assert len(rows) == 3000 + len(SCAN)
    assert sensor.notes() == ["Scan"]
    assert [notice["note"] for notice in scored(sensor, tmp_path / "zeek")] == ["ZeekML::Scan"]


@pytest.mark.parametrize("call", ["Log::delay(id, rec)", "hold(id, rec)"])
def test_rows_that_the_site_delays_are_sent_and_cause_no_error(call, sensor, work, tmp_path):
    script = f"""
        redef ZeekML::interim_interval = 30secs;
        function hold(id: Log::ID, rec: any) {{ Log::delay(id, rec); }}
        hook Log::log_stream_policy(rec: any, id: Log::ID) {{ if ( id == Conn::LOG ) {call}; }}
        event zeek_init() {{ Log::set_max_delay_interval(Conn::LOG, 10min); }}"""
    sensor.daemon("--record", tmp_path / "rows.log")
    assert sensor.zeek("-r", work / "small.pcap", script=script).wait(300) == 0
    assert final_uids(tmp_path / "rows.log") == final_uids(tmp_path / "zeek/conn.log")
    assert read(tmp_path / "rows.log")["interim"].any()
    assert "error" not in sensor.output("zeek")


def unfinished_download(start):
    """An HTTP reply that is cut short, inside an IP-in-IP tunnel."""

    def ip(source, target, protocol, payload):
        ends = socket.inet_aton(source) + socket.inet_aton(target)
        return struct.pack(">BBHIBBH", 0x45, 0, 20 + len(payload), 0, 64, protocol, 0) + ends + payload

    request, reply = b"GET / HTTP/1.1\r\nHost: a\r\n\r\n", b"HTTP/1.1 200 OK\r\nContent-Length: 99\r\n\r\nabc"
    steps = [(1, 0, 0, 2, b""), (-1, 0, 1, 18, b""), (1, 1, 1, 24, request), (-1, 1, 1 + len(request), 24, reply)]
    for step, (way, sequence, ack, flags, data) in enumerate(steps):
        tcp = struct.pack(">HHIIBBHI", *(40000, 80)[::way], sequence, ack, 0x50, flags, 9999, 0) + data
        inner = ip(*("10.0.1.10", "203.0.113.5")[::way], 6, tcp)
        frame = bytes(12) + b"\x08\x00" + ip(*("10.0.0.1", "10.0.0.2")[::way], 4, inner)
        yield struct.pack("<IIII", int(start), step, len(frame), len(frame)) + frame


@pytest.mark.parametrize("daemon", [True, False], ids=["with a daemon", "with none"])
def test_zeeks_other_logs_are_as_they_would_be_without_zeekml(daemon, sensor, work, tmp_path):
    def logs(folder):
        of_the_process = ("loaded_scripts", "packet_filter", "stats", "telemetry")
        paths = (path for path in folder.glob("*.log") if path.stem not in (*of_the_process, "zeekml"))
        lines = {path.stem: path.read_text().splitlines() for path in paths}
        kept = {
            name: [line for line in rows if line[0] != "#" and "ZeekML::" not in line and "went unscored" not in line]
            for name, rows in lines.items()
        }
        return {name: rows for name, rows in kept.items() if rows}

    ending = b"".join(unfinished_download(read_capture_end(work / "small.pcap") + 1))
    (capture := tmp_path / "x.pcap").write_bytes((work / "small.pcap").read_bytes() + ending)
    (tmp_path / "alone").mkdir()
    subprocess.run(["zeek", "-C", "-D", "-r", capture, "local"], cwd=tmp_path / "alone", check=True)
    if daemon:
        sensor.daemon()
    script = "" if daemon else "redef ZeekML::capture_timeout = 1sec;"
    assert sensor.zeek("-D", "-r", capture, "local", script=script).wait(300) == 0
    assert ("Scan" in sensor.notes()) == daemon
    assert {"conn", "tunnel", "files", "capture_loss"} <= logs(tmp_path / "alone").keys()
    assert logs(tmp_path / "zeek") == logs(tmp_path / "alone")


def read_capture_end(path):
    data, place = path.read_bytes(), 24
    while place < len(data):
        seconds, _, size, _ = struct.unpack_from("<IIII", data, place)
        place += 16 + size
    return seconds


def unscored(sensor):
    found = re.search(r"(\d+) of (\d+) flows went unscored, because (.*)", sensor.output("zeek"))
    return int(found[1]), int(found[2]), found[3]


@pytest.mark.parametrize("cause", ["cannot be opened", "no daemon answered"])
def test_a_capture_is_finished_without_a_daemon_and_says_what_went_unscored(cause, sensor, work, tmp_path):
    script = "redef ZeekML::interim_interval = 0secs; redef ZeekML::max_queued_flows = 1000;"
    with socket.create_server(("127.0.0.1", sensor.websocket_port if cause == "cannot be opened" else 0)):
        assert sensor.zeek("-r", work / "small.pcap", script=script).wait(300) == 0
    missed, total, why = unscored(sensor)
    assert missed == total == len(read(tmp_path / "zeek/conn.log")) == 3000 + len(SCAN)
    assert cause in why


def test_a_capture_is_finished_when_its_daemon_is_killed(sensor, work, tmp_path):
    daemon = sensor.daemon()
    until(lambda: sensor.get("/health")[0])
    zeek = sensor.zeek("-b", "-r", work / "scan.pcap", script="redef ZeekML::capture_timeout = 5secs;")
    until(sensor.scored)
    daemon.kill()
    assert zeek.wait(300) == 0
    assert len(read(tmp_path / "zeek/conn.log")) == FLOWS
    missed, total, why = unscored(sensor)
    assert 0 < missed <= total
    assert "no daemon answered" in why


def test_a_daemon_that_is_still_compiling_answers(sensor, work, tmp_path):
    sensor.daemon(NUMBA_CACHE_DIR=str(tmp_path / "empty"))
    until(lambda: "Waiting for Zeek" in sensor.output("daemon"))
    assert "Scoring with" not in sensor.output("daemon")
    assert sensor.zeek("-b", "-r", work / "small.pcap").wait(300) == 0
    assert sensor.output("daemon").index("Connected to Zeek") < sensor.output("daemon").index("Scoring with")
    assert sensor.notes() == ["Scan"]


def test_a_notice_has_its_flows_community_id_where_the_site_loads_that(sensor, work, tmp_path):
    sensor.daemon()
    script = "@load frameworks/notice/community-id\nredef CommunityID::seed = 7;"
    assert sensor.zeek("-r", work / "small.pcap", script=script).wait(300) == 0
    (notice,) = sensor.notices()
    (row,) = (row for row in read_notices(tmp_path / "zeek/conn.log") if row["uid"] == notice["uid"])
    assert notice["community_id"] == row["community_id"] != "-"


def test_a_busy_connection_is_reported_while_open_and_one_that_idles_for_hours_is_not(sensor, tmp_path):
    def one_connection(host, port, gap, seconds):
        # Each is one exchange; equal ends make Zeek take them for one connection.
        times = MONDAY + 32 * HOUR + np.arange(0, seconds, gap)
        flows = connections(np.random.default_rng(0), times, host, "203.0.113.5", port, proto="udp", sent=9, received=9)
        return flows.with_columns(pl.lit(999).alias("id.orig_p"))

    flows = pl.concat([one_connection("10.0.1.10", 443, 45, DAY / 2), one_connection("10.0.1.11", 53, 1, 3 * HOUR)])
    write_capture(tmp_path / "long.pcap", flows)
    sensor.daemon("--record", tmp_path / "rows.log")
    assert sensor.zeek("-r", tmp_path / "long.pcap").wait(300) == 0
    (notice,) = (each for each in sensor.notices() if not each["msg"].startswith("Much worse"))
    assert (notice["note"], notice["src"]) == ("ZeekML::Long_Connection", "10.0.1.11")
    assert float(notice["ts"]) < MONDAY + 33 * HOUR
    assert len(final_uids(tmp_path / "rows.log")) == 2
    assert essentials(scored(sensor, tmp_path / "rows.log")) == essentials([notice])


@pytest.mark.parametrize(
    ("transport", "backend"),
    [("broker", "broker"), ("websocket", "broker"), ("websocket", "zeromq"), ("broker", "zeromq")],
)
def test_a_cluster_of_two_workers_raises_each_notice_once(transport, backend, sensor, tmp_path):
    flows = pl.concat([tuesday(FLOWS - len(SCAN)), SCAN])
    for index in (0, 1):  # split by connection, as a load balancer does
        write_capture(tmp_path / f"{index}.pcap", flows.filter(pl.col("id.resp_h").hash() % 2 == index))
    cluster = Cluster(sensor, backend)
    worker = """
        redef exit_only_after_terminate = T;
        redef ZeekML::flush_interval = 1min; # of the capture's time
        event zeek_init() { suspend_processing(); }
        event Cluster::node_up(name: string, id: string) { if ( name == "manager" ) continue_processing(); }
        event Pcap::file_done(path: string) { set_network_time(network_time() + 2hrs); }"""
    logger = cluster.start("logger")
    cluster.start("manager")
    sensor.daemon("--transport", transport, "--record", tmp_path / "rows.log")
    until(sensor.is_healthy)
    for index in (0, 1):
        cluster.start(f"worker-{index}", "-r", tmp_path / f"{index}.pcap", script=worker)
    until(lambda: sensor.scored() >= FLOWS and len(final_uids(tmp_path / "rows.log")) == FLOWS, 300)
    until(sensor.notes)
    stop(logger)
    assert essentials(sensor.notices(), ["note", "src", "peer_descr"]) == [["ZeekML::Scan", SCANNER, "manager"]]
    names = ["note", "src"]  # score puts the two workers' rows in order, so another flow may tip the incident
    assert essentials(scored(sensor, tmp_path / "rows.log"), names) == essentials(sensor.notices(), names)
