import json
from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import zeekml as api
from tests.support import SHARED, needs_shared, read, refusal, rows, tsv, write, zeekml
from zeekml.logs.locality import Locality
from zeekml.logs.survey import survey_log
from zeekml.simulator.attacks import lay_attacks, lay_quiet_attacks
from zeekml.simulator.conn_log import write_conn_log
from zeekml.simulator.office import MONDAY
from zeekml.simulator.traffic import connections, public_addresses
from zeekml.summaries.calls import read_calls
from zeekml.summaries.clock import new_clock
from zeekml.units import DAY, HOUR, MINUTE
from zeekml_training.hunting import totals

CONTROLLER = "198.18.40.9"


def hunt(*arguments):
    return json.loads(zeekml("hunt", "--json", *arguments).stdout)


def implant(host, period=10 * MINUTE, jitter=0.3, days=1, peer=CONTROLLER, seed=0):
    random = np.random.default_rng(seed)
    times = MONDAY + np.cumsum(period * random.uniform(1 - jitter, 1 + jitter, int(days * DAY / period)))
    times = times[times < MONDAY + days * DAY - MINUTE]
    return connections(random, times, str(host), peer, 443, service="ssl", duration=0.3, sent=640, received=320)


@pytest.fixture
def log_with(office, tmp_path):
    def make(*attacks, hours=range(24)):
        write_conn_log(path := tmp_path / f"from-{hours[0]}.log", office.hours(hours), list(attacks))
        return path

    return make


@pytest.mark.parametrize(("period", "jitter"), [(15, 0), (5 * MINUTE, 0.5), (HOUR, 0.2)])
def test_a_beacon_at_any_pace_comes_first_with_its_own_figures(office, log_with, period, jitter):
    calls = implant(office.workstations[0], period, jitter)
    first = hunt(log_with(calls))[0]
    assert (first["type"], first["dst"], first["flows"]) == ("Beacon", CONTROLLER, len(calls))
    assert first["uid"] in calls["uid"]
    assert (first["began"], first["ended"]) == pytest.approx((calls["ts"].min(), calls["ts"].max()), abs=1)
    assert f"{len(calls):,} times" in first["msg"]
    assert first["score"] >= 1


def test_each_kind_of_attack_gives_one_lead_of_its_type(office, log_with):
    attacks = {each.name: each.flows for each in (*lay_quiet_attacks(office, 2), lay_attacks(office, 9)[0])}
    leads = hunt(log_with(*attacks.values()), "--top", 20)
    assert {name: [lead["type"] for lead in leads if lead["uid"] in own["uid"]] for name, own in attacks.items()} == {
        "slow beacon": ["Beacon"],
        "rotating beacon": ["Beacon"],
        "lateral movement": ["Lateral_Movement"],
        "shell": ["Long_Connection"],
        "drip": ["Unusual_Transfer"],
        "scan": ["Scan"],
    }
    assert [lead["score"] for lead in leads] == sorted((lead["score"] for lead in leads), reverse=True)


def test_a_quiet_log_has_no_strong_lead_and_is_not_called_clean(monday):
    said = zeekml("hunt", monday).stdout
    assert "No strong lead" in said or "No lead" in said
    assert "does not prove the network clean" in said


def test_what_every_host_does_is_excused_and_what_one_does_is_not(office, log_with):
    pollers = [implant(host, seed=seed, peer="100.64.9.9") for seed, host in enumerate(office.workstations, 1)]
    leads = hunt(log_with(*pollers, implant(office.workstations[0])))
    assert [lead["dst"] for lead in leads if lead["score"] >= 1] == [CONTROLLER]


def test_a_resolver_and_a_mail_relay_are_excused_by_their_roles(office, log_with):
    random = np.random.default_rng(0)
    flows, times = partial(connections, random), MONDAY + np.arange(0, DAY, 20.0)
    lookups = partial(flows, times, port=53, proto="udp", service="dns", duration=0.01, sent=40, received=120)
    asked, passed_on = (
        lookups(random.choice(office.workstations, len(times)), "10.0.0.53"),
        lookups("10.0.0.53", "198.18.0.1"),
    )
    servers = public_addresses(random, 100)[random.zipf(1.5, len(times)) % 100]
    mail = flows(
        MONDAY + DAY * random.random(len(times)),
        "10.0.0.25",
        servers,
        25,
        sent=random.lognormal(11, 1, len(times)),
        received=500,
    )
    assert [lead["msg"] for lead in hunt(log_with(asked, passed_on, mail)) if lead["score"] >= 1] == []
    assert [lead["dst"] for lead in hunt(log_with(passed_on)) if lead["score"] >= 1] == ["198.18.0.1"]


def test_it_works_for_one_host_and_for_one_flow(tmp_path):
    write_conn_log(log := tmp_path / "conn.log", [implant("10.0.0.5")])
    assert [lead["dst"] for lead in hunt(log)] == [CONTROLLER]
    for changes in ({}, {"resp_h": "224.0.0.251"}):
        said = zeekml("hunt", write(tmp_path / "one.log", tsv(rows(1, **changes)))).stdout
        assert "No lead in 1 flow" in said
        assert "needs a day" in said


def test_a_log_with_no_local_hosts_is_refused(tmp_path):
    assert "--local-nets" in refusal("hunt", write(tmp_path / "conn.log", tsv(rows(9))), "--local-nets", "192.0.2.0/24")


def test_a_lead_can_be_explained_and_muted(office, log_with):
    log = log_with(implant(office.workstations[0]))
    lead = hunt(log)[0]
    assert lead["msg"] in zeekml("explain", lead["incident"]).stdout
    assert f"dst={CONTROLLER} port=443/tcp" in zeekml("mute", lead["uid"]).stdout
    said = zeekml("hunt", log).stdout
    assert CONTROLLER not in said
    assert "allowlist muted 1" in said


def test_the_page_and_the_python_call_give_the_same_leads(office, log_with, tmp_path):
    calls = implant(office.workstations[0]).with_columns(uid="<b>" + pl.col("uid"))
    leads = hunt(log := log_with(calls), "--report", page := tmp_path / "hunt.html", "--top", 1000)
    assert f"<td>{len(calls)} flows;" in page.read_text()
    assert f"&lt;b&gt;{calls['uid'][0][3:]}" in page.read_text()
    assert calls["uid"][0] not in page.read_text()
    frame = api.hunt(log)
    assert frame["incident"].tolist() == [lead["incident"] for lead in leads]
    assert frame["began"][0].floor("s") == pd.Timestamp(int(calls["ts"][0]), unit="s", tz="UTC")


def test_a_slow_beacon_and_an_old_scan_outlast_a_full_table(office, log_with, monkeypatch):
    monkeypatch.setattr(totals, "MAX_RELATIONS", 3000)
    monkeypatch.setattr("zeekml.logs.packed.BATCH", 2000)
    random, scan, calls = np.random.default_rng(0), lay_attacks(office, 1)[0].flows, implant("10.0.1.9", HOUR)
    flows = partial(connections, random, MONDAY + DAY * random.random(20_000), "10.0.1.8")
    visits = flows(public_addresses(random, 20_000), 443, sent=random.uniform(1e2, 1e4, 20_000), received=3e5)
    leads = {lead["uid"]: lead for lead in hunt(log_with(scan, calls, visits))}
    assert (leads[calls["uid"][0]]["flows"], leads[scan["uid"][0]]["flows"]) == (len(calls), len(scan))


@settings(max_examples=5)
@given(st.lists(st.integers(1, 5000), max_size=4))
def test_totals_do_not_depend_on_where_batches_are_cut(attacked, cuts):
    survey = survey_log([flows := read(attacked)], Locality())

    def table(batches):
        kept, clock = totals.Totals(survey, 0), new_clock()
        for batch in batches:
            kept.add(read_calls(batch, survey.locality, clock))
        return kept.tables()[0].drop("weight")

    assert table(np.split(flows, sorted(set(cuts)))).equals(table([flows]))


@pytest.mark.usefixtures("quick_training")
def test_an_implant_in_the_first_training_log_is_raised_until_it_is_muted(office, log_with):
    calls = implant(office.workstations[0], days=2)
    monday = log_with(calls.filter(pl.col("ts") < MONDAY + DAY))
    tuesday = log_with(calls.filter(pl.col("ts").is_between(MONDAY + DAY, MONDAY + 32 * HOUR)), hours=range(24, 32))

    def raised(*options):
        return [notice["dst"] for notice in json.loads(zeekml("score", tuesday, "--json", "--afresh", *options).stdout)]

    said = zeekml("train", monday).stdout
    assert f"called {CONTROLLER}" in said
    assert "may hold a quiet attack" in said
    assert raised() == [CONTROLLER]
    zeekml("mute", calls["uid"][0])
    assert CONTROLLER not in zeekml("train", monday).stdout
    assert raised("--allowlist", write(monday.with_name("no-rules"), "")) == []


@needs_shared
@pytest.mark.parametrize(("site", "peer"), [("lab-july", "64.23.212.29"), ("lab-august", "172.208.51.75")])
def test_a_real_implant_comes_first(site, peer):
    first = hunt(SHARED / "data" / "sites" / site)[0]
    assert (first["dst"], first["score"] >= 1) == (peer, True)
