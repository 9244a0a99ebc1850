"""The short way must give the flows and the damage that the general way gives."""

import json
from unittest.mock import patch

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support import START, json_record, row, rows, tsv, write
from zeekml.logs.columns import NAMES, ZEEK_COLUMNS
from zeekml.logs.damage import Damage
from zeekml.logs.formats import parse_lines, read_flows

ODD = [
    *("", "-", "(empty)", "0", "00", "-1", "+1", "1.", ".5", "1.5", "9.5e-7", "1e-05", "1e3", "1e", "--", " 7", "7 "),
    *("65535", "65536", "1" + "0" * 15, "9" * 16, "9" * 25, "0." + "3" * 30, "86400001.0", "1750000000123", "5.0"),
    *("10.0.0.01", "10.0.0", "10.0.0.256", "0.0.0.0", "fe80::1", "::ffff:1.2.3.4", "ssl,http", "TCP", "udp", "S0"),
    *("T", "true", "null", "NA", "#N/A", "C" * 40, "C" * 41, "é", 'a"b', "a\\b", "a\tb", "a\0", "Dd" * 20),
    *("1.2.3.4.", "1.2..3", "1.2.3.4.5", "1.2.3.1000", "CCCCCCC\x7f", "CCCCCCCC C", "\t" * 70, "D" * 200),
]
changes = st.dictionaries(st.sampled_from(ZEEK_COLUMNS), st.sampled_from(ODD), max_size=2)
times = st.floats(0, 1e6).map(lambda time: {"ts": repr(START + time), "duration": repr(time / 7e3)})


def as_text(records, form):
    if form == "tsv":
        *header, body = tsv(records).split("\n", 3)
        return "\n".join([*header, ""]), body + "#close\t2025-06-15\n"
    return "", "".join(
        json.dumps({"service": None} | json_record(each), separators=",:", ensure_ascii=False) + "\n"
        for each in records
    )


def both_ways(header, text):
    short = parse_lines(header, text, "log", 4, damage := Damage()).tobytes(), damage
    with patch("zeekml.logs.plain_rows._read", return_value=None):
        return short, (parse_lines(header, text, "log", 4, damage := Damage()).tobytes(), damage)


@pytest.mark.parametrize("form", ["tsv", "json"])
def test_zeeks_own_rows_take_the_short_way(form):
    records = [
        row(orig_h="fe80::1", service="ssl,http", duration="-", orig_bytes="-"),
        row(1, duration="9.5e-05", service="-"),
    ]
    with patch("zeekml.logs.formats.check_rows", None):
        flows = parse_lines(*as_text(records, form), "log", 4, Damage())
    assert flows[["duration", "orig_bytes", "service", "line"]].tolist() == [
        (0, 0, b"http", 4),
        (9.5e-5, 500, b"", 5),
    ]


@pytest.mark.parametrize("form", ["tsv", "json"])
@settings(max_examples=80)
@given(time=times, change=changes)
def test_any_cell_is_read_alike(form, time, change):
    short, general = both_ways(*as_text([*rows(2), row(2) | time | change], form))
    assert short == general


@settings(max_examples=60)
@given(st.integers(0, 400), st.integers(0, 3), st.sampled_from(["", '"', ",", "}", "{", "[", ":", "\n", "\\"]))
def test_broken_json_is_read_alike(place, lost, added):
    first, text = as_text(rows(1), "json")[1], as_text([row(1, tunnel_parents='["a","b"]')], "json")[1]
    short, general = both_ways("", first + text[:place] + added + text[place + lost :])
    assert short == general


def test_the_parser_leaves_the_file_open_for_the_thread_that_follows_its_progress(tmp_path):
    with write(tmp_path / "conn.log", tsv(rows(3))).open("rb") as file:
        assert len(list(read_flows(file, "log", Damage(), NAMES, ahead=True))) == 1
        assert file.tell() == len(tsv(rows(3)))
