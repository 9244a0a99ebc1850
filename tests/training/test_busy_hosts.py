from dataclasses import replace

import pytest

from tests.support import read, zeekml
from zeekml.models.device import prepare_device
from zeekml.scoring.busy_hosts import BusyHosts
from zeekml.engine import Engine
from zeekml.simulator.attacks import lay_attacks
from zeekml.simulator.campus import GATEWAY, PROXY, Campus
from zeekml.simulator.conn_log import write_conn_log
from zeekml.store import load_model


@pytest.mark.usefixtures("quick_training")
def test_a_proxy_is_judged_by_its_own_history_and_a_workstation_is_not(tmp_path):
    campus = Campus(hosts=200, seed=1)
    beacon = lay_attacks(campus, hour=33)[1].flows
    write_conn_log(tmp_path / "monday.log", campus.hours(range(24)))
    write_conn_log(tmp_path / "tuesday.log", campus.hours(range(30, 42)), [beacon])
    zeekml("train", tmp_path / "monday.log", "--model", tmp_path / "model")
    model, flows = load_model(tmp_path / "model", prepare_device("cpu")), read(tmp_path / "tuesday.log")
    assert [notice.src for notice in Engine(model).process(flows).notices] == [beacon["id.orig_h"][0]]
    alike = replace(model, busy_hosts=BusyHosts())
    assert {PROXY, GATEWAY} <= {notice.src for notice in Engine(alike).process(flows).notices}
