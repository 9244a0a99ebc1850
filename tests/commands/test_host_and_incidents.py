import json

import pytest

from tests.support import read, refusal, zeekml
from zeekml.logs.addresses import parse_address
from zeekml.simulator.office import FILE_SERVER


@pytest.fixture
def notices(attacked, model_folder):
    return json.loads(zeekml("score", attacked, "--model", model_folder, "--json").stdout)


def test_host_tells_its_usual_day_what_is_new_and_its_incidents(notices, attacks, office, monday, model_folder):
    address = attacks["upload"].flows["id.orig_h"][0]
    facts = json.loads(zeekml("host", address, "--model", model_folder, "--json").stdout)
    usual, own = facts["usual"], [flow for flow in read(monday) if flow["orig_h"].item() == parse_address(address)]
    assert usual["hours"] == [sum(flow["ts"] // 3600 % 24 == hour for flow in own) for hour in range(24)]
    assert (usual["role"], usual["alike_count"]) == ("a client with busy and quiet hours", 7)
    assert set(usual["alike"]) < set(office.workstations) - {address}
    assert {"peer": "198.51.100.25", "port": "993/tcp", "flows": 144}.items() <= next(
        peer for peer in usual["peers"] if peer["port"] == "993/tcp"
    ).items()
    assert (facts["new"]["peers"][0]["peer"], facts["new"]["peers"][0]["bytes_sent"]) == ("203.0.113.77", 2e9)
    assert [each["incident"] for each in facts["incidents"]] == [
        each["incident"] for each in notices if each["host"] == address
    ]
    page = zeekml("host", address, "--model", model_folder).stdout
    assert "to     203.0.113.77    443/tcp    1 flow, sending 2 GB" in page
    assert facts["incidents"][0]["msg"] in page


def test_host_knows_a_server_and_says_what_it_does_not_know(model_folder):
    page = zeekml("host", FILE_SERVER, "--model", model_folder).stdout
    assert f"{FILE_SERVER} is a server on 445/tcp." in page
    assert "lately is not known" in page
    assert "Training saw no local host" in zeekml("host", "2001:db8::9", "--model", model_folder).stdout
    assert "is not an address" in zeekml("host", "printer", status=2).stderr
    assert "zeekml train" in refusal("host", FILE_SERVER)


def test_incidents_are_listed_by_host_time_and_severity(notices):
    def listed(*options):
        return [each["type"] for each in json.loads(zeekml("incidents", "--json", *options).stdout)]

    assert listed() == ["Scan", "Beacon", "Lateral_Movement", "Flood", "Unusual_Transfer", "Flood"]
    assert listed("--host", "203.0.113.0/24") == ["Beacon", "Unusual_Transfer"]
    assert listed("--since", "2026-01-06T10:30") == ["Beacon"]
    assert listed("--until", "2026-01-06T09:15") == ["Scan", "Beacon"]
    assert listed("--severity", "high") == ["Beacon", "Lateral_Movement", "Unusual_Transfer"]
    assert all(each["incident"] in zeekml("incidents").stdout for each in notices)
