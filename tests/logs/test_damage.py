import gzip
import json
import zlib

import numpy as np
import pytest
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.logs.test_forms import FORMS
from tests.support import inspect, json_lines, read, refusal, row, rows, table, tsv, write, zeekml
from zeekml.commands.main import main


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"resp_h": "10.0."}, "id.resp_h '10.0.' is not an address"),
        ({"orig_bytes": "12x4"}, "orig_bytes '12x4' is not a whole number"),
        ({"orig_bytes": "2.305"}, "orig_bytes '2.305' is not a whole number"),
        ({"resp_p": 65536}, "id.resp_p '65536' is not a port"),
        ({"ts": 0}, "ts '0' is not within decades of the rows around it"),
        ({"ts": "#N/A"}, "ts '#N/A' is not a time"),
        ({"conn_state": "\x1b[2J"}, r"conn_state '\x1b[2J' is not a state"),
        ({"history": "S\tD"}, "23 columns instead of 22"),
    ],
)
def test_a_bad_row_is_reported_by_line_and_the_rest_are_kept(change, cause, tmp_path):
    log = write(tmp_path / "conn.log", tsv([*rows(300), row(300, **change), *rows(5, first=301)]))
    result = zeekml("inspect", "--json", log)
    assert f"{log}:304: {cause}" in result.stderr
    assert [json.loads(result.stdout)[key] for key in ("flows", "skipped")] == [305, 1]


def test_broken_json_records_are_reported_by_line(tmp_path):
    lines = json_lines(rows(9)).splitlines()
    lines[0], lines[3], lines[5] = lines[0][40:], lines[3][:50] + lines[4], lines[5] + lines[6]
    report = inspect(write(tmp_path / "conn.log", "\n".join(lines)))
    assert (report["flows"], [problem["line"] for problem in report["problems"]]) == (6, [1, 4, 6])


def test_flows_above_a_header_are_never_taken_for_a_title(tmp_path):
    short = [dict(list(record.items())[:12]) for record in rows(9)]
    report = inspect(write(tmp_path / "conn.log", table(short[:2], header=False) + table(short[2:])))
    assert (report["flows"], report["skipped"]) == (7, 2)


def test_impossible_values_become_unset_and_are_reported(tmp_path):
    log = write(tmp_path / "conn.log", tsv([row(0, resp_bytes=2**64 - 1), row(1, duration="-3.0"), row(2)]))
    assert read(log)[["duration", "resp_bytes"]].tolist() == [(0, 4000), (1.5, 0), (1.5, 4000)]
    assert [problem["line"] for problem in inspect(log)["problems"]] == [4, 5]


def test_repeated_rows_count_once_but_rows_that_differ_in_uid_do_not(tmp_path):
    report = inspect(write(tmp_path / "conn.log", tsv([*rows(400), *rows(3), row(0, uid="Cother")])))
    assert (report["flows"], report["skipped"]) == (401, 3)


def test_every_whole_row_before_a_cut_in_a_gzip_file_is_kept(tmp_path):
    cut = gzip.compress(tsv(rows(2000)).encode())[:-3000]
    whole_rows = zlib.decompressobj(31).decompress(cut).count(b"\n") - 3
    report = inspect(write(tmp_path / "conn.log.gz", cut))
    assert (report["flows"], report["skipped"]) == (whole_rows, 1)


def test_only_the_first_few_problems_are_listed(tmp_path):
    log = write(tmp_path / "conn.log", tsv(rows(50) + rows(25, first=50, proto="?")))
    report = zeekml("inspect", log).stderr.splitlines()
    assert (report[0], report[-1], len(report)) == ("Damaged lines skipped: 25", "  and 15 more", 12)


def test_a_mostly_unreadable_log_fails(tmp_path):
    log = write(tmp_path / "conn.log", tsv(rows(2) + rows(5, first=2, proto="?")))
    assert "mostly unreadable: 5 of 7 rows" in refusal("inspect", log)


def test_a_line_past_the_limit_is_refused_without_being_decompressed_whole(tmp_path):
    endless = gzip.compress(tsv(rows(1)).encode()) + gzip.compress(b"a" * 10**7) * 2000
    assert "conn.log:5: the line is over the limit" in refusal("inspect", write(tmp_path / "conn.log", endless))


def test_json_nesting_is_limited_but_brackets_in_text_are_not(tmp_path):
    record = json_lines([row(history="[" * 500)])
    assert inspect(write(tmp_path / "conn.log", record))["flows"] == 1
    deep = record + record[:-2] + ', "x": ' + "[" * 100_000 + "]" * 100_000 + "}\n"
    assert "conn.log:2: the record is nested deeper" in refusal("inspect", write(tmp_path / "conn.log", deep))


SPLICES = st.tuples(
    st.floats(0, 1),
    st.sampled_from([0, 1, 7, 200, 10**6]),
    st.binary(max_size=5) | st.sampled_from(list(map(str.encode, '\t\n\r",#{}-\\\0\x1f'))),
)


@pytest.mark.parametrize(
    "form",
    [
        "tsv",
        "json",
        "json nested",
        "quoted semicolons",
        "pandas",
        "no header",
        "gzip",
        "bzip2",
        "xz",
        "zstd",
        "parquet",
        "json indented array",
        "splunk csv",
        "security onion",
        "zip",
        "tar",
    ],
)
@settings(max_examples=40)
@given(splices=st.lists(SPLICES, min_size=1, max_size=4))
def test_any_corruption_gives_rows_or_a_clear_error(form, splices, tmp_path):
    content = FORMS[form](rows(12))
    content = bytearray(content.encode() if isinstance(content, str) else content)
    for where, length, insert in splices:
        start = int(where * len(content))
        content[start : start + length] = insert
    log = write(tmp_path / "conn.log", content)
    result = CliRunner().invoke(main, ["inspect", "--json", str(log)], catch_exceptions=False)
    if result.exit_code:
        assert result.stderr.startswith(f"Error: {log}")
    else:
        flows = read(log)
        assert 0 < len(flows) == json.loads(result.stdout)["flows"] <= 12
        assert np.isfinite(flows["ts"] + flows["duration"] + flows["orig_bytes"]).all()


@pytest.mark.parametrize("form", [tsv, json_lines])
@given(share=st.floats(0.3, 1))
def test_a_cut_log_loses_nothing_silently(form, share, tmp_path):
    text = form(rows(20))
    text = text[: int(share * len(text))]
    report = inspect(write(tmp_path / "conn.log", text))
    assert report["flows"] + report["skipped"] == sum(not line.startswith("#") for line in text.splitlines())
    assert report["skipped"] <= 1
