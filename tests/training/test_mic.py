import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support import SHARED, needs_shared
from zeekml_training.mic import mic_matrix


@needs_shared
@pytest.mark.parametrize("rows", [200, 2000])
def test_mic_matches_minepys_values(rows):
    table = pl.read_csv(SHARED / "data" / "mic" / "columns.csv.gz", infer_schema_length=None)
    expected = pl.read_csv(SHARED / "data" / "mic" / "expected.csv")
    matrix = mic_matrix(table.to_numpy()[:rows])
    found = [matrix[table.columns.index(a), table.columns.index(b)] for a, b in expected.select("a", "b").iter_rows()]
    assert found == pytest.approx(expected[f"mic_{rows}"].to_list(), abs=1e-6)


def test_a_function_scores_one_noise_little_and_a_constant_nothing():
    x, noise = np.random.default_rng(0).random((2, 1000))
    function, independent, constant = mic_matrix(np.stack([x, np.sin(12 * x), noise, 0 * x], 1))[0, 1:]
    assert (function, constant) == (pytest.approx(1), 0)
    assert 0 < independent < 0.2


@settings(max_examples=60)
@given(st.lists(st.tuples(st.integers(0, 9), st.integers(0, 99)), min_size=1, max_size=150), st.randoms())
def test_mic_is_a_share_and_depends_on_ranks_alone(points, random):
    value = mic_matrix(np.array(points, float))[0, 1]
    random.shuffle(points)
    assert 0 <= value <= 1 + 1e-9
    assert mic_matrix(np.sqrt(points)[:, ::-1])[0, 1] == pytest.approx(value)
