"""A model's life: versions, retraining, and what a retraining may learn."""

import json
import os
import re
import shutil
import subprocess
import sys

import numpy as np
import pytest

from benchmarks.months import cause, live_through
from tests.processes import until
from tests.support import refusal, rows, tsv, write, zeekml
from zeekml.simulator.attacks import lay_attacks
from zeekml.simulator.conn_log import write_conn_log
from zeekml.simulator.office import MONDAY
from zeekml.simulator.traffic import connections
from zeekml.store import save_model

pytestmark = pytest.mark.usefixtures("quick_training")


@pytest.fixture
def folder(model_folder, tmp_path, monkeypatch):
    monkeypatch.setenv("ZEEKML_MODEL", str(tmp_path / "model"))
    return shutil.copytree(model_folder, tmp_path / "model")


def in_use():
    return [int(line.split()[1]) for line in zeekml("model", "list").stdout.splitlines() if line.startswith("*")]


def test_a_model_is_closed_to_other_users_and_to_a_group_that_was_not_given_the_folder(model_folder, model, tmp_path):
    def modes(folder):
        return {path.stat().st_mode & 0o077 for path in folder.rglob("*")}

    assert modes(model_folder) == {model_folder.stat().st_mode & 0o077} == {0}
    for mode, expected in ((0o755, {0}), (0o750, {0o050, 0o040})):
        (folder := tmp_path / str(mode)).mkdir()
        folder.chmod(mode)
        zeekml("model", "use", save_model(model, folder), "--model", folder)
        assert modes(folder) == expected


@pytest.mark.skipif(os.geteuid() != 0, reason="needs root")
def test_what_root_trains_in_a_users_folder_is_that_users(model, tmp_path):
    os.chown(tmp_path, 4321, 4321)
    zeekml("model", "use", save_model(model, tmp_path / "new/model"), "--model", tmp_path / "new/model")
    owners = {path.stat().st_uid for path in tmp_path.rglob("*")}
    os.chown(tmp_path, 0, 0)
    assert owners == {4321}


def test_rollback_returns_to_the_version_that_was_in_use(folder, model):
    for _ in range(3):
        save_model(model, folder)
    zeekml("model", "use", 4)
    zeekml("model", "use", 2)
    assert in_use() == [2]
    assert "Version 4 is in use again" in zeekml("model", "rollback").stdout
    zeekml("model", "rollback")
    assert in_use() == [1]
    assert "no version was in use before" in refusal("model", "rollback")
    assert "versions/3" in zeekml("model", "show", 3).stdout
    assert json.loads(zeekml("model", "show", "--json").stdout)["training"]["flows"] == model.training["flows"]


def test_a_missing_or_damaged_version_is_not_put_in_use(folder, model):
    (folder / "versions" / str(save_model(model, folder)) / "tensors.safetensors").unlink()
    assert "has no version 9" in refusal("model", "use", 9)
    assert "is damaged" in refusal("model", "use", 2)
    assert in_use() == [1]


def test_a_model_from_a_sliver_of_traffic_waits_to_be_asked_for(folder, office, tmp_path):
    write_conn_log(tmp_path / "conn.log", office.hours(range(33, 35)))
    assert "version 2 is saved, but is not put in use, since it learned from 2 h" in refusal(
        "train", tmp_path / "conn.log"
    )
    assert in_use() == [1]
    assert "held back as worse" in zeekml("model", "list").stdout
    zeekml("train", tmp_path / "conn.log", "--force")
    assert in_use() == [3]


def test_a_model_that_learned_attacks_as_routine_is_held_back(folder, office, tmp_path):
    routine = [attack.flows.head(300) for hour in range(0, 22, 4) for attack in lay_attacks(office, hour)]
    write_conn_log(tmp_path / "conn.log", office.hours(range(24)), routine)
    assert "simulated attacks, against 5" in refusal("train", tmp_path / "conn.log")


def test_an_alert_on_a_familiar_service_is_not_learned_and_the_service_stays_familiar(folder, office, tmp_path):
    random, start = np.random.default_rng(0), np.array([MONDAY + 34 * 3600])
    # Every workstation's polls of the mail server go out with its upload.
    uploads = connections(random, start.repeat(8), office.workstations, "198.51.100.25", 993, duration=60, sent=2e9)
    write_conn_log(log := tmp_path / "conn.log", office.hours(range(24, 48)), [uploads])
    before = zeekml("score", log).stdout
    assert "Alerted on, and not muted" in zeekml("train", log).stderr
    assert "sent 2 GB to 198.51.100.25" in zeekml("model", "show").stdout
    assert re.findall(r"UTC  (\w+)", zeekml("score", log).stdout) == re.findall(r"UTC  (\w+)", before)


def test_an_incident_that_training_left_out_can_be_explained_muted_and_then_learned(office, attacks, tmp_path):
    scan = attacks["scan"].flows
    write_conn_log(log := tmp_path / "conn.log", office.hours(range(24)), [scan.with_columns(scan["ts"] - 86400)])
    uid = re.search(r"uid (\S+)", zeekml("train", log).stdout)[1]
    assert "left out of training" in zeekml("explain", uid).stdout
    zeekml("mute", uid)
    assert "Replaced in" in zeekml("mute", uid, "--for", "ever").stdout
    assert "has 1 rule." in zeekml("mute", "--list").stdout
    assert "Left out" not in zeekml("train", log).stdout


def test_a_failed_or_killed_retraining_is_a_notice(sensor, tmp_path):
    sensor.daemon("--follow", write(tmp_path / "conn.log", ""), "--notices", tmp_path / "notice.json")
    options = ["--notify", "--state", str(tmp_path / "state"), "--model", str(sensor.model)]

    def notices(count):
        lines = until(
            lambda: (path := tmp_path / "notice.json").exists() and path.read_text().splitlines()[count - 1 :]
        )
        return json.loads(lines[0])

    refusal("train", write(tmp_path / "short.log", tsv(rows(30))), *options)
    assert (notices(1)["note"], "found 30 flows" in notices(1)["msg"]) == ("ZeekML::Training_Problem", True)
    with subprocess.Popen([sys.executable, "-m", "zeekml", "train", "-", *options], stdin=subprocess.PIPE) as process:
        process.stdin.write(bytes(10**6))  # returns once it is reading
        process.kill()
    assert "ended before it had finished" in notices(2)["msg"]


def test_retraining_learns_a_rollout_that_was_muted_and_never_a_beacon(tmp_path):
    by_day = [[cause(notice) for notice in notices] for notices in live_through(tmp_path, 10, 9, every=2, mute_after=1)]
    assert [day.count("beacon") for day in by_day] == [2] + [1] * 8  # on its first day it becomes much worse
    assert 4 <= sum(day.count("rollout") for day in by_day) <= 10  # three are raised again as they grow
    assert [sorted(day) for day in by_day[-2:]] == [["beacon", "hourly beacon"]] * 2  # though the rule has expired
