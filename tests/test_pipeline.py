from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import example, given, settings
from hypothesis import strategies as st

from tests.support import read
from zeekml.features.catalog import EXCESS_FEATURES
from zeekml.features.context import new_context
from zeekml.features.extract import measure
from zeekml.logs.locality import Locality
from zeekml.logs.survey import survey_log
from zeekml.models.device import prepare_device
from zeekml.engine import Engine
from zeekml.simulator.conn_log import write_conn_log
from zeekml.simulator.office import MONDAY
from zeekml.simulator.traffic import connections
from zeekml.store import load_model, save_model
from zeekml_training.learn import learn
from zeekml_training.members import Plan


@pytest.fixture(scope="module")
def flows(attacked):
    return read(attacked)


def outcome(model, batches, shards=1):
    engine = Engine(model, with_scores=True, shards=shards)
    results = [engine.process(batch) for batch in batches]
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


@pytest.mark.usefixtures("quick_training")
@settings(max_examples=2)
@given(seed=st.integers(0, 2**32 - 1))
def test_a_seed_gives_one_model_which_scores_the_same_once_saved_and_loaded(seed, monday, flows, tmp_path):
    log, device = np.array_split(read(monday), 3), prepare_device("cpu")
    first, second = (learn(log, survey_log(log, Locality()), Plan(device, seed)).model for _ in "12")
    version = save_model(first, tmp_path / "model")
    loaded = load_model(tmp_path / "model" / "versions" / str(version), device)
    assert outcome(first, [flows]) == outcome(second, [flows]) == outcome(loaded, [flows])


@pytest.mark.parametrize("name", ["sovae", "cnn_bilstm_ae"])
def test_each_detectors_evidence_alone_can_raise_notices(name, model, flows):
    notices, _ = outcome(replace(model, members={name: model.members[name]}), [flows])
    assert {"ZeekML::Scan", "ZeekML::Beacon"} <= {notice.note for notice in notices}


@settings(max_examples=10)
@given(cuts=st.lists(st.integers(0, 8000), max_size=10))
def test_sparing_the_detectors_ordinary_flows_changes_no_evidence(cuts, model, flows):
    spared, whole = Engine(model), Engine(model, with_scores=True).process(flows)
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


def test_the_detectors_see_a_sample_of_a_flood_and_it_is_reported_as_soon(model, tmp_path):
    random = np.random.default_rng(0)
    calls = connections(random, MONDAY + 200_000 + np.arange(40_000) / 100, "10.0.1.10", "203.0.113.9", 80, sent=300)
    write_conn_log(tmp_path / "conn.log", [calls])
    result = Engine(model).process(flood := read(tmp_path / "conn.log"))
    assert max(result.judged.tallies[name] for name in model.members) < len(flood) / 20
    assert result.notices == Engine(model).process(flood[:100]).notices != []


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_a_gpu_gives_the_cpus_scores(model, model_folder, flows):
    on_gpu = load_model(model_folder, prepare_device("cuda"))
    ours, theirs = (Engine(each, with_scores=True).process(flows) for each in (on_gpu, model))
    assert [notice.incident for notice in ours.notices] == [notice.incident for notice in theirs.notices]
    for name, scores in ours.judged.scores.items():
        assert np.isclose(scores, theirs.judged.scores[name], rtol=0.05, atol=0.01, equal_nan=True).mean() > 0.999


def test_one_large_upload_at_the_end_of_a_flood_is_always_seen(model, tmp_path):
    random, ts = np.random.default_rng(0), MONDAY + 200_000 + np.arange(20_000) / 100
    sent = np.where(ts == ts[-1], 5e9, 1)
    write_conn_log(tmp_path / "conn.log", [connections(random, ts, "10.0.1.10", "203.0.113.9", 443, sent=sent)])
    assert Engine(model).process(read(tmp_path / "conn.log")).notices[-1].kind == "Unusual_Transfer"
