import weakref
from contextlib import closing

import numpy as np
import pytest
import torch
from hypothesis import example, given, settings
from hypothesis import strategies as st

from tests.support import read
from zeekml.engine import Engine
from zeekml.logs.locality import Locality
from zeekml.models.device import prepare_device
from zeekml.shards import ThreadShards, survey_shards
from zeekml.simulator.conn_log import write_conn_log
from zeekml.simulator.office import MONDAY
from zeekml.simulator.traffic import connections
from zeekml.store import load_model, save_model
from zeekml_training.learn import Plan, learn


@pytest.fixture(scope="module")
def flows(attacked):
    return read(attacked)


def outcome(model, batches, shards=1):
    engine = Engine(model, with_scores=True, shards=shards)
    results = [engine.process(batch) for batch in batches]
    scores = {name: np.concatenate([result.scores[name] for result in results]).tobytes() for name in results[0].scores}
    return [notice for result in results for notice in result.notices], scores


@settings(max_examples=12)
@given(cuts=st.lists(st.integers(0, 8000), max_size=30))
@example(cuts=list(range(1000, 1300)))
def test_scores_and_notices_do_not_depend_on_where_batches_are_cut(cuts, model, flows):
    notices, scores = outcome(model, np.split(flows, sorted(cuts)))
    assert len({notice.incident for notice in notices}) == 6
    assert (notices, scores) == outcome(model, [flows])


@pytest.mark.usefixtures("quick_training")
@settings(max_examples=1)
@given(seed=st.integers(0, 2**32 - 1))
def test_a_seed_gives_one_model_which_scores_the_same_once_saved_and_loaded(seed, monday, flows, tmp_path):
    log, device = np.array_split(read(monday), 3), prepare_device("cpu")
    with closing(ThreadShards(lambda: log)) as shards:
        survey = survey_shards(shards, Locality())
        first, second = (learn(shards, survey, Plan(device, seed)).model for _ in "12")
    version = save_model(first, tmp_path / "model")
    loaded = load_model(tmp_path / "model" / "versions" / str(version), device)
    assert outcome(first, [flows]) == outcome(second, [flows]) == outcome(loaded, [flows])


@pytest.mark.parametrize(
    ("name", "types"),
    [
        ("counters", {"Scan", "Flood", "Beacon", "Unusual_Transfer"}),
        ("sovae", {"Lateral_Movement", "Beacon", "Unusual_Transfer"}),
        ("cnn_bilstm_ae", {"Scan"}),
    ],
)
def test_each_scorer_alone_raises_notices(name, types, model, flows):
    notices, _ = outcome(model.without(model.scorers.keys() - {name}), [flows])
    assert types <= {notice.kind for notice in notices}


def test_an_engines_tables_are_freed_as_soon_as_it_is(model, flows):
    engine = Engine(model)
    engine.process(flows)
    tables = [weakref.ref(table) for table in (engine.summary_tables()[0] | engine.triage.ledger.tables()).values()]
    del engine
    assert [table() is None for table in tables] == [True] * len(tables)


def test_asking_for_scores_changes_no_notice(model, flows):
    assert Engine(model).process(flows).notices == outcome(model, [flows])[0]


def test_every_flow_has_its_relations_and_its_hosts_latest_scores(model, flows, attacks):
    scores = Engine(model, with_scores=True).process(flows).scores
    assert all(np.isfinite(values).all() for values in scores.values())
    beacon, scan = (
        np.isin(flows["uid"], attacks[name].flows["uid"].to_numpy().astype("S")) for name in ("beacon", "scan")
    )
    assert (scores["relation_score"][beacon][50:] > 1).all()
    assert (scores["host_score"][scan][50:] > 1).all()
    assert np.median(scores["score"]) < 0.5


@settings(max_examples=5)
@given(shards=st.integers(2, 5), cuts=st.lists(st.integers(0, 8000), max_size=5))
def test_the_number_of_shards_changes_no_score_or_notice(shards, cuts, model, flows):
    assert outcome(model, np.split(flows, sorted(cuts)), shards) == outcome(model, [flows])


def test_a_flood_costs_the_models_few_summaries_and_is_reported_as_soon(model, tmp_path):
    random = np.random.default_rng(0)
    calls = connections(random, MONDAY + 200_000 + np.arange(40_000) / 100, "10.0.1.10", "203.0.113.9", 80, sent=300)
    write_conn_log(tmp_path / "conn.log", [calls])
    result = Engine(model).process(flood := read(tmp_path / "conn.log"))
    assert result.tallies["relations"] + result.tallies["hosts"] < len(flood) / 100
    assert result.notices == Engine(model).process(flood[:100]).notices != []


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_a_gpu_gives_the_cpus_scores(model, model_folder, flows):
    on_gpu = load_model(model_folder, prepare_device("cuda"))
    ours, theirs = (Engine(each, with_scores=True).process(flows) for each in (on_gpu, model))
    assert [notice.incident for notice in ours.notices] == [notice.incident for notice in theirs.notices]
    for name, scores in ours.scores.items():
        assert np.isclose(scores, theirs.scores[name], rtol=0.05, atol=0.01, equal_nan=True).mean() > 0.999


def test_one_large_upload_at_the_end_of_a_flood_is_always_seen(model, tmp_path):
    random, ts = np.random.default_rng(0), MONDAY + 200_000 + np.arange(20_000) / 100
    sent = np.where(ts == ts[-1], 5e9, 1)
    write_conn_log(tmp_path / "conn.log", [connections(random, ts, "10.0.1.10", "203.0.113.9", 443, sent=sent)])
    assert Engine(model).process(read(tmp_path / "conn.log")).notices[-1].kind == "Unusual_Transfer"
