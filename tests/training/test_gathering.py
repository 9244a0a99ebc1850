import pytest

from tests.support import zeekml
from zeekml.models.device import prepare_device
from zeekml.simulator.conn_log import write_conn_log
from zeekml.store import load_model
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
