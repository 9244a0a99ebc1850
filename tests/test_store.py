import errno
import json
import os
import shutil

import pytest

from tests.support import refusal, rows, tsv, write, zeekml
from zeekml.store import save_model
from zeekml.versions import use_version


@pytest.fixture
def folder(model_folder, tmp_path):
    return shutil.copytree(model_folder, tmp_path / "model")


@pytest.fixture
def log(tmp_path):
    return write(tmp_path / "conn.log", tsv(rows(3)))


def with_fields(**fields):
    return lambda data: json.dumps(json.loads(data) | fields).encode()


@pytest.mark.parametrize(
    ("file", "spoil", "cause"),
    [
        ("versions/1/tensors.safetensors", lambda data: data[:-100], "do not match their checksum"),
        ("versions/1/tensors.safetensors", lambda data: data[:-1] + bytes([data[-1] ^ 1]), "checksum"),
        ("versions/1/model.json", lambda data: data[:200], "not valid JSON"),
        ("versions/1/model.json", with_fields(threshold=9), "checksum"),
        ("versions/1/model.json", with_fields(format_version=4), "from a newer zeekml"),
        ("versions/1/model.json", with_fields(format_version=1), "no release reads"),
        ("versions/1/model.json", lambda _: b'{"layers": []}', "another program's"),
        ("current", lambda _: b"../..", "does not hold a version number"),
        ("current", lambda _: b"7", "model.json is missing"),
    ],
)
def test_a_damaged_foreign_or_newer_model_is_a_clear_error(file, spoil, cause, folder, log):
    write(folder / file, spoil((folder / file).read_bytes()))
    assert cause in refusal("score", log, "--model", folder)


def test_a_folder_of_other_things_is_not_a_model(log):
    assert "does not hold a zeekml model" in refusal("score", log, "--model", log.parent)


def test_a_full_disk_leaves_the_model_as_it_was(model, folder, log, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    before = sorted(folder.rglob("*"))
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match="No space"):
        save_model(model, folder)
    assert sorted(folder.rglob("*")) == before
    assert "in 3 flows" in zeekml("score", log, "--model", folder).stdout


def test_an_earlier_version_can_be_used_when_the_newest_is_damaged(model, folder, log):
    use_version(folder, save_model(model, folder))
    (folder / "versions" / "2" / "tensors.safetensors").unlink()
    assert "tensors.safetensors is missing" in refusal("score", log, "--model", folder)
    assert "in 3 flows" in zeekml("score", log, "--model", folder / "versions" / "1").stdout
