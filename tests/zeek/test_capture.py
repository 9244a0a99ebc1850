"""A real Zeek reads generated captures."""

import subprocess

import numpy as np
import polars as pl
import pytest

from tests.processes import Sensor, free_port, needs_zeek, stop, until
from tests.support import read, read_notices, zeekml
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


def essentials(notices, names=("ts", "uid", "id.orig_p", "proto", "note", "msg", "sub", "src", "dst", "p")):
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
    assert zeek.wait(90) == 0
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
        assert sensor.zeek("-b", "-r", capture, name=name).wait(90) == 0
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
            Log::add_filter(Conn::LOG, [$name="side", $path="side"]);
        }""",
}


@pytest.mark.parametrize("veto", VETOES)
@pytest.mark.parametrize("transport", ["websocket", "broker"])
def test_only_rows_that_conn_log_keeps_are_sent(veto, transport, sensor, work, tmp_path):
    sensor.daemon("--transport", transport, "--record", tmp_path / "rows.log")
    script = VETOES[veto] + "\nredef ZeekML::interim_interval = 10secs;"
    assert sensor.zeek("-r", work / "small.pcap", script=script).wait(90) == 0
    assert final_uids(tmp_path / "rows.log") == final_uids(tmp_path / "zeek/conn.log")
    recorded = read(tmp_path / "rows.log")
    assert recorded["interim"].any()
    assert 445 not in recorded["resp_p"]
    assert sensor.notes() == []


def test_a_busy_connection_is_reported_while_open_and_one_that_idles_for_hours_is_not(sensor, tmp_path):
    def one_connection(host, port, gap, seconds):
        # Each is one exchange; equal ends make Zeek take them for one connection.
        times = MONDAY + 32 * HOUR + np.arange(0, seconds, gap)
        flows = connections(np.random.default_rng(0), times, host, "203.0.113.5", port, proto="udp", sent=9, received=9)
        return flows.with_columns(pl.lit(999).alias("id.orig_p"))

    flows = pl.concat([one_connection("10.0.1.10", 443, 45, DAY / 2), one_connection("10.0.1.11", 53, 1, 3 * HOUR)])
    write_capture(tmp_path / "long.pcap", flows)
    sensor.daemon("--record", tmp_path / "rows.log")
    assert sensor.zeek("-r", tmp_path / "long.pcap").wait(90) == 0
    (notice,) = sensor.notices()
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
    (tmp_path / "cluster-layout.zeek").write_text(f"""
        redef Cluster::manager_is_logger = F;
        redef Cluster::nodes = {{
            ["logger"] = [$node_type=Cluster::LOGGER, $ip=127.0.0.1, $p={free_port()}/tcp, $manager="manager"],
            ["manager"] = [$node_type=Cluster::MANAGER, $ip=127.0.0.1, $p={free_port()}/tcp],
            ["worker-0"] = [$node_type=Cluster::WORKER, $ip=127.0.0.1, $manager="manager"],
            ["worker-1"] = [$node_type=Cluster::WORKER, $ip=127.0.0.1, $manager="manager"],
        }};""")
    common = "redef Log::default_rotation_interval = 0secs;\n"
    if backend == "zeromq":
        common += "@load frameworks/cluster/backend/zeromq/connect\n"
        for name, port in (("xpub", free_port()), ("xsub", free_port())):
            other = {"xpub": "xsub", "xsub": "xpub"}[name]
            common += f'redef Cluster::Backend::ZeroMQ::listen_{name}_endpoint = "tcp://127.0.0.1:{port}";\n'
            common += f'redef Cluster::Backend::ZeroMQ::connect_{other}_endpoint = "tcp://127.0.0.1:{port}";\n'
    worker = """
        redef exit_only_after_terminate = T;
        redef ZeekML::flush_interval = 1min; # of the capture's time
        event zeek_init() { suspend_processing(); }
        event Cluster::node_up(name: string, id: string) { if ( name == "manager" ) continue_processing(); }
        event Pcap::file_done(path: string) { set_network_time(network_time() + 2hrs); }"""
    paths = subprocess.check_output(["zeek-config", "--zeekpath"], text=True).strip()
    environment = {"ZEEKPATH": f"{paths}:{tmp_path}", "ZEEK_DEFAULT_LISTEN_ADDRESS": "127.0.0.1"}
    logger = sensor.zeek("-b", script=common, CLUSTER_NODE="logger", **environment)
    sensor.zeek("-b", script=common, name="manager", CLUSTER_NODE="manager", **environment)
    sensor.daemon("--transport", transport, "--record", tmp_path / "rows.log")
    until(sensor.is_healthy)
    for index in (0, 1):
        name = f"worker-{index}"
        sensor.zeek(
            "-b", "-r", tmp_path / f"{index}.pcap", script=common + worker, name=name, CLUSTER_NODE=name, **environment
        )
    until(lambda: sensor.scored() >= FLOWS and len(final_uids(tmp_path / "rows.log")) == FLOWS, 90)
    until(sensor.notes)
    stop(logger)
    assert essentials(sensor.notices(), ["note", "src", "peer_descr"]) == [["ZeekML::Scan", SCANNER, "manager"]]
    names = ["note", "src"]  # score puts the two workers' rows in order, so another flow may tip the incident
    assert essentials(scored(sensor, tmp_path / "rows.log"), names) == essentials(sensor.notices(), names)
