import bz2
import csv
import gzip
import io
import json
import lzma
from datetime import UTC, datetime, timedelta, timezone
from ipaddress import ip_address

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from xopen import xopen

from tests.support import as_tar, as_zip, inspect, json_lines, json_record, read, refusal, row, rows, table, tsv, write
from zeekml.logs.addresses import format_address
from zeekml.logs.columns import ZEEK_TYPES
from zeekml.logs.flows import Proto, State


def as_csv(records, **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows([records[0], *(record.values() for record in records)])
    return text.getvalue()


def renamed(records, rename):
    return [{rename(name): value for name, value in record.items()} for record in records]


def dated(records, spell):
    return [record | {"ts": spell(datetime.fromtimestamp(float(record["ts"]), UTC))} for record in records]


def nested(record):
    ends = {name[3:]: record.pop(name) for name in list(record) if name.startswith("id.")}
    return json.dumps(record | {"id": ends}) + "\n"


def as_parquet(records):
    file = io.BytesIO()
    frame = pl.DataFrame(
        [dict.fromkeys(record) | json_record(record) | {"ts": round(float(record["ts"]) * 1e6)} for record in records]
    )
    frame.with_columns(pl.col("ts").cast(pl.Datetime("us"))).write_parquet(file)
    return file.getvalue()


def as_zstd(records):
    file = io.BytesIO()
    with xopen(file, "wb", format="zst", threads=0) as stream:
        stream.write(tsv(records).encode())
    return file.getvalue()


def from_pandas(records):
    def cells(index, record):
        spelled = {name: {"-": "nan", "T": "True", "F": "False"}.get(value, value) for name, value in record.items()}
        if record["duration"] != "-":
            days, seconds = divmod(timedelta(seconds=float(record["duration"])), timedelta(days=1))
            spelled["duration"] = f"{days} days {str(seconds).zfill(15 if seconds.microseconds else 8)}"
        return {"": str(index), **spelled, "resp_pkts": record["resp_pkts"] + ".0"}

    return as_csv([cells(index, record) for index, record in enumerate(dated(records, lambda t: f"{t:%F %T.%f}"))])


def with_type_suffix(name):
    kind = {"time": "t", "port": "d", "count": "d", "interval": "d", "bool": "b"}.get(ZEEK_TYPES[name], "s")
    return f"{name.replace('.', '_')}_{kind}"


def from_security_onion(record):
    x = json_record(record).get
    ends = (("source", "client", "orig"), ("destination", "server", "resp"))
    return {
        "@timestamp": f"{datetime.fromtimestamp(x('ts'), UTC):%FT%T.%f}Z",
        **{name: {"ip": x(f"id.{end}_h"), "port": x(f"id.{end}_p")} for name, _, end in ends},
        **{
            name: {"bytes": x(f"{end}_bytes"), "packets": x(f"{end}_pkts"), "ip_bytes": x(f"{end}_ip_bytes")}
            for _, name, end in ends
        },
        "event": {"duration": x("duration")},
        "network": {"transport": x("proto"), "protocol": x("service")},
        "connection": {
            "state": x("conn_state"),
            "history": x("history"),
            "local": {"originator": x("local_orig"), "responder": x("local_resp")},
        },
        "log": {"id": {"uid": x("uid")}},
    }


UWF = {
    "id.orig_h": "src_ip_zeek",
    "id.orig_p": "src_port_zeek",
    "id.resp_h": "dest_ip_zeek",
    "id.resp_p": "dest_port_zeek",
}
DNS = {"ts": "1750000000.5", "uid": "Cdns", "id.orig_h": "10.0.0.5", "id.resp_h": "10.0.0.2", "query": "example.org"}
FORMS = {
    "tsv": tsv,
    "json": json_lines,
    "gzip": lambda r: gzip.compress(tsv(r).encode()),
    "bzip2": lambda r: bz2.compress(json_lines(r).encode()),
    "xz": lambda r: lzma.compress(tsv(r).encode()),
    "zstd": as_zstd,
    "parquet": as_parquet,
    "windows": lambda r: "\ufeff" + tsv(r).replace("\n", "\r\n"),
    "old mac": lambda r: json_lines(r).replace("\n", "\r"),
    "blank lines": lambda r: tsv(r).replace("\n", "\n \n"),
    "trailing tabs": lambda r: tsv(r).replace("\t6\n", "\t6\t\n"),
    "joined with cat": lambda r: "".join(
        tsv(
            [
                dict(reversed(x.items())),
            ]
        )
        + tsv([DNS], "dns")
        for x in r
    ),
    "csv joined with cat": lambda r: "".join(as_csv([x]) for x in r),
    "filtered to another path": lambda r: tsv(r, "conn-outbound"),
    "no header": lambda r: table(r, header=False),
    "csv": as_csv,
    "quoted semicolons": lambda r: as_csv(r, delimiter=";", quoting=csv.QUOTE_ALL),
    "pipes": lambda r: as_csv(r, delimiter="|"),
    "spaced": lambda r: table([x | {"service": x["service"].partition(",")[0]} for x in r], " , "),
    "title rows": lambda r: "Export of conn\nSensor:,edge,2025\n\n" + as_csv(r),
    "capitals": lambda r: as_csv(renamed(r, str.upper)),
    "extra columns": lambda r: tsv([{"_node": "w1", **x, "note": 'a "b'} for x in r]),
    "pandas": from_pandas,
    "iso dates": lambda r: json_lines(dated(r, lambda t: f"{t:%FT%T.%f}Z")),
    "dates with a zone": lambda r: tsv(dated(r, lambda t: t.astimezone(timezone(timedelta(hours=-5))).isoformat())),
    "dates with slashes": lambda r: tsv(dated(r, lambda t: f"{t:%Y/%m/%d %T.%f} UTC")),
    "json underscores": lambda r: json_lines(renamed(r, lambda name: name.replace(".", "_"))),
    "json capitals": lambda r: "".join(json.dumps(x) + "\n" for x in renamed(map(json_record, r), str.upper)),
    "json nested": lambda r: "".join(nested(json_record(x)) for x in r),
    "json wrapped": lambda r: "".join(json.dumps({"preview": False, "result": json_record(x)}) + "\n" for x in r),
    "json padded text": lambda r: json_lines([x | {"proto": f" {x['proto']} "} for x in r]),
    "json array": lambda r: json.dumps([json_record(x) for x in r]),
    "json indented array": lambda r: "\ufeff" + json.dumps([json_record(x) | {"note": '}"\\'} for x in r], indent=1),
    "json indented records": lambda r: "".join(json.dumps(json_record(x), indent=2) + "\n" for x in r),
    "decimal commas": lambda r: as_csv(
        [x | {n: x[n].replace(".", ",") for n in ("ts", "duration")} for x in r], delimiter=";"
    ),
    "sentinel": lambda r: as_csv(renamed(dated(r, lambda t: f"{t:%FT%T.%f}Z"), with_type_suffix)),
    "sentinel json": lambda r: json.dumps(renamed(map(json_record, r), with_type_suffix)),
    "uwf": lambda r: as_csv(renamed(r, lambda name: UWF.get(name, name))),
    "splunk json": lambda r: "".join(json.dumps({"result": {"_raw": json_lines([x]), "host": "a"}}) + "\n" for x in r),
    "splunk json of tsv": lambda r: json.dumps({"results": [{"_raw": table([x], header=False)} for x in r]}),
    "splunk csv": lambda r: as_csv([{"_time": "x", "_raw": json_lines([y]).strip()} for x in r for y in (x, DNS)]),
    "splunk csv of tsv": lambda r: as_csv(
        [{"_raw": table([x], header=False).strip()} for x in r], quoting=csv.QUOTE_ALL
    ),
    "security onion": lambda r: "".join(json.dumps({"_source": from_security_onion(x)}) + "\n" for x in r),
    "search response": lambda r: json.dumps({"took": 3, "hits": {"hits": [{"_source": json_record(x)} for x in r]}}),
    "zip": lambda r: as_zip({"logs/dns.log": "x", "logs/conn.log.gz": gzip.compress(tsv(r).encode())}),
    "tar": lambda r: lzma.compress(as_tar({"._conn.log": "x", "export.csv": as_csv(r)})),
    "json stream": lambda r: json_lines([y for x in r for y in (DNS, x, x | {"_path": "conn_long", "duration": "9"})]),
}


def microseconds(low, high):
    return st.integers(int(low * 1e6), int(high * 1e6)).map(lambda count: f"{count // 10**6}.{count % 10**6:06d}")


ADDRESSES = st.ip_addresses().filter(lambda address: not getattr(address, "ipv4_mapped", None))
CHANGES = st.fixed_dictionaries(
    {
        "ts": microseconds(1e9, 2e9),
        "orig_h": ADDRESSES,
        "resp_h": ADDRESSES,
        "resp_p": st.integers(0, 65535),
        "proto": st.sampled_from(["tcp", "udp", "icmp", "unknown_transport"]),
        "service": st.sampled_from(["-", "dns", "http,ssl"]),
        "duration": st.just("-") | microseconds(0, 1e6),
        "orig_bytes": st.just("-") | st.integers(0, 10**14),
        "conn_state": st.sampled_from([state.name for state in State]),
        "local_orig": st.sampled_from("TF-"),
    }
)


@pytest.mark.parametrize("form", FORMS)
@settings(max_examples=6)
@given(changes=st.lists(CHANGES, min_size=1, max_size=6))
def test_any_flows_read_back_equal(form, changes, tmp_path):
    records = [row(index, **change) for index, change in enumerate(changes)]
    path = write(tmp_path / "conn.log", FORMS[form](records))
    flows = read(path)
    assert inspect(path)["skipped"] == 0
    assert flows.tolist() == read(write(tmp_path / "clean.log", tsv(records))).tolist()
    for flow, change in zip(np.sort(flows, order="uid"), changes, strict=True):
        assert f"{flow['ts']:.6f}" == change["ts"]
        assert f"{flow['duration']:.6f}" == change["duration"].replace("-", "0.000000")
        assert [ip_address(format_address(flow[end])) for end in ("orig_h", "resp_h")] == [
            change["orig_h"],
            change["resp_h"],
        ]
        assert (flow["resp_p"], Proto(flow["proto"]).name.lower()) == (change["resp_p"], change["proto"])
        assert flow["orig_bytes"] == (0 if change["orig_bytes"] == "-" else change["orig_bytes"])
        assert (State(flow["conn_state"]).name, "FT-"[flow["local_orig"]]) == (
            change["conn_state"],
            change["local_orig"],
        )


def test_millisecond_times_are_read_as_such(tmp_path):
    assert inspect(write(tmp_path / "conn.log", json_lines([row(ts=1750000000123)])))["first"] == 1750000000.123


def test_a_capture_whose_clock_began_at_zero_is_whole(tmp_path):
    assert inspect(write(tmp_path / "conn.log", tsv([row(index, ts=index) for index in range(9)])))["flows"] == 9


def test_conn_records_are_found_after_any_number_of_others(tmp_path):
    report = inspect(write(tmp_path / "all.json", json_lines([DNS] * 1000 + rows(3))))
    assert (report["flows"], report["skipped"], report["other_records"]) == (3, 0, 1000)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "the file is empty"),
        (tsv(rows(1)).rpartition("17500")[0], "no flows"),
        (tsv([DNS], "dns"), "Zeek's 'dns' log"),
        (tsv(rows(2), "conn_long"), "Zeek's 'conn_long' log"),
        (json_lines([DNS]), "not a conn log"),
        (bytes.fromhex("d4c3b2a1") + bytes(40), "zeek -r"),
        (gzip.compress(bytes.fromhex("0a0d0d0a") + bytes(40)), "zeek -r"),
        (tsv(rows(2)).replace("id.resp_h", "other"), "lacks id.resp_h"),
        ("1750000000.0\t10.0.0.1\t10.0.0.2\n", "with zeek-cut, add -m"),
        (tsv(rows(2)).encode("utf-16"), "UTF-8"),
        (tsv(rows(3, ts="01/02/2025 10:00:00")), "conn.log:4: ts '01/02/2025 10:00:00' is not a time"),
        (tsv(rows(3, ts="2025-02-01 10:00")), "with seconds"),
        (tsv(rows(30, ts="1.75E+09")), "ts has lost its digits"),
        (tsv([row(n, ts=45823 + n / 1440, duration=n) for n in range(30)]), "spreadsheet's count of days"),
        (json_lines([row(n, ts=1750000000000 + n, duration=2200) for n in range(30)]), 'date_format="iso"'),
        ("Jun 15 15:06:40 sensor zeek: " + json_lines(rows(1)), "syslog"),
        (as_parquet(rows(3))[:-20], "Parquet file is cut short"),
    ],
    ids=lambda value: value[:25] if isinstance(value, str) and "\t" not in value else "",
)
def test_what_is_not_a_conn_log_is_refused_with_its_cause(content, cause, tmp_path):
    assert cause in refusal("inspect", write(tmp_path / "conn.log", content))


def test_a_log_without_packet_counts_says_what_that_costs(tmp_path):
    report = inspect(write(tmp_path / "conn.log", table([dict(list(record.items())[:12]) for record in rows(3)])))
    assert "without orig_pkts" in report["problems"][0]["cause"]


@pytest.mark.parametrize(
    "ts", ["1750000000123457", "1750000000123456800", "2025-06-15T15:06:40.123456800Z", "2025-06-15 03:06:40.123457 PM"]
)
def test_finer_times_are_rounded_to_zeeks_microseconds(ts, tmp_path):
    assert inspect(write(tmp_path / "conn.log", tsv([row(ts=ts)])))["first"] == 1750000000.123457


def test_iso_durations_and_sql_nulls_are_read(tmp_path):
    log = write(tmp_path / "conn.log", tsv([row(0, duration="P1DT0H2M2.25S"), row(1, duration="\\N")]))
    assert read(log)["duration"].tolist() == [0, 86522.25]
