import numpy as np

from tests.support import START
from zeekml.logs.flows import FLOW
from zeekml.logs.locality import Locality
from zeekml.logs.survey import survey_log
from zeekml_training.parts import Parts


def flows_at(minutes):
    flows = np.zeros(len(minutes), FLOW)
    flows["ts"] = START // 60 * 60 + 60 * np.array(minutes)
    return flows


def test_parts_are_equal_in_time_whatever_the_flows_and_the_gaps():
    flows = flows_at([0] * 500 + [*range(60), *range(10_000, 10_060)])
    expected = [(0, 510), *((part, 10) for part in range(1, 12))]
    # The clock waits for a second flow before it believes the gap.
    expected[5:7] = [(5, 11), (6, 9)]
    assert [(part, len(batch)) for batch, part in Parts(survey_log([flows], Locality())).cut([flows])] == expected
