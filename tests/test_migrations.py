"""What the release at commit 661f431 stored.

released/formats-2-2-1.tar.xz is its model of the `monday` fixture, and the state folder of its daemon after following
`attacked` up to the beacon's 100th call. Its `mute` was then run on the guessing and on the upload.
"""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest

import zeekml as api
from tests.processes import stop, until
from tests.support import SHARED, needs_shared, read_notices, refusal, write, zeekml
from zeekml.simulator.conn_log import write_conn_log

RELEASED = Path(__file__).parent / "released" / "formats-2-2-1.tar.xz"


@pytest.fixture
def released(tmp_path, monkeypatch):
    shutil.unpack_archive(RELEASED, tmp_path / "old", filter="data")
    monkeypatch.setenv("ZEEKML_MODEL", str(tmp_path / "old/model"))
    monkeypatch.setenv("ZEEKML_STATE", str(tmp_path / "old/state"))
    return tmp_path / "old"


def types(*arguments):
    return [notice["type"] for notice in json.loads(zeekml("score", "--json", *arguments).stdout)]


def test_the_model_raises_loud_attacks_and_says_what_retraining_adds(released, attacked, monday, office, tmp_path):
    fresh = ["--state", tmp_path / "fresh"]
    assert sorted(types(attacked, *fresh)) == ["Beacon", "Flood", "Flood", "Scan", "Unusual_Transfer"]
    write_conn_log(tmp_path / "quiet.log", office.hours(range(24, 72)))
    result = zeekml("score", tmp_path / "quiet.log", *fresh, "--scores", tmp_path / "scores.csv")
    assert (result.stdout.split()[0], "retraining (zeekml train) adds" in result.stderr) == ("0", True)
    assert "retraining (zeekml train) adds" in zeekml("model", "show").stdout
    assert "5 incidents" in zeekml("report", attacked, *fresh, "--out", tmp_path / "report.html").stderr
    with pytest.warns(UserWarning, match="retraining"):
        assert len(api.load(released / "model").score(attacked).notices) == 5
    assert "no scorer is left" in refusal("score", attacked, "--without", "counters")


def test_its_evidence_is_explained_and_can_be_muted(released):
    for notice in read_notices(released / "state/notice.log"):
        assert notice["msg"] in zeekml("explain", notice["uid"]).stdout
        assert notice["msg"] in zeekml("incidents").stdout
        assert notice["msg"] in zeekml("host", notice["src"]).stdout
        rule = zeekml("mute", notice["uid"], "--for", "ever").stdout
        assert (f"src={notice['src']}" in rule) == ("Outside hosts" not in notice["msg"])
        assert (f"dst={notice['dst']}" in rule) == (notice["note"] != "ZeekML::Scan")


@pytest.mark.usefixtures("quick_training")
def test_after_retraining_its_rules_mute_the_same_traffic_and_its_alerts_are_not_learned(
    released, office, attacks, attacked, tmp_path
):
    assert re.findall(r"type=(\w+)", (released / "state/allowlist").read_text()) == ["Flood", "Unusual_Transfer"]
    write_conn_log(tmp_path / "conn.log", office.hours(range(24, 48)), [attacks["beacon"].flows])
    assert "Alerted on" in zeekml("train", tmp_path / "conn.log").stderr
    # The guessing would now be lateral movement too.
    assert sorted(types(attacked)) == ["Beacon", "Flood", "Scan"]


def test_its_daemons_open_incidents_and_counts_are_kept(released, sensor, attacked, tmp_path):
    lines = attacked.read_text().splitlines(keepends=True)
    cut = [at for at, line in enumerate(lines) if "203.0.113.9\t" in line][100]
    state = shutil.copytree(released / "state", tmp_path / "state")
    before = read_notices(state / "notice.log")
    [beacon] = [notice for notice in before if notice["dst"] == "203.0.113.9"]
    log = write(tmp_path / "conn.log", "".join(lines[:8] + lines[cut:]))
    daemon = sensor.daemon("--follow", log)
    until(lambda: sensor.scored() == len(lines) - cut - 1)
    assert [notice for notice in sensor.notices("state/notice.log") if notice["src"] != "-"] == before
    # A day later it reminds, under the same id and with every call counted.
    last = [line for line in lines if "203.0.113.9\t" in line][-1].split("\t")
    with log.open("a") as file:
        for number, ts in enumerate(float(last[0]) + 300 * np.arange(1, 300)):
            file.write("\t".join([f"{ts:.6f}", f"Clater{number}", *last[2:]]))
    reminder = until(lambda: [each for each in sensor.notices("state/notice.log") if "Still going on" in each["msg"]])[
        0
    ]
    assert reminder["sub"].split(",")[0] == beacon["sub"].split(",")[0]
    assert f" {201 + int(reminder['uid'].removeprefix('Clater'))} times in " in reminder["msg"]
    stop(daemon)


@needs_shared
def test_a_real_networks_released_model_and_state_open(tmp_path):
    shutil.unpack_archive(SHARED / "data/released/661f431.tar.xz", tmp_path, filter="data")
    places = ["--model", tmp_path / "model", "--state", tmp_path / "state"]
    assert "41.108.179.197" in zeekml("explain", (tmp_path / "uid").read_text().strip(), *places[2:]).stdout
    result = zeekml("score", SHARED / "data/scenarios/networks/lab/quiet.log.gz", *places)
    assert "192.168.2.138" not in result.stdout
    assert "more muted" in result.stdout
