import re
from functools import partial

import numpy as np
import polars as pl
import pytest

from tests.support import read_notices, zeekml
from zeekml.simulator.conn_log import write_conn_log
from zeekml.simulator.office import FILE_SERVER, MONDAY, RESOLVER, WEB_SERVER
from zeekml.simulator.traffic import connections
from zeekml.units import DAY, HOUR

NINE = MONDAY + 33 * HOUR
flows = partial(connections, np.random.default_rng(0))


@pytest.fixture
def notices_with(office, model_folder, tmp_path):
    def run(*extra):
        write_conn_log(tmp_path / "conn.log", office.hours(range(24, 48)), extra)
        zeekml("score", tmp_path / "conn.log", "--model", model_folder, "--notices", tmp_path / "notice.log")
        return read_notices(tmp_path / "notice.log")

    return run


@pytest.mark.parametrize(
    ("name", "note", "words"),
    [
        ("scan", "Scan", "usual for this host: at most"),
        ("beacon", "Beacon", " s; no host here used that address and port before"),
        ("upload", "Unusual_Transfer", "sent 2 GB to 203.0.113.77 on 443/tcp in 40 min; the usual peak is"),
        ("flood", "Flood", "2,000 outside hosts"),
    ],
)
def test_an_attack_raises_one_notice_that_names_one_of_its_flows(name, note, words, attacks, notices_with):
    (notice,) = notices_with(attacks[name].flows)
    flow = attacks[name].flows.row(by_predicate=pl.col("uid") == notice["uid"], named=True)
    assert (notice["src"], notice["dst"], int(notice["p"])) == (flow["id.orig_h"], flow["id.resp_h"], flow["id.resp_p"])
    assert notice["note"] == f"ZeekML::{note}"
    assert words in notice["msg"]


def test_guessing_on_a_new_service_is_a_session_and_then_a_flood(attacks, notices_with):
    session, flood = notices_with(attacks["guessing"].flows)
    assert (session["note"], session["uid"]) == ("ZeekML::Lateral_Movement", attacks["guessing"].flows["uid"][0])
    assert (flood["note"], "called 10.0.0.3 on 22/tcp" in flood["msg"]) == ("ZeekML::Flood", True)


def test_a_quiet_day_raises_nothing(notices_with):
    assert notices_with() == []


def test_retries_to_a_familiar_service_and_outsiders_knocking_raise_nothing(notices_with):
    retries = flows(NINE + 5 * np.arange(2000), "10.0.1.10", "198.51.100.25", 993, state="REJ")
    port_scan = flows(NINE + 0.01 * np.arange(3000), "45.1.2.3", WEB_SERVER, np.arange(3000), state="REJ")
    knocking = flows(NINE + 0.5 * np.arange(3000), "45.1.2.4", WEB_SERVER, 5900, state="REJ")
    idle = flows(np.array([NINE]), "10.0.1.11", "203.0.113.5", 443, duration=12 * HOUR, sent=9000, received=9000)
    assert notices_with(retries, port_scan, knocking, idle) == []


def test_a_beacons_sentence_has_its_true_count_and_period_in_ipv6_too(notices_with):
    calls = flows(NINE + 90 * np.arange(300), "fd00:1::10", "2a0b:1::9", 443, duration=1, sent=500, received=700)
    (notice,) = notices_with(calls)
    assert notice["msg"].startswith("fd00:1::10 called 2a0b:1::9 on 443/tcp 300 times in 7.5 h")
    assert "every 90 s" in notice["msg"]


def test_a_rhythm_that_only_the_last_calls_have_is_not_claimed_for_all(notices_with):
    starts = NINE + np.concatenate([[0, 600, 9000], 4 * HOUR + 3 * np.arange(60)])
    (notice,) = notices_with(flows(starts, "10.0.1.10", "203.0.113.8", 443, duration=1, sent=500, received=700))
    assert " times in 4 h, at times every 3 s;" in notice["msg"]


def test_one_incident_hides_neither_another_on_the_same_host_nor_its_own_return(notices_with):
    def guessing(start, target):
        return flows(start + np.arange(200), "10.0.1.10", target, 902, duration=1, sent=1400, received=1900)

    notices = notices_with(
        guessing(NINE, FILE_SERVER), guessing(NINE + 100, WEB_SERVER), guessing(NINE + DAY / 2, FILE_SERVER)
    )
    assert [notice["dst"] for notice in notices] == [FILE_SERVER, WEB_SERVER, "-", FILE_SERVER]  # and their story


def test_answered_calls_to_one_workstation_after_another_are_a_scan(notices_with):
    targets = [f"10.0.5.{host}" for host in range(1, 80)]
    (notice,) = notices_with(
        flows(NINE + 2 * np.arange(79), "10.0.1.12", targets, 8080, duration=1, sent=900, received=700)
    )
    assert notice["note"] == "ZeekML::Scan"


def test_a_floods_sentence_counts_the_burst_and_not_the_hours_before_it(notices_with):
    starts = NINE + np.concatenate([[0, 60], 4 * HOUR + 0.01 * np.arange(400)])
    (notice,) = notices_with(flows(starts, "10.0.1.10", "203.0.113.8", 8443, sent=10 * np.arange(402) % 700 * 3))
    assert " 400 times in 4 s" in notice["msg"]


def test_a_tunnel_through_the_usual_resolver_is_lookups_that_no_call_followed(notices_with):
    sizes = np.random.default_rng(0).integers(60, 230, 3000)
    lookups = flows(NINE + 1.2 * np.arange(3000), "10.0.1.12", RESOLVER, 53, proto="udp", service="dns", sent=sizes)
    (notice,) = notices_with(lookups)
    assert notice["note"] == "ZeekML::Other"
    assert re.search(r"made 3,0\d\d DNS lookups at 10.0.0.2 in 60 min, far more than its other traffic", notice["msg"])
