import json
import os
import re
import shutil
import subprocess
import sys

import pytest
import torch

from tests.support import read, read_notices, refusal, row, rows, tsv, write, zeekml
from zeekml.scoring import hosts, relations
from zeekml.simulator.attacks import lay_attacks
from zeekml.simulator.conn_log import write_conn_log
from zeekml.simulator.office import MONDAY, Office


def version_files(folder, version):
    return {path.name: path.read_bytes() for path in (folder / "versions" / str(version)).iterdir()}


def test_summary_names_every_dropped_feature_and_predicts_a_range(training, model):
    sovae, sequence = re.findall(r"redundant:(.*?)\n\S", training.stdout, re.DOTALL)
    for text, features, name in ((sovae, relations.FEATURES, "sovae"), (sequence, hosts.FEATURES, "cnn_bilstm_ae")):
        assert set(re.findall(r"\w+", text)) == (
            set(features) - {*relations.NEED_NAMES, *model.learned[name].features} or {"none"}
        )
    assert re.search(r"Expect 0 to [1-9] notices a day\.\n", training.stdout)


@pytest.mark.usefixtures("quick_training")
def test_a_short_log_is_enough_with_no_options_and_is_marked_as_extrapolated(office, attacked, tmp_path):
    write_conn_log(tmp_path / "conn.json", office.hours(range(9, 12)), as_json=True)
    assert "extrapolated from 3 h" in zeekml("train", tmp_path / "conn.json").stdout
    assert "Beacon" in zeekml("score", attacked).stdout


def test_same_seed_gives_same_model_from_json_in_a_pipe_and_earlier_versions_stay(
    office, monday, model_folder, tmp_path
):
    folder = shutil.copytree(model_folder, tmp_path / "model")
    command = [sys.executable, "-m", "zeekml", "train", "-", "--model", folder, "--device", "cpu"]
    write_conn_log(log := tmp_path / "monday.json", office.hours(range(24)), as_json=True)
    subprocess.run(command, input=log.read_bytes(), check=True, capture_output=True)
    zeekml("train", monday, "--model", folder, "--seed", 1)
    assert version_files(folder, 1) == version_files(folder, 2) == version_files(model_folder, 1)
    assert version_files(folder, 3)["tensors.safetensors"] != version_files(folder, 1)["tensors.safetensors"]
    assert (folder / "current").read_text() == "3\n"


def test_too_little_traffic_says_how_much_is_needed(tmp_path):
    message = refusal("train", write(tmp_path / "conn.log", tsv(rows(30))), "--model", tmp_path / "model")
    assert "found 30 flows, and at least 1,000 are needed" in message
    assert not (tmp_path / "model").exists()


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.usefixtures("quick_training")
def test_one_unvarying_relation_can_be_learned(tmp_path, seed):
    log = write(tmp_path / "conn.log", tsv(rows(1200)))
    zeekml("train", log, "--seed", seed)
    assert zeekml("score", log).stdout == "0 notices in 1,200 flows.\n"


@pytest.mark.usefixtures("quick_training")
def test_hosts_that_each_make_one_call_can_be_learned(tmp_path):
    loners = [row(index, orig_h=f"10.1.{index // 200}.{index % 200}") for index in range(1100)]
    zeekml("train", log := write(tmp_path / "conn.log", tsv(loners)))
    assert zeekml("score", log).stdout.startswith("0 notices")


def test_someone_elses_folder_is_left_alone(monday, tmp_path):
    write(tmp_path / "thesis.txt", "words")
    assert "not a zeekml model folder" in refusal("train", monday, "--model", tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["thesis.txt"]


@pytest.mark.usefixtures("quick_training")
def test_attacks_in_training_are_shown_and_do_not_hide_later_ones(office, attacked, tmp_path):
    dirt = [
        attack.flows.with_columns(
            attack.flows["id.resp_h"].str.replace(r"^10\.0\.9\.", "10.0.8.").str.replace("203.0", "198.18")
        )
        for attack in lay_attacks(Office(400, seed=9), hour=13)
        if attack.name in ("scan", "beacon")
    ]
    write_conn_log(tmp_path / "dirty.log", office.hours(range(24)), dirt)
    output = zeekml("train", tmp_path / "dirty.log").stdout
    assert "Left out 2 suspicious incidents" in output
    assert "probed 200 addresses" in output
    zeekml("score", attacked, "--notices", tmp_path / "notice.log")
    assert len(read_notices(tmp_path / "notice.log")) == 6


@pytest.mark.usefixtures("quick_training")
def test_an_attack_in_training_is_caught_when_it_comes_again(office, attacks, attacked, tmp_path):
    dirt = [attack.flows.with_columns(attack.flows["ts"] - 86400) for attack in attacks.values()]
    write_conn_log(tmp_path / "dirty.log", office.hours(range(24)), [dirt[0], dirt[3]])
    zeekml("train", tmp_path / "dirty.log")
    assert "6 notices" in zeekml("score", attacked).stdout


@pytest.mark.usefixtures("quick_training")
def test_exclude_takes_hosts_and_periods(monday, tmp_path):
    flows = read(monday)
    ends = flows["ts"] + flows["duration"]
    early = ((ends >= MONDAY) & (flows["ts"] < MONDAY + 7200)).sum()
    result = zeekml("train", monday, "--exclude", "2026-01-05..2026-01-05T02:00,10.0.1.10", "--exclude", "10.9.0.0/16")
    assert f"2026-01-05..2026-01-05T02:00: {early:,} flows left out" in result.stderr
    assert "10.9.0.0/16: 0 flows" in result.stderr
    own = sum("\t10.0.1.10\t" in line and float(line.split("\t")[0]) >= MONDAY + 7200 for line in monday.open())
    assert f"Flows:     {len(flows) - early - own:,} in" in result.stdout
    assert "is not a host" in zeekml("train", monday, "--exclude", "monday", status=2).stderr


@pytest.mark.usefixtures("quick_training")
def test_model_remembers_the_networks_that_were_worked_out(monday, attacked, tmp_path):
    def unconfigured(log):
        return write(tmp_path / log.name, log.read_text().replace("\t10.0.", "\t131.7.").replace("\tT", "\tF"))

    output = zeekml("train", unconfigured(monday), "--model", tmp_path / "model").stdout
    manifest = json.loads((tmp_path / "model" / "versions" / "1" / "model.json").read_text())
    assert "131.7.0.0/23" in output
    assert "131.7.0.0/23" in manifest["locality"]["networks"]
    assert "2,000 outside hosts" in zeekml("score", unconfigured(attacked), "--model", tmp_path / "model").stdout


@pytest.mark.skipif(torch.cuda.is_available(), reason="this machine has a GPU")
def test_cuda_without_a_gpu_is_a_clear_error(monday):
    assert "no GPU" in refusal("train", monday, "--device", "cuda")


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_a_model_trained_on_a_gpu_finds_the_same_incidents_on_either_device(monday, attacked, tmp_path):
    zeekml("train", monday, "--device", "cuda")
    found = []
    for device in ("cuda", "cpu"):
        zeekml("score", attacked, "--device", device, "--notices", tmp_path / "notice.log")
        found.append([notice["note"] for notice in read_notices(tmp_path / "notice.log")])
    assert found[0] == found[1]
    assert len(found[0]) == 6


def test_sigterm_removes_the_copy_of_a_pipe(tmp_path):
    command = [sys.executable, "-m", "zeekml", "train", "-"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, env=os.environ | {"TMPDIR": str(tmp_path)}) as process:
        process.stdin.write(bytes(10**6))  # returns once the copying has begun
        assert list(tmp_path.iterdir())
        process.terminate()
    assert (process.returncode, list(tmp_path.iterdir())) == (143, [])


@pytest.mark.usefixtures("quick_training")
def test_an_attack_that_runs_for_hours_in_training_does_not_vouch_for_itself(office, attacks, attacked, tmp_path):
    beacon = attacks["beacon"].flows.head(120)
    write_conn_log(tmp_path / "dirty.log", office.hours(range(24)), [beacon.with_columns(beacon["ts"] - 22 * 3600)])
    assert "Left out 1 suspicious incident" in zeekml("train", tmp_path / "dirty.log").stdout
    assert "203.0.113.9" in zeekml("score", attacked).stdout


@pytest.mark.usefixtures("quick_training")
def test_detectors_chooses_the_ensemble(monday, attacked, tmp_path):
    zeekml("train", monday, "--detectors", "lstm-ae,denoising_lstm_ae")
    notice = json.loads(zeekml("score", attacked, "--json", "--scores", tmp_path / "scores.csv").stdout)[0]
    assert (notice["type"], list(notice["evidence"]["detectors"])) == (
        "Scan",
        ["Counters", "LSTM-AE", "Denoising LSTM-AE"],
    )
    assert "'svm' is not a detector" in zeekml("train", monday, "--detectors", "svm", status=2).stderr
