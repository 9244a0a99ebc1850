import numpy as np

from tests.support import Summarised, row
from zeekml.scoring.findings import length
from zeekml_training import sampling
from zeekml_training.sampling import Sampler


def test_the_sample_is_bounded_keeps_a_rare_hosts_largest_and_gives_a_busy_relation_one_row(tmp_path, monkeypatch):
    monkeypatch.setattr(sampling, "RELATIONS", 40)
    random, sampler, summarised = np.random.default_rng(0), Sampler(seed=0), Summarised()
    rare = summarised.add(summarised.flows([row(orig_h="10.0.0.99", duration=900, resp_p=22)]))
    sampler.add(rare, part=0)
    for batch in range(10):
        flows = summarised.flows([row(batch, orig_pkts=10**6)]).repeat(2000)
        flows["resp_h"]["low"][:1000] += random.integers(2**30, size=1000, dtype=np.uint64)
        flows["orig_bytes"], flows["duration"] = random.lognormal(12, 3, 2000).round(), random.uniform(0, 1, 2000)
        sampler.add(summarised.add(flows), part=0)
    sample = sampler.relations()
    assert len(sample.inputs) == len(set(sample.owners)) <= 40
    assert length(sample.inputs[sample.owners == rare.calls["pair"][0]]) > 2
