"""The scorecard's cases as arrays of flows, for experiments that would take hours through the command line."""

import json
import runpy
from collections.abc import Callable, Iterable, Mapping
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from zeekml.constants import NOTABLE
from zeekml.engine import Engine
from zeekml.incidents.triage import Triage
from zeekml.logs.flows import Flows, join
from zeekml.logs.locality import Locality
from zeekml.logs.reader import open_log
from zeekml.models.device import prepare_device
from zeekml.models.kinds import SCORERS
from zeekml.scoring.model import Model
from zeekml.shards import ThreadShards, survey_shards
from zeekml.summaries.calls import Calls
from zeekml_training.learn import Plan, learn

HARMLESS = ("quiet", "renumbered", "moved", "visitor")
LOWEST_SCALE = 0.5
Scales = Mapping[str, float]  # what each named scorer's surprise is divided by; infinity leaves it out


@dataclass(frozen=True)
class Tally:
    caught: dict[tuple[str, str], bool]  # by network and attack
    false: dict[tuple[str, str], int]
    quiet: frozenset[str]  # the names of the quiet attacks

    def __add__(self, other: Tally) -> Tally:
        return Tally(self.caught | other.caught, self.false | other.false, self.quiet | other.quiet)

    def only(self, attacks: Iterable[str]) -> Tally:
        return replace(self, caught={case: hit for case, hit in self.caught.items() if case[1] in attacks})

    @property
    def hits(self) -> int:
        return sum(self.caught.values())

    @property
    def misses(self) -> list[tuple[str, str]]:
        return sorted(case for case, hit in self.caught.items() if not hit)

    @property
    def false_counts(self) -> list[int]:
        """A network that lacks a case counts as it does when quiet."""
        quiet = {network: count for (network, case), count in self.false.items() if case == "quiet"}
        return [sum(self.false.get((network, case), count) for network, count in quiet.items()) for case in HARMLESS]

    def __str__(self) -> str:
        loud, quiet = ([hit for case, hit in self.caught.items() if (case[1] in self.quiet) == kind] for kind in (0, 1))
        false = " / ".join(map(str, self.false_counts))
        return f"{sum(loud)}/{len(loud)} loud, {sum(quiet)}/{len(quiet)} quiet; false {false}"


class Network:
    """Logs are written to `work` once, and read from there. If `swapped`, it trains on the later traffic."""

    def __init__(self, scorecard: Path, data: Path, name: str, work: Path, swapped: bool) -> None:
        self._card: dict[str, Any] = runpy.run_path(str(scorecard))
        self._data, self._work, self.name = data, work / f"{name}{'-swapped' * swapped}", name
        self._work.mkdir(parents=True, exist_ok=True)
        index = json.loads((data / "index.json").read_text())
        self._attacks = index["attacks"]
        logs = [self._card["read_log"](data / "networks" / name / f"{part}.log.gz") for part in ("train", "quiet")]
        (self._header, self._train), (_, quiet) = logs[::-1] if swapped else logs
        self._entry = self._card["with_habits"](index["networks"][name], self._train)
        self.train = self._flows("train", lambda: self._train)
        self.cases = {
            case: self._flows(case, rows.copy) for case, rows in self._card["harmless"](quiet, self._entry).items()
        }
        self.quiet_attacks = frozenset(attack for attack, entry in self._attacks.items() if entry.get("quiet"))
        is_long = self._card["hours"](quiet) >= self._card["QUIET_HOURS"]
        for attack in self._attacks.keys() - (set() if is_long else self.quiet_attacks):
            self.cases[attack] = self._flows(attack, lambda attack=attack: self._overlay(quiet, attack, None))  # type: ignore[misc]
        self.harmless_uids = frozenset(self.cases["quiet"]["uid"].tolist())

    def contaminated(self, attacks: list[str], share: float) -> Flows:
        """Return the training log with the start of each trace laid over the victim, to make up this share of it."""

        def rows() -> list[Any]:
            mixed, wanted = self._train, round(len(self._train) * share / (1 - share))
            for index, attack in enumerate(sorted(attacks, key=lambda name: len(self._trace(name)))):
                left = wanted - (len(mixed) - len(self._train))
                mixed = self._overlay(mixed, attack, max(left // (len(attacks) - index), 1))
            return list(mixed)

        return self._flows(f"train-{attacks[0]}-{share}", rows)

    def _trace(self, attack: str) -> Any:
        return self._card["trace_of"](attack, self._attacks[attack], self._data)

    def _overlay(self, rows: list[Any], attack: str, most: int | None) -> Any:
        return self._card["overlay"](rows, self._trace(attack)[:most], self._entry, self._attacks[attack]["target"])[0]

    def _flows(self, name: str, make_rows: Callable[[], list[Any]]) -> Flows:
        if not (path := self._work / f"{name}.log").exists():
            self._card["write_log"](path, self._header, make_rows())
        with open_log([str(path)]) as log:
            return join(list(log))


class Trial:
    """One model's findings in each of a network's cases, from which the notices at any scale are quickly had."""

    def __init__(self, network: Network, model: Model) -> None:
        self.network, self.model = network, model
        keen = {
            name: replace(each, error_of_one=each.error_of_one * LOWEST_SCALE) for name, each in model.learned.items()
        }
        sensitive = replace(model, scorers={**model.scorers, **keen})
        self._findings = {case: Engine(sensitive).find(flows).findings for case, flows in network.cases.items()}

    def tally(self, scales: Scales | None = None, notices_per_day: float | None = None) -> Tally:
        network, model = self.network, replace(self.model, budget=self.model.budget.of(notices_per_day))
        divisors = np.array(
            [(scales or {}).get(name, 1) / (LOWEST_SCALE if name in model.learned else 1) for name in SCORERS]
        )
        tally = Tally({}, {}, network.quiet_attacks)
        for case, findings in self._findings.items():
            found = findings.found.copy()
            found["surprise"] /= divisors[found["scorer"]]
            scaled = replace(findings, found=found)
            triage, end = Triage(0), float(network.cases[case]["ts"].max())
            scaled = scaled.take(np.flatnonzero(found["surprise"] >= NOTABLE))
            # Only the findings' own flows are kept, which is enough to tell what is raised.
            scaled.facts["row"] = np.arange(len(scaled))
            notices = triage.admit(
                triage.follow(Calls(scaled.flows, scaled.calls, scaled.namings), scaled, model, ()),
                end,
                model.budget.notices_per_day,
            )[0]
            notices = [notice for notice in notices if not notice.is_worse]
            if case in HARMLESS:
                tally.false[network.name, case] = len(notices + triage.crowds.finish(end))
            else:
                tally.caught[network.name, case] = any(
                    n.has_flow and n.uid not in network.harmless_uids for n in notices
                )
        return tally


def load_networks(scorecard: Path, data: Path, work: Path, *, swapped: bool = False) -> list[Network]:
    names = json.loads((data / "index.json").read_text())["networks"]
    return [Network(scorecard, data, name, work, swapped) for name in names]


def train(flows: Flows, seed: int = 0) -> Model:
    with closing(ThreadShards(lambda: [flows])) as shards:
        model: Model = learn(shards, survey_shards(shards, Locality()), Plan(prepare_device("cpu"), seed)).model
    return model
