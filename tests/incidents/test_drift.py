import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support import read, zeekml
from zeekml.engine import Engine
from zeekml.simulator.conn_log import write_conn_log
from zeekml.simulator.office import MONDAY
from zeekml.simulator.traffic import connections
from zeekml.units import HOUR


@pytest.fixture(scope="module")
def drifted(office, tmp_path_factory):
    """Sixty new hosts each poll a new service for a while. Meanwhile a known and a new host start beacons."""
    random, start, path = np.random.default_rng(0), MONDAY + 32 * HOUR, tmp_path_factory.mktemp("drift") / "conn.log"
    extra = [
        connections(random, start + 200 * n + 30 * np.arange(12), f"10.0.8.{n}", f"{100 + n}.1.0.1", 8443, sent=300)
        for n in range(60)
    ]
    for ends in (("10.0.1.12", "203.0.113.9"), ("10.0.9.9", "198.18.9.9")):
        extra.append(connections(random, start + 2 * HOUR + 50 * np.arange(200), *ends, 443, sent=600))
    write_conn_log(path, office.hours(range(32, 38)), extra)
    return path


def test_drift_is_one_notice_that_says_what_changed_and_hides_no_strong_incident(drifted, model_folder):
    notices = json.loads(zeekml("score", drifted, "--model", model_folder, "--json").stdout)
    assert [notice["type"] for notice in notices] == ["Beacon"] * 7 + ["Drift", "Beacon", "Beacon"]
    *_, drift, known, strong = notices
    assert (known["dst"], known["ts"] < strong["ts"]) == ("203.0.113.9", True)
    assert "Beacon on 8443/tcp (8); training never saw 8 of them" in drift["msg"]
    assert (strong["dst"], strong["evidence"]["score"] >= 1.5) == ("198.18.9.9", True)
    assert "10.0.8.59 called" in zeekml("explain", drift["incident"]).stdout


@settings(max_examples=8)
@given(cuts=st.lists(st.integers(0, 8000), max_size=20))
def test_drift_does_not_depend_on_where_batches_are_cut(cuts, drifted, model):
    flows, engine = read(drifted), Engine(model)
    notices = [notice for batch in np.split(flows, sorted(cuts)) for notice in engine.process(batch).notices]
    assert notices == Engine(model).process(flows).notices
