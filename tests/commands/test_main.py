import os
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
import torch

from tests.support import read_notices, refusal, rows, tsv, write, zeekml
from zeekml.commands.run import shard_metrics_port

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize("arguments", [["--help"], ["train", "--help"], ["inspect", "-"]])
def test_light_commands_do_not_import_torch(arguments):
    command = [sys.executable, "-X", "importtime", "-m", "zeekml", *arguments]
    done = subprocess.run(command, input=tsv(rows(3)), capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "click" in imported
    assert "torch" not in imported


def test_a_command_runs_where_neither_the_install_nor_the_home_can_hold_a_cache(tmp_path):
    variables = {
        "XDG_CACHE_HOME": "/dev/null/cache",
        "NUMBA_CACHE_DIR": "",
        # Root may write anywhere, so numba is told not to use the install.
        "NUMBA_CACHE_LOCATOR_CLASSES": "UserProvidedCacheLocator,UserWideCacheLocator",
        "NUMBA_OPT": "0",
        "TMPDIR": str(tmp_path),
    }
    (strangers := tmp_path / f"zeekml-cache-{os.geteuid()}").mkdir()
    strangers.chmod(0o777)
    command = [sys.executable, "-m", "zeekml", "inspect", "--json", "-"]
    assert '"flows": 3' in subprocess.check_output(command, input=tsv(rows(3)), env=os.environ | variables, text=True)
    assert list(tmp_path.rglob("*")) == [strangers]


def failing(*_):
    raise torch.AcceleratorError("CUDA error: no kernel image is available\nSearch for it in the manual")


@pytest.mark.parametrize(
    ("memory", "cause"),
    [
        (lambda: (5 << 20, 8 << 30), "only 5 MB of its memory is free"),
        (lambda: (8 << 30, 8 << 30), "CUDA error: no kernel image is available"),
        (failing, "CUDA error: no kernel image is available"),
    ],
    ids=["full", "too old", "failing"],
)
def test_an_unusable_gpu_leads_to_the_cpu_with_one_line(memory, cause, model_folder, tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "mem_get_info", memory)
    monkeypatch.setattr(torch.nn.Module, "cuda", failing)
    arguments = "score", write(tmp_path / "conn.log", tsv(rows(3))), "--model", model_folder
    assert "0 notices" in zeekml(*arguments).stdout
    assert caplog.messages == [f"Using the CPU, because the GPU cannot be used: {cause}"]
    assert f"the GPU cannot be used ({cause})" in refusal(*arguments, "--device", "cuda")


def test_a_gpu_that_fails_in_use_is_a_clear_error(model_folder, tmp_path, monkeypatch):
    monkeypatch.setattr(torch.nn.Linear, "forward", failing)
    log = write(tmp_path / "conn.log", tsv(rows(3)))
    assert "the GPU failed while in use" in refusal("score", log, "--model", model_folder)


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
def test_parquet_on_a_full_disk_is_a_clear_error(model_folder, tmp_path):
    (tmp_path / "scores.parquet").symlink_to("/dev/full")
    log = write(tmp_path / "conn.log", tsv(rows(3)))
    assert "No space left" in refusal("score", log, "--model", model_folder, "--scores", tmp_path / "scores.parquet")


def test_no_shard_takes_a_port_of_zeeks_for_its_metrics():
    ports = [shard_metrics_port(27752, shard) for shard in range(1, 65)]
    assert ports == [*range(27752, 27759), *range(27749, 27692, -1)]
    assert shard_metrics_port(30000, 64) == 30063


def test_wrong_usage_exits_with_2():
    assert "LOG" in zeekml("score", status=2).stderr
    assert "'soon' is not a time" in zeekml("inspect", "x", "--since", "soon", status=2).stderr


def test_every_folder_of_source_is_packaged():
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]
    folders = {path.parent.relative_to(ROOT) for top in ("zeekml", "training") for path in (ROOT / top).rglob("*.py")}
    renamed = {"zeekml_training": "training", "zeekml_scripts": "zeek_scripts"}
    assert {Path(renamed.get(top, top), *rest) for top, *rest in (name.split(".") for name in listed)} == {
        *folders,
        Path("zeek_scripts"),
    }


def test_demo_says_it_is_simulated_and_shows_each_attack(tmp_path):
    output = zeekml("demo", "--keep", tmp_path / "demo").stdout
    notices = read_notices(tmp_path / "demo" / "notice.log")
    assert "simulated" in output
    twice = ["Beacon", "Flood", "Lateral_Movement", "Unusual_Transfer"]
    assert sorted(notice["note"][8:] for notice in notices) == sorted(
        ["Beacon", "Long_Connection", "Scan", "Story", *2 * twice]
    )
    assert all(notice["msg"] in output for notice in notices)


def test_demo_does_not_overwrite_files(tmp_path):
    write(tmp_path / "notice.log", "mine")
    assert "not empty" in refusal("demo", "--keep", tmp_path)
