import numpy as np
import pytest

from tests.support import START
from zeekml.errors import ZeekmlError
from zeekml.logs.flows import FLOW
from zeekml.logs.locality import Locality
from zeekml.logs.survey import survey_log
from zeekml_training.parts import Parts


def flows_at(minutes):
    flows = np.zeros(len(minutes), FLOW)
    flows["ts"] = START // 60 * 60 + 60 * np.array(minutes)
    return flows


def sizes(log, surveyed):
    return [(part, len(batch)) for batch, part in Parts(log, survey_log([surveyed], Locality())).read(lambda _: None)]


def test_parts_are_equal_in_time_whatever_the_flows_and_the_gaps():
    flows = flows_at([0] * 500 + [*range(60), *range(10_000, 10_060)])
    expected = [(0, 510), *((part, 10) for part in range(1, 12))]
    # The clock waits for a second flow before it believes the gap.
    expected[5:7] = [(5, 11), (6, 9)]
    assert sizes(np.array_split(flows, 7), flows) == expected


def test_a_log_that_grew_is_cut_at_its_first_length_and_one_that_shrank_is_an_error():
    flows = flows_at(range(50))
    assert sum(size for _, size in sizes(np.array_split(flows, 7), flows[:42])) == 42
    with pytest.raises(ZeekmlError, match="got shorter"):
        sizes([flows[:41]], flows[:42])
