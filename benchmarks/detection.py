"""`python -m benchmarks.detection SCORECARD.py [EXPERIMENT...]` runs experiments on the scorecard's cases."""

from collections.abc import Iterator
from dataclasses import replace
from functools import reduce
from operator import add
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import click
import numpy as np

from benchmarks.baselines import isolation_forest, plain_threshold, without_context
from benchmarks.cases import HARMLESS, Network, Tally, load_networks, train
from zeekml.incidents.episodes import Episodes
from zeekml.incidents.evidence import Evidence
from zeekml.incidents.notice import Notice
from zeekml.features.catalog import FEATURES
from zeekml.models.behaviours import BEHAVIOURS
from zeekml.models.kinds import DEFAULT_DETECTORS
from zeekml.scoring.model import Model
from zeekml.engine import Engine
from zeekml_training.selection import Selection

Trained = list[tuple[Network, Model]]

# No family has attacks on both sides.
_FAMILIES = (
    "ping-sweep port-scan smb-enumeration tcp-flood inbound-flood dns-c2 dns-tunnel-one-flow "
    "dns-tunnel-resolver dnscat2",
    "ssh-guessing smb-guessing ssh-odd-port inbound-guessing spam-bot p2p-bot njrat remcos simda-http apt29-https "
    "numinon-tls torii-slow https-beacon empire",
)
_SCALES = (0.6, 0.7, 0.8, 0.9, 1.0, 1.1, 1.2, 1.35, 1.5)
_FALSE_COST = 1.0  # in missed attacks


def _total(trained: Trained) -> Tally:
    return reduce(add, (network.judge(model) for network, model in trained))


def default(trained: Trained) -> Iterator[str]:
    tally = _total(trained)
    yield f"default: {tally}; missed {[case for case, count in tally.caught.items() if not count]}"
    for network, model in trained:
        days = np.ptp(network.cases["quiet"].flows["ts"]) / 86400
        low, high = model.budget.expected_range
        raised = tally.false[network.name, "quiet"]
        yield f"{network.name}: predicted {low:.1f} to {high:.1f} a day; raised {raised} in {days:.2f} days"
    for budget in (0.25, 4, 10):
        yield f"budget {budget}: {_total([(n, replace(m, budget=m.budget.of(budget))) for n, m in trained])}"


def ablation(trained: Trained) -> Iterator[str]:
    for name in DEFAULT_DETECTORS:
        alone = [(network, replace(model, members={name: model.members[name]})) for network, model in trained]
        yield f"{name} alone: {_total(alone)}"
    everything = Selection(FEATURES, (), (), ())
    with (
        patch("zeekml_training.members.select_by_communities", lambda *_: everything),
        patch("zeekml_training.members.prune_correlated", lambda *_: {}),
    ):
        yield f"without feature selection: {_total([(network, train(network.train)) for network, _ in trained])}"
    yield f"plain threshold: {_total([(network, plain_threshold(model)) for network, model in trained])}"
    for baseline in (without_context, isolation_forest):
        yield f"{baseline.__name__}: {reduce(add, (baseline(network, model) for network, model in trained))}"


def contamination(trained: Trained) -> Iterator[str]:
    first, second = (family.split() for family in _FAMILIES)
    for share in (0.01, 0.05):
        tallies = [
            network.judge(train(network.contaminated(mixed, share)), judged)
            for network, _ in trained
            for mixed, judged in ((first, second), (second, first))
        ]
        tally = reduce(add, tallies)
        yield f"{share:.0%} of training: {tally}; missed {[case for case, count in tally.caught.items() if not count]}"


def held_out(trained: Trained) -> Iterator[str]:
    """Choose each behaviour's floor without one network, or one half of the attack families, and judge on that."""
    evidence = {
        network.name: {name: _sensitive(model).judge(case.flows).evidence for name, case in network.cases.items()}
        for network, model in trained
    }
    results: dict[tuple[str, tuple[float, ...]], Tally] = {}

    def outcome(network: Network, model: Model, scales: tuple[float, ...]) -> Tally:
        def raise_notices(name: str) -> list[Notice]:
            return _notices(evidence[network.name][name], scales, model.budget.threshold)

        if (network.name, scales) not in results:
            results[network.name, scales] = network.tally(raise_notices)
        return results[network.name, scales]

    def choose(seen: Trained, hidden: list[str]) -> tuple[float, ...]:
        def worth(scales: tuple[float, ...]) -> float:
            tally = reduce(add, (outcome(network, model, scales) for network, model in seen))
            hits = sum(bool(count) for (_, attack), count in tally.caught.items() if attack not in hidden)
            return hits - _FALSE_COST * max(map(tally.false_in, HARMLESS))

        scales = (1.0,) * len(BEHAVIOURS)
        for index in range(len(BEHAVIOURS)):
            choices = [(*scales[:index], scale, *scales[index + 1 :]) for scale in _SCALES]
            best = [choice for choice in choices if worth(choice) == max(map(worth, choices))]
            scales = best[len(best) // 2]  # the middle of the best, so that ties do not favour the default
        return scales

    tallies = []
    for network, model in trained:
        scales = choose([pair for pair in trained if pair[0] is not network], [])
        tallies.append(outcome(network, model, scales))
        yield f"without {network.name}: floors scaled by {scales}: {tallies[-1]}"
    yield f"each network left out: {reduce(add, tallies)}"
    for family in map(str.split, _FAMILIES):
        scales = choose(trained, family)
        tally = reduce(add, (outcome(network, model, scales) for network, model in trained))
        caught = {case: count for case, count in tally.caught.items() if case[1] in family}
        yield f"without {family[0]} and its half: floors scaled by {scales}: {Tally(caught, tally.false)}"


def _sensitive(model: Model) -> Engine:
    """Bars at their lowest scale, so that no evidence is lost as too weak."""
    members = {name: replace(member, bars=member.bars * _SCALES[0]) for name, member in model.members.items()}
    return Engine(replace(model, members=members))


def _notices(evidence: Evidence, scales: tuple[float, ...], threshold: float) -> list[Notice]:
    scaled = evidence.strengths * (_SCALES[0] / np.array(scales)).astype(np.float32)
    return Episodes(0).add(replace(evidence, strengths=scaled), threshold)


_EXPERIMENTS = {each.__name__: each for each in (default, ablation, contamination, held_out)}


@click.command()
@click.argument("scorecard", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.argument("experiments", nargs=-1, type=click.Choice(list(_EXPERIMENTS)))
@click.option("--work", type=click.Path(path_type=Path), help="Keep the cases' logs here, for the next run.")
@click.option("--seed", default=0)
def main(scorecard: Path, experiments: tuple[str, ...], work: Path | None, seed: int) -> None:
    with TemporaryDirectory() as scratch:
        trained = [(network, train(network.train, seed)) for network in load_networks(scorecard, work or Path(scratch))]
        for name in experiments or _EXPERIMENTS:
            for line in _EXPERIMENTS[name](trained):
                click.echo(line)


if __name__ == "__main__":
    main()
