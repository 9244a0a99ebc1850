import numpy as np
import pytest

from tests.support import zeekml
from zeekml.models.device import prepare_device
from zeekml.simulator.conn_log import write_conn_log
from zeekml.simulator.office import MONDAY
from zeekml.simulator.traffic import connections
from zeekml.store import load_model
from zeekml.units import HOUR
from zeekml_training import gathering


@pytest.mark.usefixtures("quick_training")
def test_a_baseline_past_its_limits_keeps_the_routine_and_still_catches_attacks(
    monday, attacked, office, tmp_path, monkeypatch
):
    monkeypatch.setattr(gathering, "MAX_ROWS", 2000)
    monkeypatch.setattr(gathering, "MAX_KEYS", 900)
    zeekml("train", monday, "--model", tmp_path / "model")
    assert len(load_model(tmp_path / "model", prepare_device("cpu")).baseline.keys) == 900
    write_conn_log(tmp_path / "conn.log", office.hours(range(24, 48)))
    assert zeekml("score", tmp_path / "conn.log", "--model", tmp_path / "model").stdout.startswith("0 notices")
    assert "6 notices" in zeekml("score", attacked, "--model", tmp_path / "model").stdout


def test_pollers_that_a_few_hours_of_training_saw_are_quiet_for_days(office, tmp_path):
    def log(name, hours):
        starts = MONDAY + HOUR * np.array(hours)
        polls = connections(np.random.default_rng(0), starts, "10.0.1.10", "198.18.0.1", 443, sent=700, received=900)
        write_conn_log(tmp_path / name, office.hours(hours), [polls])
        return tmp_path / name

    zeekml("train", log("morning.log", range(8, 13)))
    assert zeekml("score", log("later.log", range(24, 96))).stdout.startswith("0 notices")
