import re

import numpy as np

from tests.support import zeekml
from zeekml.simulator.conn_log import write_conn_log
from zeekml.simulator.office import MONDAY
from zeekml.simulator.traffic import connections
from zeekml.units import HOUR


def test_a_network_full_of_short_lived_pollers_gets_a_higher_bar(office, model_folder, tmp_path):
    def day_with_pollers(day):
        random, start = np.random.default_rng(day), MONDAY + 24 * day * HOUR
        pollers = [
            connections(
                random, start + n * 1800 + 30 * np.arange(34), "10.0.1.10", f"{100 + n}.{day}.0.1", 443, sent=300
            )
            for n in range(46)
        ]
        write_conn_log(tmp_path / "conn.log", office.hours(range(24 * day, 24 * day + 24)), pollers)
        return tmp_path / "conn.log"

    def notices(*arguments):
        return int(re.search(r"(\d+) notices? in", zeekml("score", *arguments).stdout)[1])

    zeekml("train", day_with_pollers(0))
    assert notices(day_with_pollers(1), "--model", model_folder) == 46
    assert notices(day_with_pollers(1)) <= 5
