import numpy as np

from zeekml_training.selection import prune_correlated, select_by_communities

random = np.random.default_rng(0)
a, b, lone = random.random((3, 800))
COLUMNS = {
    **{f"a{index}": a + spread * random.random(800) for index, spread in enumerate([0, 0.01, 0.02, 0.3])},
    **{f"b{index}": b + spread * random.random(800) for index, spread in enumerate([0, 0.01, 0.3, 0.02])},
    "lone": lone,
    "constant": 0 * lone + 0.1,
}
TABLE, NAMES = np.stack(list(COLUMNS.values()), 1), tuple(COLUMNS)


def test_each_community_loses_its_least_related_quarter_and_loners_are_x_ii():
    selection = select_by_communities(TABLE, NAMES, protected=(), seed=0)
    assert selection.communities == (NAMES[:4], NAMES[4:8])
    assert (selection.dropped, selection.x_ii) == (("a3", "b2"), ("lone", "constant"))
    assert selection.x_i == ("a0", "a1", "a2", "b0", "b1", "b3")


def test_a_protected_feature_moves_to_x_ii_instead():
    selection = select_by_communities(TABLE, NAMES, protected=["a3"], seed=0)
    assert (selection.dropped, selection.x_ii) == (("b2",), ("a3", "lone", "constant"))


def test_x_ii_may_be_empty():
    assert select_by_communities(TABLE[:, :8], NAMES[:8], protected=(), seed=0).x_ii == ()


def test_pruning_names_the_feature_that_each_dropped_one_follows():
    pruned = prune_correlated(TABLE, NAMES, protected=["b3"])
    twins = {name: twin for name, (twin, _) in pruned.items()}
    assert twins == {"a1": "a0", "a2": "a0", "a3": "a0", "b1": "b0", "b2": "b0"}
    assert np.isclose(pruned["a3"][1], np.corrcoef(COLUMNS["a0"], COLUMNS["a3"])[0, 1])


def test_the_papers_pruning_also_drops_what_follows_a_dropped_feature():
    chain = np.stack([a, a + 0.4 * b, a + 0.8 * b], 1)
    assert list(prune_correlated(chain, ("x", "y", "z"), ())) == ["y"]
    assert list(prune_correlated(chain, ("x", "y", "z"), (), chained=True)) == ["y", "z"]
