"""Each detector's sizes and training schedule. docs/models.md and docs/papers.md give the reasons."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from zeekml.models.kinds import SOVAE


@dataclass(frozen=True)
class Schedule:
    """Either `steps` random batches under a cosine decay, or the papers' `epochs` over all rows."""

    batch: int
    rate: float
    steps: int = 0  # fixed, so that a small log is fitted as well as a large one and no log takes longer
    epochs: int = 0
    decay: float = 1.0  # of the rate, every 25 epochs
    som_rate: float = 0.0  # of equation 3; without it, the SOMs take the batch rule
    # The quantile of its rows to which a neuron is raised. A sensor needs none: its baseline takes the high end off.
    high_end: float = 0.0

    def shortened(self, times: int) -> Schedule:
        return replace(self, steps=math.ceil(self.steps / times), epochs=math.ceil(self.epochs / times))


@dataclass(frozen=True)
class Recipe:
    schedule: Schedule
    sizes: Mapping[str, Any] = field(default_factory=dict)  # where they differ from the detector's defaults


Preset = Mapping[str, Recipe]

_HOSTS = Schedule(batch=64, rate=1e-2, steps=240)
SENSOR: Preset = {
    SOVAE: Recipe(Schedule(batch=128, rate=1e-2, steps=300), {"side_i": 10, "side_ii": 5, "latent": 4, "beta": 3e-4}),
    "cnn_bilstm_ae": Recipe(_HOSTS, {"width": 8}),
    "lstm_ae": Recipe(_HOSTS),
    "denoising_lstm_ae": Recipe(_HOSTS, {"noise": 0.1}),
}

# For the plain autoencoders that SOVAE's paper compares itself with. It gives no schedule for them.
BASELINE = Schedule(batch=256, rate=6e-3, steps=800)

_TABLE_6 = Schedule(batch=128, rate=1e-2, epochs=10)
PAPER: Preset = {
    SOVAE: Recipe(Schedule(batch=2048, rate=6e-3, epochs=150, decay=0.98, som_rate=1e-5), {"rho": 1.0}),
    "cnn_bilstm_ae": Recipe(_TABLE_6, {"width": 128, "kernel": 1, "convolutions": 1}),
    "lstm_ae": Recipe(_TABLE_6, {"width": 128, "sigmoid": True}),
    "denoising_lstm_ae": Recipe(_TABLE_6, {"width": 128, "sigmoid": True, "noise": 0.1}),
}
