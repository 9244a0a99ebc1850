"""`python -m benchmarks.detection SCORECARD.py DATA [EXPERIMENT...]` runs experiments on the scorecard's cases."""

import copy
import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import reduce
from itertools import product
from operator import add
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import click
import torch
from torch import Tensor, nn

from benchmarks.cases import HARMLESS, LOWEST_SCALE, Scales, Tally, Trial, load_networks, train
from zeekml.account import Account
from zeekml.engine import Engine
from zeekml.incidents.incident import Incident
from zeekml.incidents.notice import STORY
from zeekml.logs.addresses import parse_address
from zeekml.logs.flows import Flows, ends
from zeekml.models.detector import Detector
from zeekml.models.kinds import COUNTERS, DEFAULT_DETECTORS
from zeekml.scoring import hosts, relations
from zeekml.scoring.hosts import HostScorer
from zeekml.scoring.model import Model
from zeekml.scoring.relations import RelationScorer
from zeekml_training.selection import Selection

# No family has attacks on both sides.
_FAMILIES = (
    "ping-sweep port-scan slow-sweep smb-enumeration tcp-flood inbound-flood dns-c2 dns-tunnel-one-flow "
    "dns-tunnel-resolver dnscat2 http-exfiltration drip-exfiltration share-pull miner",
    "ssh-guessing smb-guessing ssh-odd-port inbound-guessing spam-bot p2p-bot njrat remcos simda-http apt29-https "
    "numinon-tls torii-slow https-beacon empire slow-beacon rotating-beacon rat-session winrm psexec-copy wmi-exec "
    "outsider-rdp",
)
_SCALES = (LOWEST_SCALE, 0.6, 0.7, 0.8, 0.9, 1.0, 1.1, 1.2, 1.35, 1.5, 1.75, 2.0, 2.5)
_GRID = [dict(zip(DEFAULT_DETECTORS, scales, strict=True)) for scales in product(_SCALES, _SCALES[1::2])]
_TELLING = {*relations.ESSENTIAL, *hosts.ESSENTIAL}
_FALSE_COST = 1.0  # in missed attacks


def _total(trials: Iterable[Trial], scales: Scales | None = None, notices_per_day: float | None = None) -> Tally:
    return reduce(add, (trial.tally(scales, notices_per_day) for trial in trials))


def default(trials: list[Trial]) -> Iterator[str]:
    tally = _total(trials)
    yield f"default: {tally}; missed {tally.misses}"
    for trial in trials:
        (low, high), raised = trial.model.budget.expected_range, tally.false[trial.network.name, "quiet"]
        days = (trial.network.cases["quiet"]["ts"].max() - trial.network.cases["quiet"]["ts"].min()) / 86400
        yield f"{trial.network.name}: predicted {low:.1f} to {high:.1f} a day; raised {raised} in {days:.2f} days"
    for budget in (0.25, 4, 10):
        yield f"budget {budget}: {_total(trials, notices_per_day=budget)}"


def records(trials: list[Trial]) -> Iterator[str]:
    """Hold the record of each attack's largest incident against the attack's own flows."""
    counts = Counter[str]()
    for trial in trials:
        for case, flows in sorted(trial.network.cases.items()):
            account, name = Account(Engine(trial.model)), f"{trial.network.name}, {case}"
            account.add(flows)
            account.close()
            if case in HARMLESS:
                counts.update(f"false {case}{', stories' * (notice.note == STORY)}" for notice in account.notices)
                continue
            attack = flows[[uid not in trial.network.harmless_uids for uid in flows["uid"].tolist()]]
            uids = set(attack["uid"].tolist())
            if not (hits := [notice for notice in account.notices if notice.uid in uids]):
                continue
            largest = max(hits, key=lambda notice: notice.record.flows)
            record, ends_of = largest.record, (parse_address(largest.src), parse_address(largest.dst))
            counts.update(
                ["caught", f"severity {record.severity}"] + ["true to the whole attack"] * _is_true(record, attack)
            )
            if largest.evidence["about"] == "relation":  # an attack on three peers is three incidents
                attack = attack[[flow == ends_of for flow in attack[["orig_h", "resp_h"]].tolist()]]
            counts.update(["true"] * _is_true(record, attack))
            if not _is_true(record, attack):
                early, late = attack["ts"].min() - record.began, record.ended - ends(attack).max()
                yield f"{name}: {record.flows:,} of {len(attack):,} flows; {early:.0f} s early and {late:.0f} s late"
    yield f"records: {dict(sorted(counts.items()))}"


def _is_true(record: Incident, flows: Flows) -> bool:
    is_timed = max(abs(flows["ts"].min() - record.began), abs(record.ended - ends(flows).max())) <= 60
    return bool(is_timed and abs(record.flows / len(flows) - 1) <= 0.1)


def ablation(trials: list[Trial]) -> Iterator[str]:
    for names in ([COUNTERS], *([name] for name in DEFAULT_DETECTORS), DEFAULT_DETECTORS):
        yield f"without {' and '.join(names)}: {_total(trials, dict.fromkeys(names, math.inf))}"
    yield f"weights zeroed: {_total(Trial(trial.network, zero_weights(trial.model)) for trial in trials)}"
    plain = [Trial(trial.network, expect_nothing(trial.model)) for trial in trials]
    yield f"nothing learned: {_total(plain)}"
    allowed = max(_total(trials).false_counts)
    tallies = [tally for scales in _GRID if max((tally := _total(plain, scales)).false_counts) <= allowed]
    yield f"nothing learned, at its best scales for {allowed} false: {max(tallies, key=lambda tally: tally.hits)}"
    with (
        patch("zeekml_training.learn.select_by_communities", lambda _, names, *__: Selection(names, (), (), ())),
        patch("zeekml_training.learn.prune_correlated", lambda *_: {}),
    ):
        unselected = (Trial(trial.network, train(trial.network.train, trial.model.seed)) for trial in trials)
        yield f"without feature selection: {_total(unselected)}"


def zero_weights(model: Model) -> Model:
    def zeroed(scorer: RelationScorer | HostScorer) -> Detector:
        blank = copy.deepcopy(scorer.detector)
        for values in blank.state_dict().values():
            values.zero_()
        return blank

    return _with_detectors(model, zeroed)


def expect_nothing(model: Model) -> Model:
    """The same inputs, with every excess over the baseline counted in full."""
    return _with_detectors(model, lambda scorer: _Unlearned([name in _TELLING for name in scorer.features]))


class _Unlearned(Detector):
    block, scores = 512, 1

    def __init__(self, counted: list[bool]) -> None:
        super().__init__()
        self.counted = nn.Parameter(torch.tensor(counted).float())

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        return x[..., :1], x * self.counted


def _with_detectors(model: Model, make: Callable[[RelationScorer | HostScorer], Detector]) -> Model:
    learned = {name: replace(scorer, detector=make(scorer)) for name, scorer in model.learned.items()}
    return replace(model, scorers={**model.scorers, **learned})


def contamination(trials: list[Trial]) -> Iterator[str]:
    """One half of the attack families is mixed into training, and the other half is looked for."""
    first, second = (family.split() for family in _FAMILIES)
    for share in (0.01, 0.05):
        tallies = [
            Trial(trial.network, train(trial.network.contaminated(mixed, share), trial.model.seed)).tally().only(judged)
            for trial in trials
            for mixed, judged in ((first, second), (second, first))
        ]
        tally = reduce(add, tallies)
        yield f"{share:.0%} of training: {tally}; missed {tally.misses}"


def held_out(trials: list[Trial]) -> Iterator[str]:
    """Choose both models' scales without one network, or without one half of the attack families, and judge on that."""
    tallies = [[trial.tally(scales) for trial in trials] for scales in _GRID]

    def choose(view: Callable[[list[Tally]], Tally]) -> int:
        worth = [(tally := view(each)).hits - _FALSE_COST * max(tally.false_counts) for each in tallies]
        best = [place for place, value in enumerate(worth) if value == max(worth)]
        return best[len(best) // 2]  # the middle of the best, so that ties do not favour the default

    if len(trials) > 1:
        places = [choose(lambda each, at=at: reduce(add, each[:at] + each[at + 1 :])) for at in range(len(trials))]  # type: ignore[misc]
        yield f"each network left out: {reduce(add, (tallies[place][at] for at, place in enumerate(places)))}"
    halves = [family.split() for family in _FAMILIES]
    for seen, hidden in (halves, halves[::-1]):
        place = choose(lambda each, seen=seen: reduce(add, each).only(seen))  # type: ignore[misc]
        yield f"{hidden[0]} and its half left out: {_GRID[place]}: {reduce(add, tallies[place]).only(hidden)}"


_EXPERIMENTS = {each.__name__: each for each in (default, records, ablation, contamination, held_out)}


@click.command()
@click.argument("scorecard", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.argument("data", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.argument("experiments", nargs=-1, type=click.Choice(list(_EXPERIMENTS)))
@click.option("--swapped", is_flag=True, help="Train on each network's later traffic, and score its earlier.")
@click.option("--work", type=click.Path(path_type=Path), help="Keep the cases' logs here, for the next run.")
@click.option("--seed", default=0)
def main(
    scorecard: Path, data: Path, experiments: tuple[str, ...], swapped: bool, work: Path | None, seed: int
) -> None:
    with TemporaryDirectory() as scratch:
        networks = load_networks(scorecard, data, work or Path(scratch), swapped=swapped)
        trials = [Trial(network, train(network.train, seed)) for network in networks]
        for name in experiments or _EXPERIMENTS:
            for line in _EXPERIMENTS[name](trials):
                click.echo(line)


if __name__ == "__main__":
    main()
