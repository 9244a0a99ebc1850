"""Everything that training learns."""

from collections.abc import Collection
from copy import deepcopy
from dataclasses import dataclass, replace
from typing import Any

import torch

from zeekml.baseline.baseline import Baseline, HostBaseline
from zeekml.baseline.profiles import Profiles
from zeekml.errors import ZeekmlError
from zeekml.logs.locality import Locality
from zeekml.scoring.budget import Budget
from zeekml.scoring.busy_hosts import BusyHosts
from zeekml.scoring.findings import Scorer
from zeekml.scoring.hosts import HostScorer
from zeekml.scoring.relations import RelationScorer


@dataclass(frozen=True)
class Model:
    scorers: dict[str, Scorer]
    baseline: Baseline
    busy_hosts: BusyHosts
    locality: Locality
    budget: Budget
    seed: int
    training: dict[str, Any]  # a record of what it was trained on and what was chosen; scores do not depend on it
    profiles: Profiles | None = None
    own_baseline: Baseline | None = None  # without what was remembered from earlier logs; it is saved, and not loaded
    version: str = "an unsaved model"  # where it is stored, and the start of its checksum

    @property
    def learned(self) -> dict[str, RelationScorer | HostScorer]:
        return {name: each for name, each in self.scorers.items() if isinstance(each, RelationScorer | HostScorer)}

    @property
    def host_baseline(self) -> HostBaseline | None:
        """The baseline that all host scorers share."""
        return next((scorer.baseline for scorer in self.scorers.values() if isinstance(scorer, HostScorer)), None)

    def with_baselines(self, baseline: Baseline, hosts: HostBaseline | None) -> Model:
        scorers = {
            name: replace(scorer, baseline=hosts) if hosts and isinstance(scorer, HostScorer) else scorer
            for name, scorer in self.scorers.items()
        }
        return replace(self, scorers=scorers, baseline=baseline)

    def on(self, device: torch.device) -> Model:
        moved = {
            name: replace(each, detector=deepcopy(each.detector).to(device)) for name, each in self.learned.items()
        }
        return replace(self, scorers=self.scorers | moved)

    def without(self, names: Collection[str]) -> Model:
        if not (scorers := {name: scorer for name, scorer in self.scorers.items() if name not in names}):
            raise ZeekmlError(f"no scorer is left without {', '.join(names)}; this model has {', '.join(self.scorers)}")
        return replace(self, scorers=scorers)
