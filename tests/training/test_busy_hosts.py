from dataclasses import replace

import numpy as np
import pytest

from tests.support import read, zeekml
from zeekml.engine import Engine
from zeekml.models.device import prepare_device
from zeekml.scoring.busy_hosts import BusyHosts
from zeekml.simulator.campus import PROXY
from zeekml.simulator.conn_log import write_conn_log
from zeekml.simulator.office import MONDAY
from zeekml.simulator.traffic import connections
from zeekml.store import load_model
from zeekml.units import DAY, HOUR


@pytest.mark.usefixtures("quick_training")
def test_a_proxy_is_given_room_by_its_own_history_and_a_workstation_is_not(office, tmp_path):
    random = np.random.default_rng(0)

    def refreshing(day, hour, host=PROXY):
        starts = MONDAY + day * DAY + hour * HOUR + 30 * np.arange(70)
        return connections(random, starts, host, f"{100 + hour}.{day}.{len(host)}.1", 443, sent=700, received=900)

    for day, extra in ((0, []), (1, [refreshing(1, 23, "10.0.1.12")])):
        own = [refreshing(day, hour) for hour in range(23)]
        write_conn_log(tmp_path / f"conn.{day}.log", office.hours(range(24 * day, 24 * day + 24)), own + extra)
    zeekml("train", tmp_path / "conn.0.log", "--model", tmp_path / "model")
    model, flows = load_model(tmp_path / "model", prepare_device("cpu")), read(tmp_path / "conn.1.log")
    assert [notice.src for notice in Engine(model).process(flows).notices] == ["10.0.1.12"]
    assert PROXY in {notice.src for notice in Engine(replace(model, busy_hosts=BusyHosts())).process(flows).notices}
