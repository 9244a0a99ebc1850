"""A real Dask scheduler and two worker processes, on loopback."""

import gzip
import json
import os
import shutil

import numpy as np
import pytest
from distributed import WorkerPlugin

from benchmarks.local_cluster import local_cluster
from tests.names.sites import CALLS, CDN, queries, tokens, web, write_site
from tests.processes import free_port
from tests.support import as_tar, refusal, write, zeekml
from zeekml.models.device import prepare_device
from zeekml.store import load_model

pytestmark = pytest.mark.usefixtures("quick_training")


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with local_cluster(tmp_path_factory.mktemp("dask"), free_port(), workers=2) as client:
        yield client


@pytest.fixture
def on_cluster(cluster):
    return "--cluster", cluster.scheduler.address


@pytest.fixture(scope="module")
def archive(attacked, tmp_path_factory):
    """Two loggers' files, with a copy of one, a damaged line and a file that is no log."""
    folder, lines = tmp_path_factory.mktemp("archive"), attacked.read_text().splitlines(keepends=True)
    header, rows = "".join(lines[:8]), lines[8:-1]
    for hour, part in enumerate(np.array_split(np.array(rows, object), 4)):
        write(folder / f"conn.{hour}-a.log", header + "".join(part[::2]) + "half a line\n" * (hour == 1))
        write(folder / f"conn.{hour}-b.log.gz", gzip.compress((header + "".join(part[1::2])).encode()))
    shutil.copy(folder / "conn.0-a.log", folder / "conn.0-copy.log")
    write(folder / "conn.9.log", "")
    return folder


def scored(log, model, *options):
    result = zeekml("score", log, "--model", model, "--afresh", "--json", *options)
    return json.loads(result.stdout), result.stderr


def test_the_notices_and_the_warnings_are_those_of_one_process(archive, model_folder, on_cluster, tmp_path):
    rules = "--allowlist", write(tmp_path / "rules", "type=Scan")
    notices, warnings = scored(archive, model_folder, *rules)
    assert len(notices) >= 4
    assert all(words in warnings for words in ("Damaged lines", "Repeated rows", "Files not read", "more muted"))
    assert scored(archive, model_folder, *rules, *on_cluster, "--jobs", 3) == (notices, warnings)


def test_names_and_leases_reach_every_shard(office, on_cluster, tmp_path):
    model, tunnel = tmp_path / "model", queries([f"{token}.tunnel.com" for token in tokens(300, 50)], qtype=16)
    zeekml("train", write_site(tmp_path / "monday", office, range(24)), "--model", model, *on_cluster)
    beacon = web(CALLS, CDN, "c2.evil.com")
    site = write_site(tmp_path / "site", office, range(32, 38), resolved=[beacon], asked=[tunnel], move=True)
    notices, warnings = scored(site, model)
    assert {notice["names"][0] for notice in notices} == {"evil.com", "tunnel.com"}
    assert scored(site, model, *on_cluster, "--jobs", 2) == (notices, warnings)


@pytest.mark.parametrize("where", ["threads", "cluster"])
def test_shards_learn_the_same_baseline_and_catch_the_same(
    where, monday, attacked, model_folder, model, on_cluster, tmp_path
):
    options = on_cluster if where == "cluster" else ("--jobs", 3)
    result = zeekml("train", monday, "--model", tmp_path / "model", "--exclude", "192.0.2.1", *options)
    assert "--exclude 192.0.2.1: 0 flows left out" in result.stderr
    divided = load_model(tmp_path / "model", prepare_device("cpu"))
    assert divided.training["flows"] == model.training["flows"]
    assert np.array_equal(divided.baseline.keys, model.baseline.keys)
    assert np.allclose(divided.baseline.usual, model.baseline.usual)
    assert np.allclose(divided.host_baseline.usual, model.host_baseline.usual)
    assert divided.profiles.hosts.to_dicts() == model.profiles.hosts.to_dicts()
    caught = (
        {(each["type"], each["host"]) for each in scored(attacked, each)[0]}
        for each in (model_folder, tmp_path / "model")
    )
    assert next(caught) == next(caught)


def test_a_hunt_finds_the_same_strong_leads(attacked, on_cluster, tmp_path):
    def strong(*options):
        leads = json.loads(zeekml("hunt", attacked, "--json", *options).stdout)
        return {lead["msg"] for lead in leads if lead["score"] >= 1}

    assert strong() == strong(*on_cluster, "--report", tmp_path / "hunt.html") != set()
    assert "Beacon" in (tmp_path / "hunt.html").read_text()


def test_what_a_cluster_cannot_do_is_refused_with_its_cause(attacked, model_folder, on_cluster, tmp_path):
    score = "score", "--model", model_folder, *on_cluster
    assert "no flows in this file" in refusal(
        *score, write(tmp_path / "conn.log", "".join(attacked.read_text().splitlines(True)[:8]))
    )
    assert "flows ends at or after --since" in refusal(*score, attacked, "--since", "2100-01-01")
    assert "cannot read a bundle" in refusal(
        *score, write(tmp_path / "logs.tar", as_tar({"conn.log": attacked.read_text()}))
    )
    assert "leave out one" in zeekml(*score, attacked, "--scores", tmp_path / "scores.csv", status=2).stderr
    assert "cannot reach a Dask scheduler" in refusal(*score, attacked, "--cluster", "nonsense://127.0.0.1:1")


def test_a_worker_that_dies_with_parsed_files_and_a_shard_changes_nothing(archive, model_folder, cluster, on_cluster):
    """It comes last, since it leaves one worker."""
    victim = min(cluster.nthreads())

    class Dying(WorkerPlugin):
        def setup(self, worker):
            self.is_victim = worker.address == victim

        def transition(self, key, start, finish, **_):
            if self.is_victim and finish == "long-running":
                os.kill(os.getpid(), 9)

    cluster.register_plugin(Dying())
    assert scored(archive, model_folder, *on_cluster) == scored(archive, model_folder)
    assert len(cluster.nthreads()) == 1
