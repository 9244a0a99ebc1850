"""`python -m benchmarks.models` times the detectors alone, from arrays in memory to errors in memory."""

import time
from collections.abc import Callable
from dataclasses import replace

import click
import numpy as np
import torch

from benchmarks.machine import describe_machine
from zeekml.models.device import prepare_device
from zeekml.models.kinds import DEFAULT_DETECTORS, SOVAE
from zeekml.scoring import hosts, relations
from zeekml.summaries.measures import STEPS
from zeekml_training.calibration import PAIRS
from zeekml_training.fitting import fit_detector
from zeekml_training.presets import PAPER, SENSOR, Recipe

_TABLE_COLUMNS = 40
_FITTED_ROWS = 16_384
_SECONDS = 1.0  # the input is doubled until scoring it takes this long


def _seconds(work: Callable[[], object], device: torch.device) -> float:
    start = time.perf_counter()
    work()
    if device.type == "cuda":
        torch.cuda.synchronize()
    return time.perf_counter() - start


def _rates(name: str, recipe: Recipe, shape: tuple[int, ...], device: torch.device) -> str:
    """Values are random, which does not affect the time."""
    x = np.random.default_rng(0).random((_FITTED_ROWS, *shape), np.float32)
    schedule = replace(recipe.schedule, epochs=min(recipe.schedule.epochs, 1))
    recipe, features_ii = replace(recipe, schedule=schedule), shape[-1] // 3
    detector = fit_detector(
        name, x, replace(recipe, schedule=schedule.shortened(100)), 0, device, features_ii=features_ii
    )
    fitting = _seconds(lambda: fit_detector(name, x, recipe, 0, device, features_ii=features_ii), device)
    fitted = schedule.steps * schedule.batch + schedule.epochs * len(x)
    detector.errors(x)
    while (scoring := _seconds(lambda x=x: detector.errors(x), device)) < _SECONDS and x.nbytes < 2**29:  # type: ignore[misc]
        x = np.concatenate([x, x])
    return f"fits {fitted / fitting:>11,.0f} and scores {len(x) / scoring:>11,.0f} inputs a second"


@click.command()
@click.option("--device", "name", default="auto")
def main(name: str) -> None:
    device = prepare_device(name)
    click.echo(torch.cuda.get_device_name() if device.type == "cuda" else f"one of {describe_machine()}")
    sequence = DEFAULT_DETECTORS[1]
    for title, detector, recipe, shape in (
        (
            "sensor",
            SOVAE,
            replace(SENSOR[SOVAE], sizes={**SENSOR[SOVAE].sizes, "pairs": PAIRS}),
            (len(relations.FEATURES),),
        ),
        ("sensor", sequence, SENSOR[sequence], (STEPS, len(hosts.FEATURES))),
        ("paper", SOVAE, PAPER[SOVAE], (_TABLE_COLUMNS,)),
        ("paper", sequence, PAPER[sequence], (1, _TABLE_COLUMNS)),
        ("paper", sequence, PAPER[sequence], (STEPS, _TABLE_COLUMNS)),
    ):
        click.echo(f"{title:<7}{detector:<14}{shape!s:<9}{_rates(detector, recipe, shape, device)}")


if __name__ == "__main__":
    main()
