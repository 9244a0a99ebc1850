import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support import START, Summarised, row, rows


@pytest.fixture
def summarise():
    return Summarised()


@settings(max_examples=25)
@given(order=st.permutations(range(0, 350, 50)))
def test_counts_do_not_depend_on_the_order_of_rows(order):
    last = Summarised()([row(second) for second in (*order, 350)])[-1]
    assert (last["flows"], last["age"]) == (8, 350)
    assert last["flows_minute"] == pytest.approx(np.exp(-np.arange(0, 400, 50) / 60).sum(), rel=1e-5)


@pytest.mark.parametrize("wild", [{"ts": 4e9}, {"duration": 5e7}])
def test_one_wild_value_moves_neither_the_clock_nor_the_counts(wild, summarise):
    found = summarise([*rows(10), row(10, **wild), *rows(10, first=11)])
    assert max(each["clock"] for each in found) == START + 21.5
    assert found[-1]["flows_hour"] == pytest.approx(21, abs=0.1)


@pytest.mark.parametrize("jump", [10**6, -(10**6)])
def test_the_clock_and_the_counts_follow_a_real_jump(jump, summarise):
    last = summarise(rows(10) + [row(jump + 10 * step) for step in range(200)])[-1]
    assert (last["clock"], last["period"]) == (START + jump + 1991.5, 10)
    assert last["flows_minute"] == pytest.approx(6.5, abs=0.1)


def test_an_interim_report_is_summarised_like_its_flow_and_not_counted_twice():
    records = [each | {"zeekml_interim": "F"} for each in rows(6, conn_state="S0")]
    reported = [*records[:3], records[3] | {"zeekml_interim": "T"}, *records[3:]]
    plain, found = ([(each["flows"], each["calls"]) for each in Summarised()(log)] for log in (records, reported))
    assert found == [plain[index] for index in (0, 1, 2, 3, 3, 4, 5)]


@pytest.mark.parametrize("inbound", [True, False])
def test_millions_of_new_addresses_do_not_evict_a_slow_beacon(inbound, summarise):
    summarise([row(600 * call) for call in range(5)])
    ends = {"orig_h": "20.0.0.0", "resp_h": "10.0.0.5", "local_orig": "F", "local_resp": "T"} if inbound else {}
    crowd = summarise.flows([row(2500, resp_p=23, **ends)]).repeat(125_000)
    for _ in range(16):
        crowd["orig_h" if inbound else "resp_h"]["low"] += np.arange(len(crowd), dtype=np.uint64) * np.uint64(13)
        summarise.add(crowd)
    assert summarise([row(3000)])[0]["flows"] == 6


@settings(max_examples=20)
@given(gap=st.floats(0.01, 600), count=st.integers(1, 3000))
def test_a_relation_is_summarised_at_once_and_then_ever_more_rarely(gap, count):
    summarised = Summarised()
    flows = summarised.flows([row()]).repeat(count)
    flows["ts"] += gap * np.arange(count)
    due = summarised.add(flows).facts["row"]
    assert due[0] == 0
    assert len(due) <= 25 * np.log2(1 + count) + gap * count / 1500
    assert gap * np.diff(due, append=count - 1).max() <= 3600 + gap


def test_an_old_upload_is_not_laid_at_the_door_of_later_calls(summarise):
    found = summarise([row(orig_bytes=10**9, orig_pkts=10**6), *(row(600 * call) for call in range(1, 30))])
    assert (found[0]["sent"], found[-1]["sent"]) == (pytest.approx(1e9, rel=0.01), 0)
