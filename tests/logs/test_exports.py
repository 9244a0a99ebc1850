"""What the round trip of test_forms.py cannot hold: lossy exports, the user's own names, and bundles' limits."""

import bz2
import gzip
import json

import pytest

import zeekml as api
from tests.logs.test_forms import FORMS, as_csv, renamed
from tests.support import (
    START,
    Summarised,
    as_tar,
    as_zip,
    inspect,
    json_lines,
    read,
    refusal,
    row,
    rows,
    tsv,
    write,
    zeekml,
)
from zeekml.logs.flows import Proto

ELASTIC = {
    "@timestamp": "2025-06-15T15:06:40.000Z",
    "source": {"ip": "10.0.0.5", "port": 40000, "bytes": 916, "packets": 8},
    "destination": {"ip": "93.184.216.34", "port": 443, "bytes": 4468, "packets": 9},
    "event": {"duration": 1_500_000_000},
    "network": {"transport": "tcp", "protocol": "ssl"},
    "zeek": {"session_id": "C1", "connection": {"state": "SF", "history": "ShADadFf"}},
}
KIBANA = {
    "@timestamp": "Jun 15, 2025 @ 15:06:40.000",
    **{"source.ip": "10.0.0.5", "source.port": "40,000", "source.bytes": "916", "source.packets": "8"},
    **{"destination.ip": "93.184.216.34", "destination.port": "443", "destination.bytes": "4,468"},
    **{"destination.packets": "9", "event.duration": "1,500,000,000", "network.transport": "tcp"},
    **{"zeek.connection.state": "SF", "zeek.connection.history": "ShADadFf", "event.original": "-"},
}


@pytest.mark.parametrize("content", [json.dumps({"_source": ELASTIC}), as_csv([KIBANA])], ids=["json", "csv"])
def test_elastics_nanoseconds_and_ip_bytes_become_seconds_and_payload(content, tmp_path):
    flows = read(write(tmp_path / "export", content))
    assert flows[["ts", "duration", "orig_p", "resp_ip_bytes"]].tolist() == [(START, 1.5, 40000, 4468)]
    assert Summarised().add(flows).calls[["sent", "received"]].tolist() == [(500, 4000)]


def test_elastics_retried_syn_is_still_a_failed_call_and_its_ping_keeps_its_type(tmp_path):
    syn = ELASTIC | {"source": ELASTIC["source"] | {"bytes": 180, "packets": 3}}
    syn["zeek"] = {"connection": {"state": "S0", "history": "S"}}
    ping = ELASTIC | {"source": {"ip": "10.0.0.5"}, "destination": {"ip": "10.0.0.6"}, "event": {"duration": 2e9}}
    ping |= {"network": {"transport": "icmp"}, "zeek": {"connection": {"state": "OTH", "icmp": {"type": 8, "code": 0}}}}
    dns = ELASTIC | {"zeek": {"dns": {"query": "connection"}}}
    flows = read(write(tmp_path / "export", "\n".join(map(json.dumps, (syn, dns, ping)))))
    assert flows[["proto", "orig_p"]].tolist() == [(Proto.TCP, 40000), (Proto.ICMP, 8)]
    assert Summarised().add(flows[:1]).calls[["is_failed", "sent"]].tolist() == [(True, 0)]


def test_azures_portal_dates_are_read(tmp_path):
    record = row(ts="6/15/2025, 3:06:40.000 PM")
    assert (
        inspect(
            write(
                tmp_path / "export",
                as_csv(renamed([record], lambda name: name.replace("ts", "ts_t [UTC]") if name == "ts" else name)),
            )
        )["first"]
        == START
    )


def test_with_decimal_commas_a_point_groups_thousands(tmp_path):
    content = as_csv([row(ts="1.750.000.000,25", duration="1.200,5", resp_bytes="4.000")], delimiter=";")
    assert read(write(tmp_path / "export", content))[["ts", "duration", "resp_bytes"]].tolist() == [
        (START + 0.25, 1200.5, 4000)
    ]


def test_a_comma_that_may_group_thousands_is_reported(tmp_path):
    assert inspect(write(tmp_path / "export", as_csv([*rows(3), row(3, duration="1,200")])))["skipped"] == 1


@pytest.mark.parametrize("form", [as_csv, json_lines])
def test_the_user_can_name_columns_by_option_settings_or_api(form, tmp_path):
    own = {"Client": "id.orig_h", "how it ended": "conn_state"}
    spelled = {name: spelling for spelling, name in own.items()}
    log = write(tmp_path / "export", form(renamed(rows(3), lambda name: spelled.get(name, name))))
    assert "--columns" in refusal("inspect", log)
    assert inspect(log, "--columns", "Client=id.orig_h,how it ended=conn_state")["flows"] == 3
    settings = write(tmp_path / "site.toml", '[columns]\nClient = "id.orig_h"\n"how it ended" = "conn_state"\n')
    assert inspect(log, "--settings", settings)["flows"] == len(api.read_logs(log, columns=own)) == 3
    assert "'sorce' is not among" in zeekml("inspect", log, "--columns", "Client=sorce", status=2).stderr


@pytest.mark.parametrize("cut", [1, 30])
def test_a_json_array_that_is_cut_short_keeps_its_whole_records_and_says_so(cut, tmp_path):
    report = inspect(write(tmp_path / "export", json.dumps(rows(5))[:-cut]))
    assert (report["flows"], report["skipped"]) == (5 - (cut > 1), 1)


@pytest.mark.parametrize("name", ["conn.log.gz", "conn.log.xz", "conn.log.zst"])
@pytest.mark.parametrize("compress", [bytes, bz2.compress])
def test_compression_is_told_from_the_content(name, compress, tmp_path):
    assert inspect(write(tmp_path / name, compress(tsv(rows(3)).encode())))["flows"] == 3


@pytest.mark.parametrize("bundle", [as_tar, as_zip])
def test_a_bundle_is_read_like_a_folder_and_its_names_lead_nowhere(bundle, tmp_path):
    members = {"../conn.1.log": tsv(rows(3)), f"{tmp_path}/conn.2.log": tsv(rows(2, first=9)), "a/conn.\x1b.log": ""}
    members |= {"conn.3.zip": as_zip({"conn.log": "x"}), "weird.log": "x"}
    report = inspect(write(tmp_path / "in/logs", bundle(members)))
    assert (report["flows"], list(tmp_path.glob("conn*"))) == (5, [])
    assert [(each["file"].partition("in/")[2], each["cause"][:32]) for each in report["problems"]] == [
        ("logs/a/conn.\\x1b.log", "the file is empty"),
        ("logs/conn.3.zip", "this is a bundle within a bundle"),
    ]


def test_a_bundle_that_is_cut_short_keeps_what_came_before(tmp_path):
    whole = gzip.compress(as_tar({"conn.1.log": tsv(rows(3000)), "conn.2.log": tsv(rows(3000, first=3000))}))
    report = inspect(write(tmp_path / "logs.tgz", whole[:-5000]))
    assert 3000 < report["flows"] < 6000
    assert "the bundle is cut short" in str(report["problems"])


def test_a_bundle_past_the_limits_or_without_a_conn_log_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr("zeekml.logs.bundles._ANY_SIZE", 0)
    assert "200 times its own size" in refusal("inspect", write(tmp_path / "a.zip", as_zip({"conn.log": bytes(10**7)})))
    spreadsheet = write(tmp_path / "a.xlsx", as_zip({"[Content_Types].xml": "x", "xl/workbook.xml": "x"}))
    assert "save it as CSV" in refusal("inspect", spreadsheet)
    monkeypatch.setattr("zeekml.logs.bundles.MAX_MEMBERS", 1)
    assert "over the limit of 1 members" in refusal("inspect", spreadsheet)


@pytest.mark.parametrize("cut", [slice(10240, None), slice(10300, None), slice(10240, 10250)])
def test_a_tar_that_has_lost_members_says_so(cut, tmp_path):
    members = {f"conn.{n}.log": tsv(rows(60, first=100 * n)).ljust(10240 - 512, "\n") for n in range(3)}
    content = bytearray(as_tar(members))
    assert inspect(write(tmp_path / "logs.tar", content))["problems"] == []
    content[cut] = b"x" * 10 * bool(cut.stop)
    report = inspect(write(tmp_path / "logs.tar", content))
    assert (report["flows"], "cut short, corrupt" in str(report["problems"])) == (120 if cut.stop else 60, True)


def test_a_zips_bad_member_is_named_and_the_later_ones_are_read(tmp_path):
    content = bytearray(as_zip({f"conn.{n}.log": tsv(rows(60, first=100 * n)) for n in range(3)}))
    content[45:60] = bytes(15)
    report = inspect(write(tmp_path / "logs.zip", content))
    assert (report["flows"], [each["file"][-10:] for each in report["problems"]]) == (120, ["conn.0.log"])


def test_kibanas_formatted_durations_are_milliseconds(tmp_path):
    assert read(write(tmp_path / "export", as_csv([KIBANA | {"event.duration": "1,500.0"}])))["duration"] == 1.5


def test_a_lost_brace_in_a_long_array_keeps_the_records_before_it(tmp_path):
    report = inspect(write(tmp_path / "export", json.dumps(rows(5000)).replace('}, {"ts": "1750000100', ', {"ts": "1')))
    assert (report["flows"], "a quote or a brace is lost" in str(report["problems"])) == (99, True)


@pytest.mark.parametrize("form", ["splunk csv of tsv", "splunk json of tsv", "search response"])
def test_a_hole_of_zeros_in_an_export_is_reported(form, tmp_path):
    text = FORMS[form](rows(20))
    start = text.index("C00000010")
    report = inspect(write(tmp_path / "export", text[:start] + "\0" * 60 + text[start + 60 :]))
    assert (report["flows"] < 20, report["skipped"] > 0) == (True, True)


def test_azures_api_table_is_refused_with_the_command_that_converts_it(tmp_path):
    assert "jq -c" in refusal("inspect", write(tmp_path / "export", '{"tables": [{"columns": [], "rows": []}]}'))
