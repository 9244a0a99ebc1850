import gzip
import json
import shutil
from functools import partial

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.names.sites import CALLS, CDN, HOST, LAPTOP, PROXY, START, queries, random, tokens, web, write_site
from tests.processes import stop, until
from tests.support import SHARED, as_tar, needs_shared, refusal, write, zeekml
from zeekml.names.domains import cleaned
from zeekml.simulator.office import FILE_SERVER
from zeekml.simulator.traffic import public_addresses
from zeekml.units import HOUR


@pytest.fixture(scope="module")
def named_model(office, tmp_path_factory):
    folder = write_site(tmp_path_factory.mktemp("monday"), office, range(24))
    zeekml("train", folder, "--model", folder.with_name("named"), "--state", folder.with_name("named-state"))
    return folder.with_name("named")


@pytest.fixture
def site(office, tmp_path):
    return partial(write_site, tmp_path / "site", office, range(32, 38))


@pytest.fixture
def score(named_model):
    def run(log, *options, model=named_model):
        return json.loads(zeekml("score", log, "--model", model, "--afresh", "--json", *options).stdout)

    return run


def alone(folder):
    return shutil.copy(folder / "conn.log", folder.with_name("conn.log"))


@pytest.mark.parametrize(
    ("how", "peer", "port", "words"),
    [
        ("resolved", CDN, 443, f"called c2.evil.com ({CDN}) on 443/tcp 70 times"),
        ("proxied", PROXY, 3128, f"called c2.evil.com through the proxy {PROXY} on 3128/tcp 70 times"),
    ],
)
def test_a_beacon_behind_a_cdn_or_a_proxy_is_caught_only_by_its_name(how, peer, port, words, site, score):
    (notice,) = score(folder := site(**{how: [web(CALLS, peer, "c2.evil.com", port=port)]}))
    assert (notice["type"], notice["names"], words in notice["msg"]) == ("Beacon", ["evil.com", "c2.evil.com"], True)
    assert score(alone(folder)) == []


def test_a_beacon_that_rotates_addresses_is_one_relation_and_its_mute_follows_it(site, score):
    (notice,) = score(site(resolved=[web(CALLS, public_addresses(random, 70), "c2.evil.com")]))
    assert (notice["evidence"]["about"], notice["flows"]) == ("relation", 70)
    assert f"src={HOST} domain=evil.com port=443/tcp" in zeekml("mute", notice["incident"]).stdout
    assert "Names:     evil.com, c2.evil.com" in zeekml("explain", notice["incident"]).stdout
    assert score(site(resolved=[web(CALLS, "203.0.113.5", "new.evil.com")])) == []
    assert len(score(site(resolved=[web(CALLS, "203.0.113.5", "c2.notevil.com")]))) == 1


@pytest.mark.parametrize("how", ["claimed", "proxied"])
def test_a_forged_name_is_shown_but_hides_nothing_and_matches_no_mute(how, site, score, tmp_path):
    folder = site(**{how: [web(CALLS, "203.0.113.9", "feed.news.com")]})
    (notice,) = score(folder, "--allowlist", write(tmp_path / "rules", "domain=news.com"))
    assert "called 203.0.113.9 (claimed to be feed.news.com) on" in notice["msg"]
    assert "dst=203.0.113.9" in zeekml("mute", notice["incident"]).stdout


def test_a_service_that_moves_and_a_laptop_with_a_new_lease_are_quiet(site, score):
    folder = site(move=True)
    for path in folder.iterdir():
        path.write_text(path.read_text().replace(CDN, "203.0.113.80"))
    assert score(folder) == []
    assert {"203.0.113.80", FILE_SERVER} <= {notice["dst"] for notice in score(alone(folder))}


@pytest.mark.parametrize(
    ("asked", "words"),
    [
        (queries([f"{each}.t.evil.com" for each in tokens(60, 24)], qtype=16, every=300), "names under evil.com"),
        (
            queries([f"{each}.evil.co.uk" for each in tokens(60, 60)], answers="203.0.113.1", every=300),
            "under evil.co.uk",
        ),
        (queries([f"{each}.evil.sea" for each in tokens(80, 16)], rcode=3, every=240), "names under evil.sea"),
        (queries([f"{each}.com" for each in tokens(60, 10)], rcode=3), "asked for 60 domains that do not exist"),
    ],
    ids=["text", "addresses", "failures", "generated"],
)
def test_a_slow_tunnel_and_generated_names_are_raised_with_their_names(asked, words, site, score):
    (notice,) = score(site(asked=[asked]))
    assert (words in notice["msg"], notice["uid"] in asked["uid"]) == (True, True)


def test_random_names_of_cdns_reverse_lookups_and_security_products_are_no_incidents(site, score):
    shards = [f"{each}.edge.media.com" for each in tokens(300, 16)]
    asked = [
        queries([f"{n % 250}.{n // 250}.18.198.in-addr.arpa" for n in range(900)], rcode=3, qtype=12, every=0.1),
        queries([f"{each}.s.sophosxl.net" for each in tokens(400, 60)], qtype=16),
        queries(shards, answers=CDN),
        queries([f"{each}.corp.lan" for each in tokens(40, 12)], rcode=3),
    ]
    assert score(site(asked=asked, resolved=[web(START + np.array([1.0]), CDN, shards[0])])) == []


def test_a_model_without_names_shows_them_and_is_flooded_by_none(site, score, model_folder):
    folder = site(resolved=[web(CALLS, "203.0.113.9", "c2.evil.com", host=LAPTOP)])
    with_names, without = (score(log, model=model_folder) for log in (folder, alone(folder)))
    assert [each["uid"] for each in with_names] == [each["uid"] for each in without]
    assert any(f"{LAPTOP} (anna?s?pc) called c2.evil.com (203.0.113.9)" in each["msg"] for each in with_names)


def test_every_form_of_the_other_logs_gives_the_same_notice(site, score, tmp_path):
    def told(log):
        return [each["msg"] for each in score(log)]

    beacon = {"resolved": [web(CALLS, CDN, "c2.evil.com")]}
    expected = told(folder := site(**beacon))
    files = {path.name: path.read_bytes() for path in folder.iterdir()}
    assert (
        told(folder / "conn.log")
        == told(folder / "*")
        == told(write(tmp_path / "a.tar", as_tar(files)))
        == expected
        != []
    )
    (folder / "ssl.log").unlink()
    write(
        folder / "ssl.08:00:00-14:00:00.log.gz",
        gzip.compress(b"\xef\xbb\xbf" + files["ssl.log"].replace(b"\n", b"\r\n")),
    )
    (folder / "dns.log").unlink()
    table = pl.read_csv(files["dns.log"].partition(b"#fields\t")[2], separator="\t", comment_prefix="#")
    export = table.cast({"qtype": pl.Float64, "rcode": pl.Float64}).rename(str.upper)
    write(folder / "dns.csv", f"Lookups\n{export.write_csv()}")
    assert told(folder) == expected
    (folder / "dns.csv").unlink()
    table.write_parquet(folder / "dns.parquet")
    assert told(folder) == expected
    shutil.rmtree(folder)
    assert told(site(**beacon, as_json=True)) == expected


def test_a_conn_log_with_the_name_of_another_log_is_scored(score, attacked, monday, model_folder, tmp_path):
    quiet = write(tmp_path / "quiet.log", "".join(monday.read_text().splitlines(keepends=True)[:20]))
    assert len(score(quiet, shutil.copy(attacked, tmp_path / "bot-http.log"), model=model_folder)) == 6


def test_a_damaged_log_beside_conn_log_is_named_and_the_flows_are_still_scored(site, named_model):
    folder = site()
    write(folder / "http.log", "#fields\tts\tuid\n1\t2\n")
    write(folder / "dns.log", (folder / "dns.log").read_text().replace(f"{HOST}\t", "nowhere\t", 1))
    said = zeekml("score", folder, "--model", named_model)
    assert "http.log: it lacks the columns of Zeek's http log: id.orig_h" in said.stderr
    assert "id.orig_h 'nowhere' is not an address" in said.stderr
    assert said.stdout.startswith("0 notices")


def test_host_hunt_and_the_report_show_names(site, named_model, tmp_path):
    folder = site(resolved=[web(CALLS, CDN, "<b>'$(x)\\x09.evil.com", host=LAPTOP)])
    zeekml("score", folder, "--model", named_model)
    page = zeekml("host", LAPTOP, "--model", named_model).stdout
    assert all(text in page for text in (f"{LAPTOP} (anna?s?pc) is", "  feed.news.com", "  ?b????x??.evil.com"))
    assert "?b????x??.evil.com" in json.loads(zeekml("hunt", folder, "--json").stdout)[0]["msg"]
    zeekml("report", folder, "--model", named_model, "--out", tmp_path / "page.html")
    assert 'class="names">evil.com, ?b????x??.evil.com' in (tmp_path / "page.html").read_text()


def test_retraining_does_not_learn_a_named_beacon_that_was_raised(site, office, named_model, tmp_path, quick_training):
    model = shutil.copytree(named_model, tmp_path / "model")
    folder = site(proxied=[web(CALLS, PROXY, "c2.evil.com", port=3128)])
    zeekml("score", folder, "--model", model)
    assert "70 flows left out" in zeekml("train", folder, "--model", model, "--force").stderr


def test_following_reads_the_other_logs_through_a_rotation_and_a_restart(site, named_model, sensor, tmp_path):
    sensor.model, folder = named_model, site(resolved=[web(CALLS, CDN, "c2.evil.com", host=LAPTOP)])
    texts = {path: path.read_text().splitlines(keepends=True) for path in folder.iterdir()}

    def write_hours(first, last):
        for path, lines in sorted(texts.items(), reverse=True):  # conn.log comes last
            path.unlink()
            own = [line for line in lines[8:-1] if first <= (float(line.split("\t")[0]) - START) / HOUR < last]
            path.write_text("".join(lines[:8] + own))
        return len(own)

    count = write_hours(-1, 0.1)
    daemon = sensor.daemon("--follow", folder / "conn.log")
    until(lambda: sensor.scored() == count, 120)
    count += write_hours(0.1, 0.3)
    until(lambda: sensor.scored() == count)
    stop(daemon)
    count = write_hours(0.3, 7)
    sensor.daemon("--follow", folder / "conn.log")
    until(lambda: sensor.scored() == count)
    beacons = [notice["msg"] for notice in sensor.notices("state/notice.log") if notice["note"] == "ZeekML::Beacon"]
    assert beacons[0].startswith(f"{LAPTOP} (anna?s?pc) called c2.evil.com ({CDN})")


@pytest.mark.parametrize("rule", ["domain=com", "domain=github.io", "domain=a/b.com"])
def test_a_rule_cannot_name_a_suffix_that_many_share(rule, attacked, model_folder, tmp_path):
    rules = write(tmp_path / "rules", rule)
    assert "domain must be names" in refusal("score", attacked, "--model", model_folder, "--allowlist", rules)


@settings(max_examples=50)
@given(st.text(st.characters(codec="utf-8"), max_size=2000))
def test_a_cleaned_name_is_short_and_means_nothing_to_a_shell_a_page_or_a_spreadsheet(text):
    name = pl.select(cleaned(pl.lit(text))).item()
    assert (len(name) <= 253, set(name) <= set("abcdefghijklmnopqrstuvwxyz0123456789-._?")) == (True, True)
    assert not name.startswith("-")


@needs_shared
def test_real_tunnels_and_a_real_implant_are_raised_with_their_names(score, tmp_path):
    sites = SHARED / "data" / "sites"
    zeekml("train", sites / "office-wednesday", "--model", office := tmp_path / "office")
    assert len(score(sites / "office-saturday", model=office)) <= 1
    for attack, name in (("slow-tunnel", "ggy666.tk"), ("generated-names", "vocyzit.com")):
        assert any(name in each["names"] for each in score(sites / "office-saturday", sites / attack, model=office))
    zeekml("train", sites / "lab-july", "--model", lab := tmp_path / "lab")
    assert "timeserversync.com" in score(sites / "lab-august", model=lab)[0]["names"]
