"""Nothing that was not approved is learned, and nothing that was approved blinds the model for others."""

import json
import re
import shutil
from functools import partial

import numpy as np
import pytest

from tests.support import write, zeekml
from zeekml.simulator.conn_log import write_conn_log
from zeekml.simulator.office import FILE_SERVER, MONDAY, Office
from zeekml.simulator.traffic import connections
from zeekml.units import DAY, HOUR

pytestmark = pytest.mark.usefixtures("quick_training")
flows = partial(connections, np.random.default_rng(0))
web = partial(flows, port=443, service="ssl", duration=0.5, sent=600, received=900)


@pytest.fixture
def folder(model_folder, tmp_path, monkeypatch):
    monkeypatch.setenv("ZEEKML_MODEL", str(tmp_path / "model"))
    return shutil.copytree(model_folder, tmp_path / "model")


@pytest.fixture
def day(office, tmp_path):
    def write_day(number, *extra, of=office):
        write_conn_log(path := tmp_path / f"conn.{number}.log", of.hours(range(24 * number, 24 * number + 24)), extra)
        return path

    return write_day


def notices(log):
    return json.loads(zeekml("score", log, "--json").stdout)


def scan(start, host):
    return flows(start + 0.1 * np.arange(200), host, [f"10.0.9.{n}" for n in range(1, 201)], 445, state="S0")


def beacon(number, host="10.0.1.12", peer="198.18.0.9"):
    return web(MONDAY + number * DAY + 1200 * np.arange(71), host, peer)


@pytest.mark.parametrize("peer", ["198.18.0.50", "100.1.1.1"], ids=["to the backup server", "to a stranger"])
def test_one_muted_scanner_and_backup_blind_the_model_for_nobody_else(peer, day, tmp_path):
    def upload(start, host, to, size):
        return web(np.array([start]), host, to, duration=2400, sent=size)

    def routine(number):
        starts = MONDAY + number * DAY + HOUR * np.array([2, 10, 18])
        return [part for at in starts for part in (scan(at, "10.0.1.10"), upload(at, "10.0.1.11", "198.18.0.50", 3e9))]

    rules = "src=10.0.1.10 type=Scan\nsrc=10.0.1.11 dst=198.18.0.50 port=443/tcp type=Unusual_Transfer\n"
    write(tmp_path / "state-home/zeekml/allowlist", rules)
    zeekml("train", day(0, *routine(0)))
    noon = MONDAY + DAY + 12 * HOUR
    found = notices(day(1, *routine(1), scan(noon, "10.0.1.12"), upload(noon, "10.0.1.13", peer, 2e9)))
    assert [(each["type"], each["src"]) for each in found] == [("Scan", "10.0.1.12"), ("Unusual_Transfer", "10.0.1.13")]


def test_an_outbreak_is_not_drift_and_is_not_learned(day):
    office = Office(hosts=24, seed=5)

    def reported(number):
        outbreak = [beacon(number, host, f"100.{n}.0.1") for n, host in enumerate(office.workstations[:20])]
        found = notices(log := day(number, *outbreak, of=office))
        assert "Drift" not in {notice["type"] for notice in found}
        told = "".join(zeekml("explain", notice["incident"]).stdout for notice in found)
        return log, len(set(re.findall(r"called (100\.\d+\.0\.1) ", told)))

    zeekml("train", day(0, of=office))
    log, count = reported(1)
    zeekml("train", log)
    assert (count, reported(2)[1]) == (20, 20)


def test_what_drift_withheld_is_not_learned(folder, day):
    def strangers(number):
        start = MONDAY + number * DAY
        return [web(start + 1800 * np.arange(16) + n, f"10.0.8.{n}", f"100.{n}.0.1") for n in range(20)]

    log = day(1, *strangers(1))
    assert "Drift" in {notice["type"] for notice in notices(log)}
    assert "320 flows left out" in zeekml("train", log).stderr


def test_a_beacon_that_only_a_report_showed_is_not_learned(folder, day, tmp_path):
    zeekml("report", log := day(1, beacon(1)), "--out", tmp_path / "report.html")
    zeekml("train", log)
    assert [notice["dst"] for notice in notices(day(2, beacon(2)))] == ["198.18.0.9"]


def test_a_beacon_is_not_learned_after_the_model_folder_has_moved(folder, day, monkeypatch):
    notices(log := day(1, beacon(1)))
    monkeypatch.setenv("ZEEKML_MODEL", str(folder.rename(folder.with_name("moved"))))
    zeekml("train", log)
    assert [notice["dst"] for notice in notices(day(2, beacon(2)))] == ["198.18.0.9"]


def test_another_models_alerts_are_no_concern_of_a_new_folder(folder, day, tmp_path):
    notices(log := day(1, beacon(1)))
    assert "Alerted on" not in zeekml("train", log, "--model", tmp_path / "another").stderr


def test_a_rotating_beacon_is_not_learned(folder, day):
    def rotating(number):
        return beacon(number, peer=[f"100.{call % 12}.0.1" for call in range(71)])

    notices(log := day(1, rotating(1)))
    zeekml("train", log)
    assert "made calls of one size to" in notices(day(2, rotating(2)))[0]["msg"]


def test_two_scans_sixty_days_apart_leave_out_neither_the_time_between_nor_the_hosts_routine(folder, day):
    logs = [day(number, scan(MONDAY + number * DAY + 9 * HOUR, "10.0.1.12")) for number in (1, 61)]
    assert [notice["type"] for log in logs for notice in notices(log)] == ["Scan"] * 2
    between = day(30, web(MONDAY + 30 * DAY + 600 * np.arange(3), "10.0.1.12", FILE_SERVER))
    assert "left out" not in zeekml("train", between).stderr
    own = sum("\t10.0.1.12\t" in line for line in logs[0].open())
    assert 200 <= int(re.search(r"(\d+) flows left out", zeekml("train", logs[0]).stderr)[1]) < 200 + (own - 200) / 4


def test_what_earlier_versions_learned_is_remembered_for_so_long_without_reading_it_again(day, tmp_path):
    def backups(number):
        ts = MONDAY + number * DAY + HOUR * np.arange(24)
        return flows(ts, "10.0.1.12", FILE_SERVER, 22, service="ssh", duration=30, sent=3e7, received=9000)

    def train(number, *extra):
        day(number, *extra)
        return zeekml("train", tmp_path, "--remember", "36h").stdout

    def is_raised():
        return bool(
            json.loads(zeekml("score", day(7, backups(7)).rename(tmp_path / "later"), "--json", "--afresh").stdout)
        )

    train(0, backups(0))
    assert re.search(r"(?s)in 2[34] h of traffic.*Remembers: version 1\n", train(1))
    assert not is_raised()
    assert "Remembers: version 2\n" in train(2)
    assert is_raised()
