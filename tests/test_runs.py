"""`score` from cron."""

import json
import shutil
from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support import START, row, rows, tsv, write, zeekml
from zeekml.simulator.attacks import lay_quiet_attacks
from zeekml.simulator.conn_log import write_conn_log
from zeekml.simulator.office import MONDAY
from zeekml.units import HOUR


@pytest.fixture(scope="module")
def day(office, attacks, tmp_path_factory):
    path = tmp_path_factory.mktemp("runs") / "conn.log"
    laid = [*attacks.values(), *lay_quiet_attacks(office, hour=26)]
    write_conn_log(path, office.hours(range(24, 48)), [attack.flows for attack in laid])
    return path


@pytest.fixture
def score(model_folder, tmp_path):
    def run(*arguments):
        """What is raised. Its words, and whether it is raised again as worse, depend on where the log ends."""
        found = zeekml("score", "--model", model_folder, "--state", tmp_path / "state", "--json", *arguments).stdout
        return [(each["ts"], each["incident"], each["uid"]) for each in json.loads(found) if each["number"] == 1]

    return run


@pytest.fixture
def cut(day, tmp_path):
    def pieces(*shares):
        text = day.read_text().splitlines(keepends=True)
        edges = sorted({8, *(8 + int(share * (len(text) - 10)) for share in shares), len(text) - 1})
        return [write(tmp_path / f"conn.{a}.log", "".join(text[:8] + text[a:b])) for a, b in pairwise(edges)]

    return pieces


@settings(max_examples=4)
@given(shares=st.lists(st.floats(0, 1), min_size=1, max_size=6), jobs=st.lists(st.integers(1, 3), min_size=7))
def test_any_cut_into_consecutive_runs_gives_the_notices_of_one_run(shares, jobs, score, cut, day, tmp_path):
    def stored():
        found = json.loads(zeekml("incidents", "--json", "--state", tmp_path / "state").stdout)
        return {
            each["incident"]: [each[name] for name in ("began", "ended", "flows", "peers", "score")] for each in found
        }

    shutil.rmtree(tmp_path / "state", ignore_errors=True)
    whole = score(day, "--afresh")
    final = stored()
    assert len(whole) == len(final) > 11
    shutil.rmtree(tmp_path / "state")
    assert [
        each for log, shards in zip(cut(*shares), jobs, strict=False) for each in score(log, "--jobs", shards)
    ] == whole
    assert stored() == final


def test_hourly_windows_catch_a_slow_beacon_once(score, day):
    edges = [int(MONDAY + hour * HOUR) for hour in range(24, 50, 2)]
    assert [each for a, b in pairwise(edges) for each in score(day, "--since", a, "--until", b)] == score(
        day, "--afresh"
    )


def test_an_old_or_the_same_log_gives_what_it_gave_and_harms_nothing(score, cut, day, tmp_path):
    *logs, last = cut(0.2, 0.4, 0.6)
    daemons = write(tmp_path / "state/context.safetensors", "the daemon's")
    before = [score(log) for log in logs]
    kept = {path: path.read_bytes() for path in (tmp_path / "state/runs").iterdir()}
    assert [score(log) for log in logs[::-1]] == before[::-1]
    score(logs[-1], "--without", "sovae")
    assert {path: path.read_bytes() for path in (tmp_path / "state/runs").iterdir()} == kept
    assert [*(each for found in before for each in found), *score(last)] == score(day, "--afresh")
    assert daemons.read_text() == "the daemon's"


def test_a_log_scored_before_its_predecessor_still_gives_what_it_gave(score, cut):
    first, second = cut(0.4)
    alone = score(second)
    score(first)
    assert score(second) == alone == score(second, "--afresh")


def test_another_log_of_the_same_hours_or_another_networks_starts_afresh(score, cut, day, model_folder, tmp_path):
    whole = score(day)
    assert len(score(cut(0.001)[1])) == len(whole)
    first, second = cut(0.4)
    score(first, "--model", shutil.copytree(model_folder, tmp_path / "other"))
    assert score(second) == score(second, "--afresh")


def test_the_hour_after_a_clock_was_set_back_carries_on_from_the_hour_before(model_folder, tmp_path):
    def score(hour, host):
        records = [row(n, ts=START + hour * HOUR + 100 * n, orig_h=host) for n in range(36)]
        return zeekml("score", write(tmp_path / "conn.log", tsv(records)), "--model", model_folder).stderr

    score(0, "10.0.1.10"), score(1, "10.0.1.10")
    assert "the log that ended at 2025-06-15 17:05" in score(1, "10.0.1.11")


def test_a_log_from_minutes_before_the_last_run_ended_is_not_taken_for_the_next(model_folder, tmp_path):
    def score(*records):
        return zeekml("score", write(tmp_path / "conn.log", tsv(records)), "--model", model_folder).stdout

    upload = {"orig_h": "10.0.1.10", "resp_h": "198.18.0.1", "orig_bytes": 2 * 10**9, "orig_pkts": 2 * 10**6}
    score(row(0))
    assert "1 notice " in score(row(1, ts=START + HOUR, **upload))
    assert "1 notice " in score(row(2, ts=START + HOUR - 1200, **upload))


def test_windows_that_overlap_count_each_flow_once(score, day):
    noon = int(MONDAY + 33.3 * HOUR)
    assert score(day, "--until", noon) + score(day, "--since", noon - 600) == score(day, "--afresh")


def test_consecutive_since_windows_miss_no_flow_that_was_written_late(model_folder, tmp_path):
    def upload(number, start, duration):
        ends = {"orig_h": f"10.0.1.1{number}", "resp_h": f"198.18.0.{number}", "orig_pkts": 2 * 10**6}
        return row(9000 + number, ts=START + start, duration=duration, orig_bytes=2 * 10**9, **ends)

    def score(records, since):
        log = write(tmp_path / "conn.log", tsv(records))
        return zeekml("score", log, "--model", model_folder, "--since", int(since), "--json")

    first = [row(index, ts=START + 100 * index) for index in range(36)]
    # One spans the hour's end. The other ended before it, and was written when it timed out.
    second = [upload(1, 1800, 2400), upload(2, 1800, 1700), *(row(n, ts=START + 100 * n) for n in range(36, 72))]
    score(first, START)
    result = score(first + second, START + HOUR)
    assert {"10.0.1.11", "10.0.1.12"} <= {notice["src"] for notice in json.loads(result.stdout)}
    assert " in 38 flows" in result.stderr


def test_only_so_many_runs_are_kept_and_a_log_from_before_them_says_so(model_folder, tmp_path, monkeypatch):
    monkeypatch.setattr("zeekml.runs.MAX_RUNS", 3)
    logs = [write(tmp_path / f"conn.{number}.log", tsv(rows(5, first=1000 * number))) for number in range(5)]
    said = [zeekml("score", log, "--model", model_folder, "--state", tmp_path).stderr for log in (*logs, logs[2])]
    assert ["Carried on" in text for text in said] == [False, True, True, True, True, False]
    assert ("no longer kept" in said[-1], len(list((tmp_path / "runs").iterdir()))) == (True, 3)
