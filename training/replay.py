"""A dry run over the training log, which sets the threshold and foretells the rate of notices."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace

from zeekml.alerts.episodes import Episodes
from zeekml.alerts.notice import Notice
from zeekml.features.knowledge import Knowledge
from zeekml.logs.flows import Flows
from zeekml.models.model import Model
from zeekml.pipeline import Pipeline
from zeekml.units import DAY

_THRESHOLDS = (1.0, 1.1, 1.2, 1.35, 1.5, 1.75)
_HOSTS_PER_DAILY_NOTICE = 250
_CHANCE_NOTICES = 4  # so few say nothing of the rate, however short the log
_EXAMPLES = 5


@dataclass(frozen=True)
class Replay:
    threshold: float
    notices: int
    examples: list[Notice]
    daily_low: float
    daily_high: float


def replay(model: Model, batches: Iterable[tuple[Flows, Knowledge]], seconds: float, hosts: int) -> Replay:
    """Take the lowest threshold whose notices an analyst could bear."""
    pipeline = Pipeline(replace(model, threshold=_THRESHOLDS[0]))
    higher = [(Episodes(model.seed), threshold) for threshold in _THRESHOLDS[1:]]
    counts = [0] * len(_THRESHOLDS)
    examples: list[list[Notice]] = [[] for _ in _THRESHOLDS]
    for flows, knowledge in batches:
        pipeline.model = replace(pipeline.model, knowledge=knowledge)
        result = pipeline.process(flows)
        raised = [result.notices, *(episodes.add(result.evidence, threshold) for episodes, threshold in higher)]
        for rung, notices in enumerate(raised):
            counts[rung] += len(notices)
            examples[rung] += notices[: _EXAMPLES - len(examples[rung])]
    days = max(seconds, 1) / DAY
    bearable = _CHANCE_NOTICES + days * (1 + hosts / _HOSTS_PER_DAILY_NOTICE)
    # What even the highest threshold reports is likely a real attack, and no reason to raise the bar.
    rung = next(rung for rung, count in enumerate(counts) if count - counts[-1] <= bearable)
    low, high = _poisson_interval(counts[rung])
    return Replay(_THRESHOLDS[rung], counts[rung], examples[rung], low / days, high / days)


def _poisson_interval(count: int) -> tuple[float, float]:
    """About 95%: the square root of a Poisson count has a standard deviation of one half."""
    return max(math.sqrt(count) - 0.98, 0) ** 2, (math.sqrt(count + 1) + 0.98) ** 2
