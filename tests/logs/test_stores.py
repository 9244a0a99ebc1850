"""Logs in stores that fsspec knows."""

import gzip
import shutil
import subprocess
from contextlib import suppress

import fsspec
import pytest

from tests.processes import free_port, until
from tests.support import as_tar, as_zip, inspect, read, refusal, rows, tsv, write
from zeekml import api

DNS = "#fields\tts\tuid\tid.orig_h\tid.resp_h\n1\tC\t10.0.0.5\t10.0.0.1\n"
FILES = {
    "2025-06-15/conn.00.log.gz": gzip.compress(tsv(rows(3000)).encode()),
    "2025-06-15/dns.00.log": DNS.encode(),
    "2025-06-16/conn.00.log": tsv(rows(3000, 3000)).encode(),
    "2025-06-16/conn.01.tar": as_tar({"conn.log": tsv(rows(10, 6000))}),
    "2025-06-16/conn.02.zip": as_zip({"conn.log": tsv(rows(10, 7000))}),
    "2025-06-16/weird.log": b"nothing",
}


@pytest.fixture
def memory():
    yield "memory://zeek"
    fsspec.filesystem("memory").store.clear()


@pytest.fixture
def s3(tmp_path, monkeypatch):
    if not shutil.which("weed"):
        pytest.skip("SeaweedFS (weed), which serves S3, is not on PATH")
    pytest.importorskip("s3fs")
    ports = {
        f"{part}.port{kind}": free_port() for part in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")
    }
    for name, value in {
        "ENDPOINT_URL": f"http://127.0.0.1:{ports['s3.port']}",
        "ACCESS_KEY_ID": "test",
        "SECRET_ACCESS_KEY": "test",
        "EC2_METADATA_DISABLED": "true",
    }.items():
        monkeypatch.setenv(f"AWS_{name}", value)
    ports["s3.port.iceberg"] = 0
    options = [f"-{name}={port}" for name, port in ports.items()]
    with subprocess.Popen(
        ["weed", "server", "-s3", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", f"-dir={tmp_path}", *options]
    ) as server:

        def has_bucket():
            with suppress(Exception):
                fsspec.filesystem("s3").mkdir("zeek")
            with suppress(Exception):
                return fsspec.filesystem("s3").pipe("zeek/ready", b"yes") or True
            return False

        try:
            until(has_bucket, 120)
            yield "s3://zeek"
        finally:
            server.kill()


@pytest.mark.parametrize("kind", ["memory", "s3"])
def test_an_archive_in_a_store_reads_as_a_folder_does(kind, request, tmp_path):
    store = request.getfixturevalue(kind)
    for name, content in FILES.items():
        write(tmp_path / "zeek" / name, content)
        with fsspec.open(f"{store}/logs/{name}", "wb") as file:
            file.write(content)
    expected = read(tmp_path / "zeek")
    assert len(expected) == 6020
    assert read(f"{store}/logs").tobytes() == expected.tobytes()
    assert inspect(f"{store}/logs/*/conn.00.*")["flows"] == 6000
    assert inspect(f"{store}/logs/", "--since", expected["ts"][-10])["flows"] == 10
    with pytest.warns(UserWarning, match=f"{store}/logs/2025-06-15/dns.00.log: it lacks the columns"):
        assert len(api.read_logs(f"{store}/logs/2025-06-15/conn.00.log.gz")) == 3000
    assert "no such file or folder" in refusal("inspect", f"{store}/nothing")


def test_an_unknown_store_is_named():
    assert "nonsense://logs" in refusal("inspect", "nonsense://logs")
