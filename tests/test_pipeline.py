from dataclasses import replace

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from tests.support import read
from zeekml.features.catalog import EXCESS_FEATURES
from zeekml.features.context import new_context
from zeekml.features.extract import measure
from zeekml.logs.locality import Locality
from zeekml.logs.survey import survey_log
from zeekml.models.device import prepare_device
from zeekml.pipeline import Pipeline
from zeekml.store import load_model, save_model
from zeekml_training.learn import learn
from zeekml_training.members import Plan


@pytest.fixture(scope="module")
def flows(attacked):
    return read(attacked)


def outcome(model, batches, shards=1):
    pipeline = Pipeline(model, with_scores=True, shards=shards)
    results = [pipeline.process(batch) for batch in batches]
    scores = {
        name: np.concatenate([result.judged.scores[name] for result in results]).tobytes()
        for name in results[0].judged.scores
    }
    return [notice for result in results for notice in result.notices], scores


@settings(max_examples=20)
@given(cuts=st.lists(st.integers(0, 8000), max_size=30))
@example(cuts=list(range(1000, 1600)))
def test_scores_and_notices_do_not_depend_on_where_batches_are_cut(cuts, model, flows):
    notices, scores = outcome(model, np.split(flows, sorted(cuts)))
    assert len(notices) == 5
    assert (notices, scores) == outcome(model, [flows])


@settings(max_examples=2)
@given(seed=st.integers(0, 2**32 - 1))
def test_a_seed_gives_one_model_which_scores_the_same_once_saved_and_loaded(seed, monday, flows, tmp_path):
    log, device = np.array_split(read(monday), 3), prepare_device("cpu")
    first, second = (learn(log, survey_log(log, Locality()), Plan(device, seed)).model for _ in "12")
    save_model(first, tmp_path / "model")
    loaded = load_model(tmp_path / "model", device)
    assert outcome(first, [flows]) == outcome(second, [flows]) == outcome(loaded, [flows])


@pytest.mark.parametrize("name", ["sovae", "cnn_bilstm_ae"])
def test_each_detectors_evidence_alone_can_raise_notices(name, model, flows):
    notices, _ = outcome(replace(model, members={name: model.members[name]}), [flows])
    assert {"ZeekML::Scan", "ZeekML::Beacon"} <= {notice.note for notice in notices}


@settings(max_examples=10)
@given(cuts=st.lists(st.integers(0, 8000), max_size=10))
def test_sparing_the_detectors_ordinary_flows_changes_no_evidence(cuts, model, flows):
    spared, whole = Pipeline(model), Pipeline(model, with_scores=True).process(flows)
    results = [spared.process(batch) for batch in np.split(flows, sorted(cuts))]
    assert [notice for result in results for notice in result.notices] == whole.notices
    assert np.array_equal(
        np.concatenate([result.judged.evidence.strengths for result in results]), whole.judged.evidence.strengths
    )


def test_the_highest_excess_is_that_of_every_excess_feature(model, flows):
    batch = measure(flows, model.locality, model.knowledge, new_context(0))
    assert np.array_equal(batch.keys["excess"], batch.columns(EXCESS_FEATURES).max(1))


@settings(max_examples=5)
@given(shards=st.integers(2, 5), cuts=st.lists(st.integers(0, 8000), max_size=5))
def test_the_number_of_shards_changes_no_score_or_notice(shards, cuts, model, flows):
    assert outcome(model, np.split(flows, sorted(cuts)), shards) == outcome(model, [flows])
