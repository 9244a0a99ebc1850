"""One contract for every detector."""

from unittest.mock import patch

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from zeekml.models.bilstm import BiLstm
from zeekml.models.build import build_detector
from zeekml.models.device import prepare_device
from zeekml_training.fitting import fit_detector
from zeekml_training.presets import PAPER, Recipe, Schedule

DETECTORS = {
    "sovae": ("sovae", 2, (3000,)),
    "sovae with no X_II": ("sovae", 0, (3000,)),
    **{name: (name, 0, (700, 8)) for name in ("cnn_bilstm_ae", "lstm_ae", "denoising_lstm_ae")},
}


@pytest.fixture(scope="module", params=DETECTORS)
def fitted(request):
    """The features follow one hidden value, but for the last, which is constant."""
    name, features_ii, shape = DETECTORS[request.param]
    random = np.random.default_rng(0)
    hidden = random.random(shape[0]).reshape(-1, *[1] * len(shape))
    x = (hidden * [1, 0.8, 0.6, 0.9, 0.5, 0] + random.random((*shape, 6)) * [0.02, 0.02, 0.02, 0.02, 0.02, 0]).astype(
        "f4"
    )
    schedule = Schedule(batch=256, rate=6e-3, steps=800) if name == "sovae" else Schedule(128, 1e-2, steps=400)
    recipe = Recipe(schedule, {"noise": 0.1} if name == "denoising_lstm_ae" else {})
    return fit_detector(name, x, recipe, 0, prepare_device("cpu"), features_ii=features_ii), x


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


@settings(max_examples=20)
@given(inputs=st.integers(1, 40), hidden=st.integers(1, 32), steps=st.integers(1, 9), scale=st.floats(0.01, 30))
def test_the_compiled_lstm_gives_torchs_outputs(inputs, hidden, steps, scale):
    torch.manual_seed(0)
    lstm, x = BiLstm(inputs, hidden), scale * torch.randn(steps, 64, inputs)
    expected = lstm.outputs(x)
    with torch.inference_mode(), patch.object(lstm, "forward", None):
        assert torch.allclose(lstm.outputs(x), expected, atol=2e-5)


@pytest.mark.parametrize(("name", "published"), [("cnn_bilstm_ae", 2_786_410), ("denoising_lstm_ae", 745_002)])
def test_the_paper_preset_has_the_papers_parameter_count_at_42_features(name, published):
    weights = build_detector(name, {"features": 42, **PAPER[name].sizes}).named_parameters()
    # torch gives each LSTM a second bias, which the paper's counts lack.
    assert sum(values.numel() for key, values in weights if "bias_hh" not in key) == published


def test_half_precision_changes_errors_little(fitted, monkeypatch):
    """What a GPU does, as far as a CPU can show it."""
    detector, x = fitted
    exact = detector.errors(x[:200])
    monkeypatch.setattr("zeekml.models.detector.mixed_precision", lambda _: torch.autocast("cpu", torch.bfloat16))
    monkeypatch.setattr(torch.backends.mkldnn, "enabled", False)  # its LSTM has no bf16 on older processors
    assert 0 < np.abs(detector.errors(x[:200]).by_feature - exact.by_feature).max() < 0.03
    with torch.autocast("cpu", torch.bfloat16):
        assert detector.loss(torch.from_numpy(x[:200])).dtype == torch.float32


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("name", PAPER)
def test_replaying_steps_on_a_gpu_fits_as_taking_them_one_by_one_does(name, monkeypatch):
    x = np.random.default_rng(0).random((1001, 6) if name == "sovae" else (1001, 4, 6), np.float32)
    recipe = Recipe(Schedule(batch=128, rate=1e-2, epochs=3), PAPER[name].sizes)  # in batches of 125 and 126
    replayed = fit_detector(name, x, recipe, 0, prepare_device("cuda"), features_ii=2).errors(x).by_feature
    monkeypatch.setattr("zeekml_training.fitting._Replayed", lambda step: step)
    plain = fit_detector(name, x, recipe, 0, prepare_device("cuda"), features_ii=2).errors(x).by_feature
    assert np.allclose(replayed, plain, atol=1e-3)
