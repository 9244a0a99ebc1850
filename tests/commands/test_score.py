import csv
import gzip
import json
import math
import subprocess
import sys

import pytest

from tests.support import SHARED, json_lines, needs_shared, read_notices, refusal, row, rows, tsv, write, zeekml


@pytest.fixture
def score(model_folder):
    return lambda *arguments, **keywords: zeekml("score", "--model", model_folder, *arguments, **keywords)


def test_an_empty_notice_log_has_zeeks_header(score, tmp_path):
    score(write(tmp_path / "conn.log", tsv(rows(3))), "--notices", tmp_path / "notice.log")
    lines = (tmp_path / "notice.log").read_text().splitlines()
    assert lines[:5] == [
        "#separator \\x09",
        "#set_separator\t,",
        "#empty_field\t(empty)",
        "#unset_field\t-",
        "#path\tnotice",
    ]
    assert lines[6].replace("\t", " ") == (
        "#fields ts uid id.orig_h id.orig_p id.resp_h id.resp_p fuid file_mime_type file_desc proto note msg sub src "
        "dst p n peer_descr actions email_dest suppress_for remote_location.country_code remote_location.region "
        "remote_location.city remote_location.latitude remote_location.longitude"
    )
    assert lines[7].replace("\t", " ") == (
        "#types time string addr port addr port string string string enum enum string string addr addr port count "
        "string set[enum] set[string] interval string string string double double"
    )
    assert [line.split("\t")[0] for line in lines[5::3]] == ["#open", "#close"]


def test_text_from_a_log_stays_text(score, tmp_path):
    upload = row(uid="=1+1\t\n\x1b[2J\\é", orig_bytes=10**10, orig_ip_bytes=10**11)
    log = write(tmp_path / "conn.json", json_lines([upload]))
    result = score(log, "--notices", tmp_path / "notice.log", "--scores", tmp_path / "scores.csv")
    assert [notice["uid"] for notice in read_notices(tmp_path / "notice.log")] == [r"=1+1\x09\x0a\x1b[2J\\é"]
    assert r"\x1b[2J" in result.stdout
    with (tmp_path / "scores.csv").open() as file:
        assert [line["uid"] for line in csv.DictReader(file)] == ["'" + upload["uid"]]


def test_scores_are_finite_and_one_for_each_flow_whatever_zeek_got_wrong(score, tmp_path):
    odd = [
        row(20, orig_bytes=2**64 - 1),
        row(21, duration=-4),
        row(22, orig_pkts=0, resp_pkts=0, orig_ip_bytes=0, resp_ip_bytes=0),
        row(23, resp_bytes=4 * 10**9),
        row(24, ts=4_000_000_000),
    ]
    log = write(tmp_path / "conn.log", tsv(rows(3) + odd + rows(3, first=30)))
    assert score(log, "--scores", tmp_path / "scores.csv").stdout == "0 notices in 11 flows.\n"
    with (tmp_path / "scores.csv").open() as file:
        scores = list(csv.DictReader(file))
    assert [line["uid"] for line in scores] == [x["uid"] for x in rows(3) + odd + rows(3, first=30)]
    assert all(math.isfinite(float(value)) for line in scores for name, value in line.items() if name != "uid")


def test_scoring_never_changes_the_model_or_its_answer(score, attacked, model_folder):
    def files():
        return {path: path.read_bytes() for path in model_folder.rglob("*") if path.is_file()}

    before = files()
    assert score(attacked).stdout == score(attacked).stdout
    assert files() == before


def test_compressed_standard_input_gives_the_same_incidents(score, attacked, model_folder):
    command = [sys.executable, "-m", "zeekml", "score", "-", "--model", model_folder]
    piped = subprocess.run(command, input=gzip.compress(attacked.read_bytes()), capture_output=True, check=True)
    assert piped.stdout.decode() == score(attacked).stdout


def test_scoring_the_training_log_says_why_it_is_quiet(score, monday):
    assert "period that the model was trained on" in score(monday).stderr


def test_an_output_never_replaces_an_input(score, tmp_path):
    log = write(tmp_path / "conn.log", tsv(rows(3)))
    assert "also an input" in score(log, "--scores", log, status=1).stderr
    assert log.read_text() == tsv(rows(3))


@pytest.mark.parametrize("name", ["notice.log", "link.log"])
def test_a_failed_run_keeps_the_earlier_notice_log(score, tmp_path, name):
    earlier = write(tmp_path / "out" / "notice.log", "yesterday's")
    (tmp_path / "out" / "link.log").symlink_to(earlier)
    score(write(tmp_path / "conn.log", ""), "--notices", tmp_path / "out" / name, status=1)
    assert [path.read_text() for path in (tmp_path / "out").iterdir()] == ["yesterday's"] * 2


def test_no_model_says_to_train(attacked):
    assert "zeekml train" in refusal("score", attacked)


@needs_shared
def test_real_attacks_on_a_real_network_are_caught():
    attacks = [f"--attack={name}" for name in ("port-scan", "empire", "dnscat2", "inbound-guessing")]
    command = [sys.executable, "-B", SHARED / "tools" / "scorecard.py", "--zeekml", f"{sys.executable} -m zeekml"]
    limits = ["--network=office", "--min-caught=100", "--max-false=2", "--max-each=2"]
    done = subprocess.run([*command, *attacks, *limits], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_an_output_never_replaces_another_conn_log(score, attacked, tmp_path):
    log = write(tmp_path / "conn.1.log", tsv(rows(3)))
    assert "is a conn log" in score("--notices", log, attacked, status=1).stderr
    assert log.read_text() == tsv(rows(3))


def test_scores_go_alone_to_stdout_or_compressed_to_a_gz_name(score, attacked, tmp_path):
    piped = score(attacked, "--scores", "-")
    score(attacked, "--scores", tmp_path / "scores.csv.gz")
    assert gzip.decompress((tmp_path / "scores.csv.gz").read_bytes()) == piped.stdout_bytes
    assert "6 notices" in piped.stderr


@pytest.mark.parametrize("options", [[], ["--json"]])
def test_the_notice_log_is_whole_when_nobody_reads_stdout(options, attacked, model_folder, tmp_path):
    command = [sys.executable, "-m", "zeekml", "score", attacked, "--model", model_folder, "--notices", tmp_path / "n"]
    with subprocess.Popen(command + options, stdout=subprocess.PIPE) as process:
        process.stdout.close()
    assert len(read_notices(tmp_path / "n")) == 6


def test_another_networks_model_is_questioned(score, attacked, tmp_path):
    other = write(tmp_path / "conn.log", attacked.read_text().replace("\t10.0.", "\t10.77."))
    assert "hosts that training never saw" in score(other).stderr
    assert score(attacked).stderr == ""


def test_json_notices_hold_what_the_tsv_ones_do(attacked, model_folder, tmp_path):
    for name in ("notice.log", "notice.json"):
        zeekml("score", attacked, "--model", model_folder, "--notices", tmp_path / name, "--jobs", 1 + len(name) % 2)
    records = list(map(json.loads, (tmp_path / "notice.json").read_text().splitlines()))
    assert len(records) == 6
    for record, cells in zip(records, read_notices(tmp_path / "notice.log"), strict=True):
        assert list(record) == [name for name, cell in cells.items() if cell != "-"]
        assert (record["ts"], record["p"], record["msg"]) == (float(cells["ts"]), int(cells["p"]), cells["msg"])
