import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from tests.support import read_notices, refusal, rows, tsv, write, zeekml

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize("arguments", [["--help"], ["train", "--help"], ["inspect", "-"]])
def test_light_commands_do_not_import_torch(arguments):
    command = [sys.executable, "-X", "importtime", "-m", "zeekml", *arguments]
    done = subprocess.run(command, input=tsv(rows(3)), capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "click" in imported
    assert "torch" not in imported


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
    assert sorted(notice["note"][8:] for notice in notices) == sorted(["Beacon", "Long_Connection", "Scan", *2 * twice])
    assert all(notice["msg"] in output for notice in notices)


def test_demo_does_not_overwrite_files(tmp_path):
    write(tmp_path / "notice.log", "mine")
    assert "not empty" in refusal("demo", "--keep", tmp_path)
