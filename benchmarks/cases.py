"""The scorecard's cases as arrays of flows, for experiments that would take hours through the command line."""

import json
import runpy
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from zeekml.incidents.notice import Notice
from zeekml.logs.flows import Flows
from zeekml.logs.locality import Locality
from zeekml.logs.reader import open_log
from zeekml.logs.survey import survey_log
from zeekml.models.device import prepare_device
from zeekml.scoring.model import Model
from zeekml.engine import Engine
from zeekml_training.learn import learn
from zeekml_training.members import Plan

HARMLESS = ("quiet", "renumbered", "moved", "visitor")


@dataclass(frozen=True)
class Case:
    flows: Flows
    attack_uids: frozenset[bytes]


@dataclass(frozen=True)
class Tally:
    caught: dict[tuple[str, str], int]  # notices for each network and attack
    false: dict[tuple[str, str], int]

    def __add__(self, other: "Tally") -> "Tally":
        return Tally(self.caught | other.caught, self.false | other.false)

    @property
    def hits(self) -> int:
        return sum(map(bool, self.caught.values()))

    def false_in(self, case: str) -> int:
        return sum(
            self.false.get((network, case), count) for (network, name), count in self.false.items() if name == "quiet"
        )

    def __str__(self) -> str:
        false = " / ".join(str(self.false_in(case)) for case in HARMLESS)
        return f"caught {self.hits}/{len(self.caught)}; false {false}"


class Network:
    """Logs are written to `work` once, and read from there."""

    def __init__(self, scorecard: Path, name: str, work: Path) -> None:
        self._card: dict[str, Any] = runpy.run_path(str(scorecard))
        self._data, self._work, self.name = self._card["DATA"], work, name
        index = json.loads((self._data / "index.json").read_text())
        self._attacks, self.victim = index["attacks"], index["networks"][name]["victim"]
        self._header, self._train = self._card["read_log"](self._data / "networks" / name / "train.log.gz")
        self._entry = self._card["with_habits"](index["networks"][name], self._train)
        quiet = self._card["read_log"](self._data / "networks" / name / "quiet.log.gz")[1]
        self.train = self._flows("train", lambda: self._train)
        self.cases = {
            case: Case(self._flows(case, rows.copy), frozenset())
            for case, rows in self._card["harmless"](quiet, self._entry).items()
        }
        known = set(self.cases["quiet"].flows["uid"].tolist())
        for attack in self._attacks:
            flows = self._flows(attack, lambda attack=attack: self._overlay(quiet, attack, None))  # type: ignore[misc]
            self.cases[attack] = Case(flows, frozenset(flows["uid"].tolist()) - known)

    def contaminated(self, attacks: list[str], share: float) -> Flows:
        """Return the training log with the start of each trace laid over the victim, to make up this share of it."""

        def rows() -> list[Any]:
            mixed, wanted = self._train, round(len(self._train) * share / (1 - share))
            for index, attack in enumerate(sorted(attacks, key=lambda name: len(self._trace(name)))):
                left = wanted - (len(mixed) - len(self._train))
                mixed = self._overlay(mixed, attack, max(left // (len(attacks) - index), 1))
            return list(mixed)

        return self._flows(f"train-{attacks[0]}-{share}", rows)

    def tally(self, raise_notices: Callable[[str], list[Notice]], attacks: Iterable[str] = ()) -> Tally:
        tally, wanted = Tally({}, {}), {*HARMLESS, *(attacks or self._attacks)}
        for name, case in self.cases.items():
            if name in HARMLESS:
                tally.false[self.name, name] = len(raise_notices(name))
            elif name in wanted:
                hits = (n.uid in case.attack_uids and self.victim in (n.src, n.dst) for n in raise_notices(name))
                tally.caught[self.name, name] = sum(hits)
        return tally

    def judge(self, model: Model, attacks: Iterable[str] = ()) -> Tally:
        def raise_notices(name: str) -> list[Notice]:
            engine = Engine(model)
            return engine.process(self.cases[name].flows).notices + engine.finish()

        return self.tally(raise_notices, attacks)

    def _trace(self, attack: str) -> Any:
        return self._card["read_log"](self._data / "attacks" / f"{self._attacks[attack].get('trace', attack)}.log.gz")[
            1
        ]

    def _overlay(self, rows: list[Any], attack: str, most: int | None) -> Any:
        return self._card["overlay"](rows, self._trace(attack)[:most], self._entry, self._attacks[attack]["target"])[0]

    def _flows(self, name: str, make_rows: Callable[[], list[Any]]) -> Flows:
        if not (path := self._work / f"{self.name}-{name}.log").exists():
            self._card["write_log"](path, self._header, make_rows())
        with open_log([str(path)]) as log:
            return np.concatenate(list(log), dtype=next(iter(log)).dtype)


def load_networks(scorecard: Path, work: Path) -> list[Network]:
    work.mkdir(parents=True, exist_ok=True)
    index = json.loads((runpy.run_path(str(scorecard))["DATA"] / "index.json").read_text())
    return [Network(scorecard, name, work) for name in index["networks"]]


def train(flows: Flows, seed: int = 0) -> Model:
    model: Model = learn([flows], survey_log([flows], Locality()), Plan(prepare_device("cpu"), seed)).model
    return model
