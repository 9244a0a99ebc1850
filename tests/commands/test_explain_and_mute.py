import json
import os
import re
import shutil
import subprocess
import sys
import time

import polars as pl
import pytest

from tests.support import read_notices, refusal, write, zeekml
from zeekml.simulator.attacks import lay_quiet_attacks
from zeekml.simulator.conn_log import write_conn_log

GUESSING = ["Lateral_Movement", "Flood"]


@pytest.fixture
def score(attacked, model_folder, tmp_path):
    def run(*arguments, log=attacked):
        zeekml("score", log, "--model", model_folder, "--notices", tmp_path / "notice.log", *arguments)
        return read_notices(tmp_path / "notice.log")

    return run


def kinds(notices):
    return [notice["note"].removeprefix("ZeekML::") for notice in notices]


def test_explain_shows_observed_against_usual_and_the_model(score, model_folder):
    beacon = score()[1]
    output = zeekml("explain", beacon["uid"]).stdout
    assert beacon["msg"] in output
    assert f"{model_folder}/versions/1" in output
    assert re.search(r"\n  calls +1\d\d +0\n", output)
    assert "Traffic:   200 flows; " in output
    assert zeekml("explain", beacon["sub"].split()[1].rstrip(",")).stdout == output
    assert json.loads(zeekml("explain", "--json", beacon["uid"]).stdout)[0]["flows"] == 200


@pytest.mark.parametrize(("tool", "prefix"), [("awk", "id."), ("jq", "id."), ("jq", "id_")])
def test_the_printed_filter_finds_the_incidents_flows(tool, prefix, score, office, attacks, tmp_path):
    if not shutil.which(tool):
        pytest.skip(f"{tool} is not on PATH")
    flows = attacks["beacon"].flows
    write_conn_log(tmp_path / "conn.log", office.hours(range(32, 38)), [flows], as_json=tool == "jq")
    write(tmp_path / "conn.log", (tmp_path / "conn.log").read_text().replace('"id.', f'"{prefix}'))
    (notice,) = score(log=tmp_path / "conn.log")
    (command,) = (
        line for line in zeekml("explain", notice["uid"]).stdout.splitlines() if line.startswith(f"  {tool} ")
    )
    found = subprocess.check_output(command, shell=True, cwd=tmp_path, text=True).splitlines()
    assert all(uid in line for uid, line in zip(flows["uid"], found, strict=True))


def test_mutes_at_the_same_time_lose_no_rule(score):
    command = [sys.executable, "-m", "zeekml", "mute"]
    mutes = [subprocess.Popen([*command, notice["uid"]]) for notice in score()]
    assert [mute.wait() for mute in mutes] == [0] * 6
    assert "has 6 rules" in zeekml("mute", "--list").stdout


@pytest.mark.skipif(os.geteuid() != 0, reason="it needs root")
def test_a_mute_by_root_leaves_the_allowlist_with_its_owner(score, tmp_path):
    os.chown(rules := write(tmp_path / "rules", ""), 1234, 5678)
    zeekml("mute", score()[0]["uid"], "--allowlist", rules)
    assert (rules.stat().st_uid, rules.stat().st_gid, "type=Scan" in rules.read_text()) == (1234, 5678, True)


def test_an_unknown_uid_says_where_it_looked():
    assert "evidence.sqlite" in refusal("explain", "Cnothing")


def test_evidence_is_kept_for_a_bounded_number_of_notices(score, monkeypatch):
    monkeypatch.setattr("zeekml.incidents.evidence_store.MAX_KEPT", 2)
    statuses = [1, 1, 1, 1, 0, 0]
    for notice, status in zip(score(), statuses, strict=True):
        zeekml("explain", notice["uid"], status=status)


def test_score_goes_on_when_evidence_cannot_be_kept(attacked, model_folder, tmp_path):
    write(tmp_path / "state" / "evidence.sqlite", "not a database")
    result = zeekml("score", attacked, "--model", model_folder, "--state", tmp_path / "state")
    assert "6 notices" in result.stdout
    assert "was not kept" in result.stderr


@pytest.mark.parametrize("index", range(6))
def test_mute_silences_that_traffic_alone_and_counts_its_hits(index, score):
    before = score()
    zeekml("mute", before[index]["uid"], "--for", "30d", "--comment", "ours\nsrc=0.0.0.0/0")
    # The guessing is first a new session and then a flood. The flood's rule mutes both, and the session's only itself.
    gone = before[2:4] if index == 3 else [before[index]]
    assert [(each["note"], each["dst"]) for each in score()] == [
        (each["note"], each["dst"]) for each in before if each not in gone
    ]
    listing = zeekml("mute", "--list").stdout
    assert "has 1 rule." in listing
    assert re.search(r"muted [12] notices?, the last at 2026-01-06", listing)
    assert f"expires {time.strftime('%Y-%m-%d', time.gmtime(time.time() + 30 * 86400))}" in listing


@pytest.mark.parametrize(
    ("rule", "left"),
    [
        ("dst=203.0.113.0/24", ["Scan", *GUESSING, "Flood"]),
        ("PORT=22/tcp,440-450  # a comment", []),
        ("port=443/udp", ["Scan", "Beacon", *GUESSING, "Flood", "Unusual_Transfer"]),
        ("src=10.0.0.0/8,fd00::/8 type=scan,ZeekML::Unusual_Transfer", ["Beacon", *GUESSING, "Flood"]),
        ("type=Scan until=2026-01-06T09:00", ["Scan", "Beacon", *GUESSING, "Flood", "Unusual_Transfer"]),
        ("type=Scan until=2026-01-07", ["Beacon", *GUESSING, "Flood", "Unusual_Transfer"]),
    ],
)
def test_rules_match_hosts_networks_ports_types_and_times(rule, left, score, tmp_path):
    assert kinds(score("--allowlist", write(tmp_path / "rules", f"\ufeff# Ours\r\n\r\n{rule}\r\n"))) == left


def test_a_muted_port_hides_nothing_else_between_the_same_hosts(score, office, attacks, tmp_path):
    harmless = attacks["beacon"].flows
    other = harmless.with_columns(harmless["ts"] + 3600, harmless["id.resp_p"] + 1, harmless["uid"] + "x")
    write_conn_log(tmp_path / "conn.log", office.hours(range(32, 38)), [harmless, other])
    notices = score("--allowlist", write(tmp_path / "rules", "port=443/tcp"), log=tmp_path / "conn.log")
    assert [notice["p"] for notice in notices] == ["444"]


def test_each_mistake_in_an_allowlist_is_reported_by_line(attacked, model_folder, tmp_path):
    lines = [
        "src=10.0.0.5",
        "source=10.0.0.5",
        "src=10.0.0.5/8",
        "port=70000",
        "type=Bacon",
        "until=2030-01-01",
        "10.0.0.5",
    ]
    rules = write(tmp_path / "rules", "\n".join(lines))
    report = refusal("score", attacked, "--model", model_folder, "--allowlist", rules).removeprefix("Error: ")
    assert [line.split(": ")[0] for line in report.splitlines()] == [f"{rules}:{line}" for line in range(2, 8)]


def test_the_budget_moves_the_threshold_without_retraining(score):
    def beacon_time(budget):
        return next(
            float(notice["ts"]) for notice in score("--notices-per-day", budget) if notice["dst"] == "203.0.113.9"
        )

    assert beacon_time(10) < beacon_time(1) < beacon_time(0.1)
    assert score("--notices-per-day", 1) == score()


def test_a_muted_beacon_stays_muted_as_it_grows_and_hides_no_large_upload(score, office, attacks, tmp_path):
    calls, upload = attacks["beacon"].flows, attacks["upload"].flows
    upload = upload.with_columns(upload["ts"] + 3600, **{name: calls[name][:1] for name in ("id.orig_h", "id.resp_h")})
    write_conn_log(log := tmp_path / "conn.log", office.hours(range(32, 38)), [calls, upload])
    zeekml("mute", score(log=log)[0]["uid"])
    assert [notice["uid"] for notice in score(log=log)] == upload["uid"].to_list()


def test_muting_a_rotating_beacon_hides_no_other_beacon_of_its_host(score, office, attacks, tmp_path):
    rotating = lay_quiet_attacks(office, hour=26)[1].flows
    other = attacks["beacon"].flows.with_columns(pl.lit(rotating["id.orig_h"][0]).alias("id.orig_h"))
    write_conn_log(log := tmp_path / "conn.log", office.hours(range(24, 48)), [rotating, other])
    assert "type=Beacon peers=many" in zeekml("mute", score(log=log)[0]["uid"]).stdout
    assert [notice["dst"] for notice in score(log=log)] == ["203.0.113.9"]


def test_a_muted_scanners_answered_calls_do_not_come_back_as_lateral_movement(score, office, attacks, tmp_path):
    sweep = attacks["scan"].flows.with_columns(conn_state=pl.lit("SF"), orig_bytes=900, resp_bytes=700, resp_pkts=5)
    sweep = sweep.cast(attacks["scan"].flows.schema).with_columns(history=pl.lit("ShADadFf"))
    write_conn_log(log := tmp_path / "conn.log", office.hours(range(32, 38)), [sweep])
    zeekml("mute", next(notice["uid"] for notice in score(log=log) if notice["note"] == "ZeekML::Scan"))
    assert score(log=log) == []
