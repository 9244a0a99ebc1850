import re

import numpy as np
import pytest

from tests.support import zeekml
from zeekml.simulator.conn_log import write_conn_log
from zeekml.simulator.office import MONDAY
from zeekml.simulator.traffic import connections
from zeekml.units import HOUR

pytestmark = pytest.mark.usefixtures("quick_training")


def test_a_network_full_of_short_lived_pollers_gets_a_higher_bar(office, model_folder, tmp_path):
    def day_with_pollers(day):
        random, start = np.random.default_rng(day), MONDAY + 24 * day * HOUR
        pollers = [
            connections(
                random, start + n * 1800 + 30 * np.arange(34), f"10.0.8.{n}", f"{100 + n}.{day}.0.1", 443, sent=300
            )
            for n in range(46)
        ]
        write_conn_log(tmp_path / "conn.log", office.hours(range(24 * day, 24 * day + 24)), pollers)
        return tmp_path / "conn.log"

    def notices(*arguments):
        return sum(map(int, re.findall(r"(\d+) (?:notices? in|more summarised)", zeekml("score", *arguments).stdout)))

    zeekml("train", day_with_pollers(0))
    assert notices(day_with_pollers(1), "--model", model_folder) >= 46
    assert notices(day_with_pollers(1)) <= 5


def test_one_hosts_many_incidents_do_not_raise_everyones_threshold(office, tmp_path):
    random = np.random.default_rng(0)
    implants = [
        connections(random, MONDAY + 10 * HOUR + 30 * np.arange(40), "10.0.1.10", f"{100 + n}.0.0.1", 443, sent=300)
        for n in range(12)
    ]
    write_conn_log(tmp_path / "conn.log", office.hours(range(24)), implants)
    assert "sets the threshold at 1. " in zeekml("train", tmp_path / "conn.log").stdout
