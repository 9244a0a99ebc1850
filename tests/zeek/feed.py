"""Steering feed.zeek."""

import time
from pathlib import Path

import pytest

from tests.processes import until

FEED = f"@load {Path(__file__).with_name('feed.zeek')}\n"
each_transport = pytest.mark.parametrize("transport", ["websocket", "broker"])


def counts(sensor, node="zeek"):
    until((sensor.folder / node / "counts").exists)
    values = map(int, (sensor.folder / node / "counts").read_text().split(", "))
    return dict(zip(["written", "seen", "queued", "acknowledged", "dropped"], values, strict=True))


def tell(sensor, what, node="zeek"):
    (sensor.folder / node / what).touch()


def drain(sensor):
    tell(sensor, "stop")
    time.sleep(0.5)
    until(lambda: (now := counts(sensor))["written"] == now["acknowledged"] + now["dropped"])
    return counts(sensor)
