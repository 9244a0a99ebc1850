"""What no counter shows, and what only looks like it."""

import json
from functools import partial

import numpy as np
import polars as pl
import pytest

from benchmarks.detection import zero_weights
from tests.support import SHARED, needs_shared, read, refusal, zeekml
from zeekml.engine import Engine
from zeekml.simulator.attacks import lay_quiet_attacks
from zeekml.simulator.conn_log import write_conn_log
from zeekml.simulator.office import FILE_SERVER, MONDAY, RESOLVER
from zeekml.simulator.traffic import connections, public_addresses
from zeekml.units import DAY, HOUR

START = MONDAY + DAY + 600
HOST, STRANGER, ONCE = "10.0.1.12", "198.18.5.5", np.array([START + 9 * HOUR])
random = np.random.default_rng(0)
flows = partial(connections, random)
web = partial(flows, port=443, service="ssl", duration=0.5)
SITUATIONS = SHARED / "data" / "situations"
CASES = json.loads((SITUATIONS / "cases.json").read_text()) if SITUATIONS.is_dir() else {}


@pytest.fixture(scope="module")
def quiet(office):
    return {attack.name: attack.flows for attack in lay_quiet_attacks(office, hour=26)}


@pytest.fixture
def notices_with(office, model_folder, tmp_path):
    def run(*extra, options=(), hours=range(24, 48)):
        write_conn_log(tmp_path / "conn.log", office.hours(hours), extra)
        return json.loads(zeekml("score", tmp_path / "conn.log", "--model", model_folder, "--json", *options).stdout)

    return run


@pytest.mark.parametrize(
    ("name", "kind", "words", "scorer"),
    [
        ("slow beacon", "Beacon", " min; no host here used that address and port before", "sovae"),
        ("rotating beacon", "Beacon", "addresses (first 100.0.7.86) on 443/tcp, all new to it", "cnn_bilstm_ae"),
        ("lateral movement", "Lateral_Movement", "5985/tcp, a port for remote administration", "sovae"),
        ("shell", "Long_Connection", "on 4444/tcp for 8 h, sending 60 kB", "sovae"),
        ("drip", "Unusual_Transfer", " MB to 192.0.2.200 on 443/tcp", "sovae"),
    ],
)
def test_a_quiet_attack_is_one_notice_and_is_one_models_work(name, kind, words, scorer, quiet, notices_with):
    (notice,) = notices_with(quiet[name])
    assert (notice["type"], notice["uid"] in quiet[name]["uid"]) == (kind, True)
    assert words in notice["msg"]
    assert [each["incident"] for each in notices_with(quiet[name], options=["--without", "counters"])] != []
    assert notices_with(quiet[name], options=["--without", scorer, "--without", "counters"]) == []


@pytest.mark.parametrize(
    ("kind", "words", "attack"),
    [
        (
            "Collection",
            f"fetched 2 GB from {FILE_SERVER}",
            flows(ONCE, HOST, FILE_SERVER, 445, duration=60, received=2e9),
        ),
        (
            "Inbound_Session",
            f"Outside host {STRANGER} held a session with {HOST} on 3389/tcp for 30 min",
            flows(ONCE, STRANGER, HOST, 3389, duration=1800, sent=9e5, received=2e6),
        ),
        (
            "Unusual_Transfer",
            "sent 29 MB to ",
            web(ONCE + 200 * np.arange(50), HOST, public_addresses(random, 50), sent=random.uniform(2e5, 9e5, 50)),
        ),
        (
            "Other",
            f"{FILE_SERVER} is a server, but called",
            web(
                ONCE + 300 * np.arange(30), FILE_SERVER, public_addresses(random, 30), sent=np.geomspace(200, 5000, 30)
            ),
        ),
        (
            "Scan",
            "probed 60 addresses (first 10.0.6.0) on 22/tcp in 9.8 h",
            flows(START + 600 * np.arange(60), HOST, [f"10.0.6.{n}" for n in range(60)], 22, state="S0"),
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_other_quiet_attacks_are_named_for_what_they_do(kind, words, attack, notices_with):
    (notice,) = notices_with(attack)
    assert (notice["type"], notice["uid"] in attack["uid"]) == (kind, True)
    assert words in notice["msg"]


def test_an_hourly_beacon_is_raised_within_a_day_and_a_flood_within_seconds(notices_with):
    hourly = web(START + HOUR * np.arange(23) + 300 * random.random(23), HOST, STRANGER, sent=700, received=900)
    flood = flows(ONCE + 20 * 600 + np.arange(3000) / 50, "10.0.1.13", "198.18.6.6", 80, state="S0")
    raised = {notice["type"]: notice["ts"] for notice in notices_with(hourly, flood)}
    assert raised["Beacon"] < START + DAY
    assert raised["Flood"] < flood["ts"][0] + 5


def test_a_beacon_that_calls_four_times_a_day_is_one_incident(notices_with):
    calls = web(START + 6 * HOUR * np.arange(32) + 600 * random.random(32), HOST, STRANGER, sent=700, received=900)
    assert len({notice["incident"] for notice in notices_with(calls, hours=range(24, 24 * 9))}) == 1


def test_video_calls_downloads_updates_and_idle_connections_raise_nothing(notices_with):
    media = partial(flows, ONCE, proto="udp", duration=HOUR)
    parts = ONCE + np.cumsum(random.exponential(4, 150))
    harmless = (
        media("10.0.1.10", "198.18.1.1", 3478, sent=5e8, received=7e8),
        media("10.0.1.11", "198.19.1.1", 19305, sent=9e8, received=2e7),
        web(ONCE, "10.0.1.12", "100.1.1.1", duration=1500, sent=2000, received=6e9),
        flows(ONCE, "10.0.1.13", "100.2.1.1", 873, duration=1500, sent=2e5, received=3e9),
        flows(parts, "10.0.1.14", "100.3.1.1", 80, service="http", sent=400, received=random.uniform(1e6, 9e6, 150)),
        flows(ONCE - 8 * HOUR, "10.0.1.15", "100.4.1.1", 5228, service="ssl", duration=20 * HOUR, sent=9000),
    )
    assert notices_with(*harmless) == []


def test_a_first_visit_to_the_file_server_that_everyone_uses_raises_nothing(notices_with):
    assert notices_with(flows(ONCE, RESOLVER, FILE_SERVER, 445, duration=20, sent=3600, received=16_000)) == []


def test_an_upload_cannot_hide_in_the_shape_of_a_video_call(notices_with):
    disguised = flows(ONCE, HOST, STRANGER, 3478, proto="udp", duration=HOUR, sent=2e10, received=2e9)
    assert [notice["type"] for notice in notices_with(disguised)] == ["Unusual_Transfer"]


@pytest.mark.parametrize("host", [HOST, FILE_SERVER, RESOLVER])
def test_a_renumbered_host_raises_nothing(host, office, model_folder, tmp_path):
    hours = (
        hour.with_columns(pl.col("id.orig_h", "id.resp_h").replace(host, "10.0.3.99"))
        for hour in office.hours(range(24, 48))
    )
    write_conn_log(tmp_path / "conn.log", hours)
    assert zeekml("score", tmp_path / "conn.log", "--model", model_folder).stdout.startswith("0 notices")


def test_weak_findings_about_one_host_add_up(notices_with):
    def weak(host, number):
        return web(ONCE + 60 * number, host, f"100.{number}.9.9", sent=size)

    # The largest upload that is not raised when three hosts each make one.
    for size in np.geomspace(4e6, 5e5, 25):  # noqa: B007
        if not notices_with(*(weak(f"10.0.1.1{n}", n) for n in range(3)), hours=range(32, 35)):
            break
    together = notices_with(*(weak(HOST, n) for n in range(3)), hours=range(32, 35))
    assert "about this host" in together[0]["sub"]


def test_a_trained_model_beats_an_untrained_one(model, office, quiet, tmp_path):
    write_conn_log(tmp_path / "conn.log", office.hours(range(24, 48)), list(quiet.values()))
    names = {uid.encode(): name for name, attack in quiet.items() for uid in attack["uid"]}
    trained, zeroed = (
        [
            names.get(notice.uid)
            for notice in Engine(each).process(read(tmp_path / "conn.log")).notices
            if notice.number == 1
        ]
        for each in (model, zero_weights(model))
    )
    assert sorted(trained) == sorted(quiet)
    assert len({*zeroed} - {None}) <= 3


def test_without_takes_only_a_scorers_name_and_leaves_one(attacked, model_folder, monkeypatch):
    assert "'svm' is not a scorer" in zeekml("score", attacked, "--without", "svm", status=2).stderr
    monkeypatch.setenv("ZEEKML_WITHOUT", "counters,sovae,cnn-bilstm-ae")
    assert "no scorer is left" in refusal("score", attacked, "--model", model_folder)


@needs_shared
@pytest.mark.parametrize("training", sorted({case["train"] for case in CASES.values()}))
def test_each_reference_situation_gets_its_verdict(training):
    zeekml("train", SITUATIONS / training)
    expected = {name: case["hosts"] for name, case in CASES.items() if case["train"] == training}
    found = {name: json.loads(zeekml("score", SITUATIONS / name, "--json").stdout) for name in expected}
    assert {name: sorted({notice["src"] for notice in notices}) for name, notices in found.items()} == expected
