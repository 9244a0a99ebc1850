from collections import defaultdict

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from zeekml.features.extract import Measured
from zeekml.features.windows import WINDOW, Windows


@settings(max_examples=50)
@given(st.lists(st.lists(st.integers(1, 3), min_size=1, max_size=30), max_size=8))
def test_windows_are_each_hosts_flows_in_order_across_batches(batches):
    windows, waiting, number = Windows(seed=0), defaultdict(list), 0
    for hosts in batches:
        batch, expected = Measured.blank(len(hosts)), []
        batch.keys["host"], batch.measures["duration"] = hosts, np.arange(len(hosts)) + number
        for host in hosts:
            waiting[host].append(number)
            number += 1
            if len(waiting[host]) == WINDOW:
                expected += waiting.pop(host)
        full = windows.add(batch)
        assert full.columns(("duration",)).ravel().tolist() == expected
        assert full.take(full.rows).measures["duration"].tolist() == expected
