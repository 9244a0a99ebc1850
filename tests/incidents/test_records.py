"""An incident's figures are those of its own flows, and incidents that follow one another are a story."""

import json
from functools import partial

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support import read, zeekml
from zeekml.engine import Engine
from zeekml.incidents.incident import Incident
from zeekml.incidents.stories import Chapter, join_chapters
from zeekml.simulator.attacks import lay_intrusion, lay_quiet_attacks
from zeekml.simulator.conn_log import write_conn_log
from zeekml.simulator.office import FILE_SERVER, MONDAY, RESOLVER
from zeekml.simulator.traffic import connections
from zeekml.units import DAY, HOUR

NINE = MONDAY + 33 * HOUR
flows = partial(connections, np.random.default_rng(0))


@pytest.fixture
def score(office, model_folder, tmp_path):
    def run(*extra, hours=range(24, 48)):
        write_conn_log(tmp_path / "conn.log", office.hours(hours), extra)
        return json.loads(zeekml("score", tmp_path / "conn.log", "--model", model_folder, "--json").stdout)

    return run


def figures(notice):
    return [notice[name] for name in ("began", "ended", "flows", "peer_count", "bytes_sent", "bytes_received")]


def true_figures(own, inbound=False):
    peers, sizes = own["id.orig_h" if inbound else "id.resp_h"], [own["orig_bytes"].sum(), own["resp_bytes"].sum()]
    return [
        own["ts"].min(),
        (own["ts"] + own["duration"]).max(),
        len(own),
        peers.n_unique(),
        *sizes[:: 1 - 2 * inbound],
    ]


def test_each_attacks_record_is_that_of_its_own_flows(score, office, attacks):
    laid = [*attacks.values(), *lay_quiet_attacks(office, hour=28)]
    notices = score(*(attack.flows for attack in laid))
    for attack in laid:
        own = [notice for notice in notices if notice["uid"] in attack.flows["uid"]]
        true = true_figures(attack.flows, attack.name == "flood")
        assert own, attack.name
        for notice in own:
            assert figures(notice)[:2] == pytest.approx(true[:2], rel=0, abs=1e-3)
            if attack.name == "rotating beacon":  # a few of the host's own calls are of the same size
                assert figures(notice)[2:5] == pytest.approx(true[2:5], rel=0.05)
            else:
                assert figures(notice)[2:] == pytest.approx(true[2:], rel=1e-6)
    told = " ".join(notice["msg"] for notice in notices)
    assert "22/tcp 150 times in 2 min;" in told
    assert "2,000 times (all failed) in 30 s;" in told
    assert "probed 200 addresses (first 10.0.9.1) on 445/tcp in 20 s;" in told


def test_a_flood_of_a_familiar_service_leaves_out_its_ordinary_use(score):
    calls = flows(NINE + 0.02 * np.arange(3000), "10.0.1.10", RESOLVER, 53, proto="udp", service="dns", sent=40)
    (notice,) = score(calls)
    assert figures(notice)[:3] == pytest.approx(true_figures(calls)[:3], rel=0, abs=30)


def test_a_collection_from_a_familiar_server_ends_with_its_last_large_flow(score, office):
    fetches = lay_intrusion(office, hour=32)[3].flows
    (notice,) = score(fetches)
    assert (notice["ended"], notice["bytes_received"]) == (true_figures(fetches)[1], pytest.approx(3e9, rel=1e-3))


def test_a_flood_on_another_port_between_a_beacons_hosts_is_an_incident_of_its_own(score, attacks):
    beacon = attacks["beacon"].flows
    ends = beacon["id.orig_h"][0], beacon["id.resp_h"][0]
    notices = score(beacon, flows(NINE + 2 * HOUR + 0.02 * np.arange(3000), *ends, 22, sent=900, received=1500))
    assert [(notice["type"], notice["ports"], notice["flows"]) for notice in notices] == [
        ("Beacon", ["443/tcp"], 200),
        ("Flood", ["22/tcp"], 3000),
        ("Story", [], 3200),
    ]


def test_an_incident_that_becomes_much_worse_is_raised_again_live_and_once_for_a_finished_log(
    score, attacks, model, tmp_path
):
    (final,) = score(attacks["beacon"].flows)
    first, again = Engine(model).process(read(tmp_path / "conn.log")).notices
    assert (first.incident, first.record.severity, again.incident, again.number) == (
        final["incident"],
        "low",
        first.incident,
        2,
    )
    assert again.msg.startswith("Much worse now: ")
    assert again.record.score >= 2 * first.record.score
    assert (final["ts"], final["severity"], final["techniques"]) == (first.ts, "high", ["T1071"])


def test_one_upload_is_raised_once_however_its_host_goes_on_calling(score):
    web = partial(flows, orig_h="10.0.9.9", resp_h="203.0.113.50", port=443, service="ssl", received=4000)
    later = web(MONDAY + 25 * HOUR + np.array([7, 14, 22]) * HOUR, sent=np.array([700, 1900, 3100]))
    (notice,) = score(web(np.array([MONDAY + 25 * HOUR]), sent=3e8, duration=300), later)
    assert (notice["type"], notice["flows"]) == ("Unusual_Transfer", 1)


def test_an_intrusion_is_one_story_in_order_and_its_hosts_come_first(score, office, attacks, tmp_path):
    steps = lay_intrusion(office, hour=34)
    first, second = steps[0].flows["id.orig_h"][0], steps[-1].flows["id.orig_h"][0]
    louder = attacks["upload"].flows.with_columns(pl.lit("10.0.1.17").alias("id.orig_h"))
    notices = score(*(step.flows for step in steps), louder)
    (story,) = (notice for notice in notices if notice["type"] == "Story")
    by_id = {notice["incident"]: notice for notice in notices}
    assert [
        by_id[incident]["uid"] in step.flows["uid"] for incident, step in zip(story["incidents"], steps, strict=True)
    ] == [True] * 5
    assert (story["uid"], story["hosts"], story["severity"]) == ("", [first, second], "critical")
    assert " ".join(story["incidents"]) in story["sub"]
    ranked = json.loads(zeekml("incidents", "--by-host", "--json").stdout)
    assert [host["host"] for host in ranked] == [first, second, "10.0.1.17"]
    explained = zeekml("explain", story["incident"]).stdout
    assert all(by_id[incident]["msg"] in explained for incident in story["incidents"])
    assert story["incident"] in zeekml("explain", story["incidents"][3]).stdout
    assert "is a story" in zeekml("mute", story["incident"], status=1).stderr
    assert FILE_SERVER not in story["hosts"]


def test_a_story_that_ended_days_before_the_log_did_has_all_its_incidents(score):
    def upload(hours, host, number):
        return flows(np.array([NINE + hours * HOUR]), host, f"203.0.{number}.7", 443, duration=60, sent=1e9)

    early = [upload(number, "10.0.1.10", number) for number in range(3)]
    notices = score(*early, upload(100, "10.0.1.11", 9), hours=[32, 33, 34, 35, 132, 133, 134])
    assert [len(each["incidents"]) for each in notices if each["type"] == "Story"] == [3]


def test_a_later_log_brings_an_incidents_stored_figures_up_to_date(office, attacks, model_folder, tmp_path):
    write_conn_log(tmp_path / "all.log", office.hours(range(32, 38)), [attacks["beacon"].flows])
    for window in (("--until", NINE + 2.5 * HOUR), ("--since", NINE + 2.5 * HOUR)):
        told = zeekml("score", tmp_path / "all.log", "--model", model_folder, *window).stdout
    (stored,) = json.loads(zeekml("incidents", "--json").stdout)
    assert ("0 notices" in told, stored["flows"], " 200 times in " in stored["msg"]) == (True, 200, True)


chapters = st.builds(
    lambda host, reached, began, span: (host, reached, began * HOUR, (began + span) * HOUR),
    *(st.sampled_from(hosts) for hosts in ("abc", ["", "", *"abc"])),
    *(st.integers(0, most) for most in (200, 30)),
)


@given(st.lists(chapters, max_size=8))
def test_incidents_are_in_one_story_just_when_a_chain_of_them_links_the_two(drawn):
    def follows(earlier, later):
        return later[0] in earlier[:2] and earlier[2] <= later[2] <= earlier[3] + DAY

    linked = np.array([[follows(a, b) or follows(b, a) for b in drawn] for a in drawn], float).reshape(
        len(drawn), len(drawn)
    )
    groups = join_chapters(
        Chapter(str(place), "Scan", began, "", reached, Incident(began, ended, host=host))
        for place, (host, reached, began, ended) in enumerate(drawn)
    )
    expected = {frozenset(np.flatnonzero(row).tolist()) for row in np.linalg.matrix_power(linked, 8)}
    assert {frozenset(int(each.incident) for each in group) for group in groups} == expected
