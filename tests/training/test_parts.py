import numpy as np
import pytest

from zeekml.errors import ZeekmlError
from zeekml.logs.flows import FLOW
from zeekml_training.parts import in_parts


def test_a_log_that_grew_is_cut_at_its_first_length_and_one_that_shrank_is_an_error():
    flows = np.zeros(50, FLOW)
    flows["ts"] = np.arange(50)
    parts = list(in_parts(np.array_split(flows, 7), 42, lambda _: None))
    assert [(part, len(batch)) for batch, part in parts] == list(enumerate([3, 4] * 6))
    assert np.concatenate([batch["ts"] for batch, _ in parts]).tolist() == list(range(42))
    with pytest.raises(ZeekmlError, match="got shorter"):
        list(in_parts([flows], 51, lambda _: None))
