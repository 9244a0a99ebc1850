"""A real Zeek writes zeekml.log."""

import json
import subprocess

import polars as pl

from tests.processes import Sensor, needs_zeek
from tests.support import zeekml
from zeekml.simulator.attacks import lay_intrusion
from zeekml.simulator.capture import write_capture
from zeekml.simulator.office import Office

pytestmark = needs_zeek


def test_each_incident_and_its_story_end_with_their_final_figures(tmp_path):
    office = Office(hosts=20, seed=5)
    write_capture(tmp_path / "monday.pcap", pl.concat(office.hours(range(24))))
    subprocess.run(["zeek", "-b", "-C", "-r", "monday.pcap", "base/protocols/conn"], cwd=tmp_path, check=True)
    zeekml("train", tmp_path / "conn.log", "--model", tmp_path / "model")
    beacon, discovery = (step.flows for step in lay_intrusion(office, hour=34)[:2])
    write_capture(tmp_path / "tuesday.pcap", pl.concat([*office.hours(range(33, 41)), beacon, discovery]))
    sensor = Sensor(tmp_path, tmp_path / "model")
    try:
        sensor.daemon()
        assert sensor.zeek("-b", "-r", tmp_path / "tuesday.pcap").wait(120) == 0
    finally:
        sensor.close()
    rows = sensor.notices("zeek/zeekml.log")
    assert [row["msg"] for row in rows if row["raised"] == "T"] == [notice["msg"] for notice in sensor.notices()]
    last = {row["note"].removeprefix("ZeekML::"): row for row in rows}
    flows = {note: int(row["flows"]) for note, row in last.items()}
    # The scan's incident also takes in a few other calls that the host made meanwhile.
    assert (flows["Beacon"], last["Scan"]["failed_flows"], flows["Story"]) == (170, "60", 170 + flows["Scan"])
    assert (last["Beacon"]["peers"], last["Beacon"]["ports"], last["Scan"]["techniques"]) == (
        "198.18.7.7",
        "443/tcp",
        "T1046,T1018",
    )
    assert last["Story"]["incidents"] == f"{last['Beacon']['incident']},{last['Scan']['incident']}"
    story = next(notice for notice in sensor.notices() if notice["note"] == "ZeekML::Story")
    assert (story["uid"], story["src"]) == ("-", beacon["id.orig_h"][0])
    offline = json.loads(zeekml("score", tmp_path / "zeek/conn.log", "--model", sensor.model, "--json").stdout)
    assert {each["type"]: each["flows"] for each in offline} == flows
