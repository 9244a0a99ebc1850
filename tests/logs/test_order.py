"""The same flows and incidents, however the rows were filed."""

import gzip
import json
import random
import shutil
import weakref
from contextlib import suppress
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support import START, inspect, json_lines, read, row, rows, tsv, write, zeekml
from zeekml.engine import Engine
from zeekml.logs.ahead import read_ahead
from zeekml.logs.flows import join
from zeekml.logs.order import DisorderError


@pytest.fixture(scope="module")
def lines(attacked):
    text = attacked.read_text().splitlines(keepends=True)
    return "".join(text[:8]), text[8:-1]


@pytest.fixture
def small_buffers(monkeypatch):
    """So that a few thousand rows are more than can be held."""
    for name, size in {"order.HELD": 600, "order.BATCH": 200, "order.RUN": 900, "order._BLOCK": 16}.items():
        monkeypatch.setattr(f"zeekml.logs.{name}", size)
    monkeypatch.setattr("zeekml.logs.lines._PIECE_BYTES", 2**14)
    monkeypatch.setattr("zeekml.logs.lines._BLOCK_LINES", 150)
    monkeypatch.setattr("zeekml.logs.files.SMALL", 100_000)


def filed(body, way, files, seed):
    chance = random.Random(seed)
    ordered = {
        "as written": body,
        "by ts": sorted(body),
        "newest first": body[::-1],
        "by host": sorted(body, key=lambda line: line.split("\t")[2]),
        "shuffled": chance.sample(body, len(body)),
        "one row far too late": [*body[1:], body[0]],
    }[way]
    if seed % 2:  # several loggers, which cover the same hours
        return [ordered[number::files] for number in range(files)]
    return [ordered[a:b] for a, b in pairwise([0, *sorted(chance.sample(range(1, len(body)), files - 1)), None])]


WAYS = st.sampled_from(["as written", "by ts", "newest first", "by host", "shuffled", "one row far too late"])


@pytest.mark.usefixtures("small_buffers")
@settings(max_examples=6)
@given(way=WAYS, files=st.sampled_from([1, 2, 3, 12]), seed=st.integers(0, 99))
def test_any_order_or_split_gives_the_same_notices(way, files, seed, lines, attacked, model_folder, tmp_path):
    header, body = lines
    shutil.rmtree(tmp_path / "logs", ignore_errors=True)
    for number, part in enumerate(filed(body, way, files, seed)):
        write(tmp_path / f"logs/conn.{number}.log", header + "".join(part))
    clean, found = (
        zeekml("score", log, "--model", model_folder, "--json", "--afresh") for log in (attacked, tmp_path / "logs")
    )
    assert (len(json.loads(clean.stdout)), found.stdout, found.stderr) == (6, clean.stdout, clean.stderr)


@pytest.mark.usefixtures("small_buffers")
def test_a_log_in_order_is_not_written_to_disk_and_nor_are_several_loggers(lines, attacked, tmp_path, monkeypatch):
    header, body = lines
    monkeypatch.setattr("zeekml.logs.reader.Spool", None)
    for number in range(3):
        write(tmp_path / f"conn.{number}.log", header + "".join(body[number::3]))
    assert read(tmp_path).tolist() == read(attacked).tolist()


@pytest.mark.usefixtures("small_buffers", "quick_training")
def test_a_shuffled_log_gives_the_same_model_and_its_scores_keep_its_order(monday, tmp_path):
    text = monday.read_text().splitlines(keepends=True)
    body = filed(text[8:-1], "shuffled", 1, 0)[0]
    logs = {"clean": monday, "shuffled": write(tmp_path / "conn.log", "".join(text[:8] + body))}
    for name, log in logs.items():
        zeekml("train", log, "--model", tmp_path / name)
    assert len({(tmp_path / name / "versions/1/tensors.safetensors").read_bytes() for name in logs}) == 1
    scores = zeekml("score", logs["shuffled"], "--model", tmp_path / "clean", "--scores", "-").stdout.splitlines()
    assert [line.split(",")[1] for line in scores[1:]] == [line.split("\t")[1] for line in body]


def test_flows_that_end_together_come_in_one_order(tmp_path):
    records = [row(index, ts=START, orig_p=1024 + index) for index in range(50)]
    first, second = (read(write(tmp_path / "conn.log", tsv(each))) for each in (records, records[::-1]))
    assert (len(first), first.tolist()) == (50, second.tolist())


@pytest.mark.parametrize(("skew", "joined"), [(0, False), (0.0004, True), (-0.4, False), (0.4, True)])
def test_a_connection_that_two_sensors_logged_counts_once(skew, joined, lines, model_folder, tmp_path):
    header, body = lines
    cells = (line.split("\t", 2) for line in body)
    second = [f"{float(ts) + skew:.6f}\tD{uid[1:]}\t{rest}" for ts, uid, rest in cells]
    for number, part in enumerate([body + second] if joined else [body, second]):
        write(tmp_path / f"logs/conn.{number}.log", header + "".join(part))
    report = inspect(tmp_path / "logs")
    assert (report["flows"], report["skipped"]) == (len(body), len(body))
    assert "another sensor's record" in report["problems"][0]["cause"]
    assert zeekml("score", tmp_path / "logs", "--model", model_folder).stdout.splitlines()[-1].startswith("6 notices")


def test_a_sensor_that_sees_one_host_adds_none_of_its_calls_or_retries(tmp_path):
    refused = {"conn_state": "REJ", "orig_bytes": 0, "resp_bytes": 0, "duration": 0.001, "orig_p": 5}
    seen_twice = rows(6, first=5000) + [row(6000 + n, ts=START + 6000 + n / 2, **refused) for n in range(9)]
    write(tmp_path / "conn.1.log", tsv(rows(2000) + seen_twice))
    write(tmp_path / "conn.2.log", tsv([x | {"ts": f"{float(x['ts']) + 0.1:.6f}", "uid": "D"} for x in seen_twice]))
    assert inspect(tmp_path)["flows"] == 2015


def test_one_sensors_retries_from_one_port_all_count(tmp_path):
    refused = {"conn_state": "REJ", "orig_bytes": 0, "resp_bytes": 0, "duration": 0.001}
    records = [row(index, ts=START + index / 100, **refused) for index in range(300)] + rows(50, first=500)
    for number in range(3):
        write(tmp_path / f"conn.{number}.log", tsv(records[number::3]))
    assert inspect(tmp_path)["flows"] == 350


def test_a_flood_just_after_the_clock_was_set_back_an_hour_is_raised(model, model_folder, tmp_path):
    def calls(first, start, count, gap):
        ends = {"orig_h": "10.0.1.10", "resp_h": "10.0.0.2", "resp_p": 53, "proto": "udp", "duration": 0.001}
        return [row(n, ts=start + gap * (n - first), orig_p=1024 + n, **ends) for n in range(first, first + count)]

    before, after = calls(0, START, 5, 1000), rows(40, first=350) + calls(1000, START + 400, 2000, 0.01)
    live = join([read(write(tmp_path / "conn.log", tsv(part))) for part in (before, after)])
    raised = [each for each in Engine(model).process(live).notices if each.src == "10.0.1.10"]
    assert [(each.kind, each.ts < START + 402) for each in raised] == [("Flood", True)]
    assert (
        " Flood " in zeekml("score", write(tmp_path / "conn.log", tsv(before + after)), "--model", model_folder).stdout
    )


def test_many_small_files_are_read_as_each_would_be_alone(tmp_path):
    forms = (tsv, json_lines, lambda records: gzip.compress(tsv(records).encode()))
    for number in range(60):
        write(tmp_path / f"conn.{number}.log", forms[number % 3](rows(5, first=5 * number)))
    assert np.array_equal(read(tmp_path)["ts"], START + np.arange(300))
    damaged = write(tmp_path / "conn.30.log", tsv([*rows(4, first=150), row(154, proto="?")]))
    copied = write(tmp_path / "conn.61.log", json_lines([*rows(3, first=900), row(7)]))
    problems = [(each["file"], each["line"]) for each in inspect(tmp_path)["problems"]]
    assert problems == [(str(damaged), 8), (str(copied), 4)]


def test_an_attempt_that_meets_disorder_is_freed_before_the_next_begins():
    def disordered():
        yield 1
        raise DisorderError

    def attempt(tables):
        list(read_ahead(disordered()))

    first = weakref.ref(tables := np.zeros(1))
    with suppress(DisorderError):
        attempt(tables)
    del tables
    assert first() is None
