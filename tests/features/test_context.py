import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support import START, read, row, rows, tsv, write
from zeekml.features.context import new_context
from zeekml.features.extract import measure
from zeekml.features.knowledge import no_knowledge
from zeekml.logs.locality import Locality


@pytest.fixture
def flows_of(tmp_path):
    return lambda records: read(write(tmp_path / "conn.log", tsv(records)))


def measured(flows, context=None):
    return measure(flows, Locality(), no_knowledge(), context or new_context(0))


@settings(max_examples=25)
@given(order=st.permutations(range(0, 350, 50)))
def test_counts_and_rhythm_do_not_depend_on_the_order_of_rows(order, flows_of):
    last = measured(flows_of([row(second) for second in (*order, 350)])).measures[-1]
    assert (last["period"], last["gap_regularity"], last["channel_age"]) == (50, 1, 350)
    assert last["channel_flows_minute"] == pytest.approx(np.exp(-np.arange(0, 400, 50) / 60).sum(), rel=1e-5)


@pytest.mark.parametrize("wild", [{"ts": 4e9}, {"duration": 5e7}])
def test_one_wild_value_moves_neither_the_clock_nor_the_counts(wild, flows_of):
    batch = measured(flows_of([*rows(10), row(10, **wild), *rows(10, first=11)]))
    assert batch.keys["clock"].max() == START + 21.5
    assert batch.measures["channel_flows_hour"][-1] == pytest.approx(21, abs=0.1)


@pytest.mark.parametrize("jump", [10**6, -(10**6)])
def test_the_clock_and_the_counts_follow_a_real_jump(jump, flows_of):
    batch = measured(flows_of(rows(10) + [row(jump + 10 * step) for step in range(200)]))
    assert batch.keys["clock"][-1] == START + jump + 1991.5
    assert batch.measures["period"][-1] == 10
    assert batch.measures["channel_flows_minute"][-1] == pytest.approx(6.5, abs=0.1)


def test_an_interim_report_is_measured_like_its_flow_and_not_counted_twice(flows_of):
    flows = flows_of(rows(6, conn_state="S0"))
    reported = flows[[0, 1, 2, 3, 3, 4, 5]]
    reported["interim"][3] = True
    assert measured(reported).measures.tolist() == measured(flows).measures[[0, 1, 2, 3, 3, 4, 5]].tolist()


@pytest.mark.parametrize("inbound", [True, False])
def test_millions_of_new_addresses_do_not_evict_a_slow_beacon(inbound, flows_of):
    context = new_context(0)
    measured(flows_of([row(600 * call) for call in range(5)]), context)
    ends = {"orig_h": "20.0.0.0", "resp_h": "10.0.0.5", "local_orig": "F", "local_resp": "T"} if inbound else {}
    crowd = flows_of([row(2500, resp_p=23, **ends)]).repeat(250_000)
    for _ in range(8):
        crowd["orig_h" if inbound else "resp_h"]["low"] += np.arange(len(crowd), dtype=np.uint64) * np.uint64(13)
        measured(crowd, context)
    assert measured(flows_of([row(3000)]), context).measures["channel_flows"][0] == 6
