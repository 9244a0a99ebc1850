import numpy as np

from tests.support import read
from zeekml.features.catalog import FEATURES
from zeekml.features.context import new_context
from zeekml.features.extract import measure
from zeekml.features.keys import KEYS
from zeekml_training.sampling import Reservoir, Sampler, excess_over_floors


def test_the_sample_is_bounded_and_keeps_a_rare_host_and_a_rare_service():
    reservoir = Reservoir(200, (), np.random.default_rng(0))
    for batch in range(20):
        keys, numbers = np.zeros(5000, KEYS), np.arange(5000, dtype=np.uint64) + 5000 * batch
        keys["host"], keys["service"] = numbers == 17, numbers == 60_000
        reservoir.add(np.zeros((5000, len(FEATURES)), np.float32) + numbers[:, None], numbers, keys)
        assert len(reservoir.values) <= 200
    assert {17, 60_000} < set(reservoir.pairs)
    assert (reservoir.values[:, 0] == reservoir.pairs).all()
    assert 40_000 < np.median(reservoir.pairs) < 60_000


def test_no_model_is_fitted_on_a_pair_that_calibrates_it(monday, model):
    sampler = Sampler(seed=0, quarter=0)
    batch = measure(read(monday), model.locality, model.knowledge, new_context(0))
    sampler.add(batch, excess_over_floors(batch))
    held_out = set(sampler.flows.held_out.pairs)
    fitted = set(sampler.flows.fit.pairs) | set(sampler.windows.fit.pairs.ravel())
    assert 0.2 < len(held_out) / len(held_out | fitted) < 0.3
    assert not held_out & fitted
