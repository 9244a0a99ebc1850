"""One contract for every detector."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from zeekml.models.cnn_bilstm_ae import CnnBiLstmAe, CnnBiLstmConfig
from zeekml.models.device import prepare_device
from zeekml.models.sovae import SovaeConfig
from zeekml_training.fitting import fit_sequence, fit_sovae

DETECTORS = {
    "sovae": (fit_sovae, SovaeConfig(4, 2), (3000,)),
    "sovae with no X_II": (fit_sovae, SovaeConfig(6, 0), (3000,)),
    "cnn-bilstm-ae": (fit_sequence, CnnBiLstmConfig(6), (700, 8)),
}


@pytest.fixture(scope="module", params=DETECTORS)
def fitted(request):
    """The features follow one hidden value, but for the last, which is constant."""
    fit, config, shape = DETECTORS[request.param]
    random = np.random.default_rng(0)
    hidden = random.random(shape[0]).reshape(-1, *[1] * len(shape))
    x = (hidden * [1, 0.8, 0.6, 0.9, 0.5, 0] + random.random((*shape, 6)) * [0.02, 0.02, 0.02, 0.02, 0.02, 0]).astype(
        "f4"
    )
    return fit(x, config, 0, prepare_device("cpu"), lambda _: None), x


def test_what_was_learned_is_rebuilt_far_better_than_by_its_mean(fitted):
    detector, x = fitted
    assert np.abs(detector.errors(x).by_feature).mean() < np.abs(x - x.mean(0)).mean() / 4


@pytest.mark.parametrize("feature", [1, 5])
def test_the_error_falls_on_the_feature_that_moved_even_a_constant_one(fitted, feature):
    detector, x = fitted
    moved = x.copy()
    moved[..., feature] += 2
    errors, usual = detector.errors(moved), detector.errors(x)
    assert (errors.by_feature.argmax(-1) == feature).all()
    assert errors.by_row.sum(-1).min() > usual.by_row.sum(-1).max()


@settings(max_examples=15)
@given(start=st.integers(0, 600), count=st.integers(0, 1200))
def test_errors_do_not_depend_on_the_other_rows(fitted, start, count):
    detector, x = fitted
    for whole, part in zip(detector.errors(x), detector.errors(x[start : start + count]), strict=True):
        assert np.array_equal(whole[start : start + count], part)


def test_at_the_papers_width_the_sequence_model_is_about_the_papers_size():
    parameters = sum(weights.numel() for weights in CnnBiLstmAe(CnnBiLstmConfig(40, width=128)).parameters())
    assert parameters == pytest.approx(2_786_410, rel=0.1)
