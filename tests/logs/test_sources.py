import gzip
import os

import pytest

from tests.support import START, inspect, json_lines, read, refusal, rows, tsv, write


@pytest.fixture
def archive(tmp_path):
    logs = tmp_path / "logs [1]"
    write(logs / "2025-06-15" / "conn.23:00:00-00:00:00.log.gz", gzip.compress(tsv(rows(5)).encode()))
    write(logs / "2025-06-16" / "conn.9.log", tsv(rows(5, first=100)))
    write(logs / "2025-06-16" / "conn.10.log", json_lines(rows(5, first=200)))
    write(tmp_path / "spool" / "conn.log", tsv(rows(5, first=300)))
    (logs / "current").symlink_to(tmp_path / "spool")
    (tmp_path / "spool" / "loop").symlink_to(logs)
    for other in ("conn-summary.00.log", "conn_long.00.log", "open_conn.00.log", "dns.00.log"):
        write(logs / "2025-06-16" / other, tsv(rows(1, first=999)))
    return logs


def test_an_archive_gives_its_conn_logs_once_each_in_time_order(archive):
    expected = [START + first + index for first in (0, 100, 200, 300) for index in range(5)]
    assert read(archive, archive / "current" / "conn.log")["ts"].tolist() == expected


def test_a_glob_is_expanded(archive, tmp_path):
    assert inspect(tmp_path / "logs*" / "*" / "conn.*.log")["flows"] == 10


def test_since_and_until_choose_flows_by_their_ends(archive):
    report = inspect(archive, "--since", "2025-06-15T17:08:21+02:00", "--until", int(START + 202))
    assert (report["flows"], report["first"], report["last"]) == (6, START + 100, START + 200)
    assert "none of the 20 flows" in refusal("inspect", archive, "--since", "2026-01-01")


def test_a_bad_file_is_named_and_the_rest_are_read(archive):
    empty = write(archive / "2025-06-16" / "conn.11.log.gz", "")
    report = inspect(archive)
    assert (report["flows"], report["problems"]) == (
        20,
        [{"file": str(empty), "line": 0, "cause": "the file is empty"}],
    )


def test_missing_input_is_named(tmp_path):
    assert "nothing.log: no such file" in refusal("inspect", tmp_path / "nothing.log")
    assert "no conn log in this folder" in refusal("inspect", write(tmp_path / "dns.log", "").parent)


def test_the_files_of_a_second_filter_are_read_and_rows_in_both_count_once(tmp_path):
    write(tmp_path / "conn.log", tsv(rows(4)))
    write(tmp_path / "conn_internal.log", tsv(rows(3, first=3), "conn_internal"))
    write(tmp_path / "conn-dmz.09:00:00-10:00:00.log.gz", gzip.compress(tsv(rows(2, first=6), "conn-dmz").encode()))
    write(tmp_path / "conn_notes.txt", "not a log")
    report = inspect(tmp_path)
    assert (report["flows"], [each["cause"] for each in report["problems"]]) == (8, ["a copy of an earlier row"])


def test_a_conn_log_with_a_prefix_is_found(tmp_path):
    write(tmp_path / "sensor1_conn.log", tsv(rows(2)))
    write(tmp_path / "._conn.log", b"\0\5\26\7")
    report = inspect(tmp_path)
    assert (report["flows"], report["problems"]) == (2, [])


def test_four_digits_are_a_year(archive):
    assert inspect(archive, "--since", "2025", "--until", "2026")["flows"] == 20


def test_a_long_log_beside_its_own_copy_counts_once(tmp_path):
    write(tmp_path / "conn.log", tsv(rows(500) + rows(100, first=600)))
    write(tmp_path / "conn.log.gz", gzip.compress(tsv(rows(800)).encode()))
    report = inspect(tmp_path)
    assert (report["flows"], report["skipped"]) == (800, 600)


def test_since_spares_only_files_that_began_and_were_last_written_long_before(tmp_path):
    later = 10 * 86400
    spared = write(tmp_path / "conn.1.log", tsv(rows(20)) + "a damaged line\n")
    os.utime(spared, (START, START))
    write(tmp_path / "conn.2.log", tsv(rows(20, first=100) + rows(2, first=later)))
    os.utime(write(tmp_path / "conn.3.log", tsv(rows(3, first=later + 50))), (0, 0))
    write(tmp_path / "conn.4.log", tsv(rows(4, first=later + 100)))
    found = inspect(tmp_path, "--since", int(START + later))
    assert (found["flows"], found["skipped"]) == (9, 0)
