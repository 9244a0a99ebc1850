"""Sharded daemons beside a real cluster."""

import re
import time

import pytest

from tests.processes import Sensor, needs_zeek, until
from tests.zeek.cluster import Cluster
from tests.zeek.feed import FEED, counts, tell

pytestmark = needs_zeek
WORKERS = ("worker-0", "worker-1")


@pytest.mark.parametrize("backend", ["zeromq", "broker"])
def test_with_each_side_killed_in_turn_every_row_is_scored_or_counted(backend, sensor, tmp_path):
    records = [tmp_path / f"rows-{number}.log" for number in (1, 2)]
    meters = [Sensor(tmp_path, sensor.model) for _ in records]

    def start_daemon(index):
        arguments = f"--shard={index + 1}/2", f"--record={records[index]}"
        return sensor.daemon(*arguments, f"--metrics-port={meters[index].metrics_port - index}", name=f"shard-{index}")

    def scored():
        return len({uid for path in records for uid in re.findall(r"\t(C\d+x\d+)\t", path.read_text())})

    def counted():
        return sum(meter.metric("zeekml_dropped_flows_total") for meter in meters)

    def kill(process):
        process.kill()
        process.wait()

    def flow():
        for name in WORKERS:
            (tmp_path / name / "stop").unlink(missing_ok=True)
        before = counts(sensor, WORKERS[0])["written"]
        until(lambda: counts(sensor, WORKERS[0])["written"] > before + 1000)

    def halt():
        for name in WORKERS:
            tell(sensor, "stop", name)
        time.sleep(1)
        return sum(counts(sensor, name)["written"] for name in WORKERS)

    cluster, feed = Cluster(sensor, backend, "redef ZeekML::shards = 2;"), FEED + "redef rows_per_tick = 20;"
    cluster.start("logger")
    manager, daemons = cluster.start("manager"), [start_daemon(0), start_daemon(1)]
    until(lambda: all(meter.is_healthy() for meter in meters), 90)
    workers = [cluster.start(name, script=feed) for name in WORKERS]
    for index in (0, 1):
        flow()
        kill(daemons[index])
        daemons[index] = start_daemon(index)
        until(meters[index].is_healthy, 90)
    written = halt()
    until(lambda: scored() + counted() == written)

    # A worker's own count starts again.
    earlier = counts(sensor, WORKERS[1])["written"]
    kill(workers[1])
    (tmp_path / WORKERS[1] / "counts").unlink()
    cluster.start(WORKERS[1], script=feed)
    flow()
    written = earlier + halt()
    until(lambda: scored() + counted() == written)

    # The manager dies holding rows for a daemon that is away, and the workers write more while it is gone.
    lost_before = counted() - meters[1].metric("zeekml_dropped_flows_total")
    carried = counted() - lost_before
    kill(daemons[1])
    flow()
    halt()
    until(lambda: meters[0].metric("zeekml_queued_flows") == 0)
    kill(manager)
    flow()
    cluster.start("manager")
    start_daemon(1)
    until(lambda: counted() > lost_before, 90)
    flow()
    written = earlier + halt()
    until(lambda: scored() + counted() + carried == written, 90)
    assert until(lambda: "Flows_Dropped" in sensor.notes())
