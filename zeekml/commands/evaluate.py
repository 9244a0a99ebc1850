"""`zeekml evaluate`."""

import json
from pathlib import Path

import click

from zeekml.commands import options
lazy from zeekml.commands.output_file import check_outputs, output_file
lazy from zeekml.commands.terminal import progress_bars, warn
lazy from zeekml.models.device import prepare_device
lazy from zeekml_training.evaluation import results
lazy from zeekml_training.evaluation.dataset import load_dataset
lazy from zeekml_training.evaluation.plots import plot_evaluation
lazy from zeekml_training.evaluation.published import PaperTrial, without_gaps_and_copies
lazy from zeekml_training.evaluation.sensor import SensorTrial
lazy from zeekml_training.evaluation.tables import find_tables

_EXPERIMENTS = ("baselines", "ablation", "contamination", "quantization", "timing")


@click.command()
@click.argument("train")
@click.argument("test")
@click.option("--label", required=True, metavar="COLUMN", help="The column that says whether a row is an attack.")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
@click.option("--plots", type=options.FILE, help="Write the plots here, as one HTML page.")
@click.option("--experiment", "experiments", multiple=True, type=click.Choice(_EXPERIMENTS), help="Run this too.")
@click.option("--attacks", metavar="TABLE", help="Attack rows for the contamination experiment.  [default: TRAIN's]")
@click.option("--drop", multiple=True, metavar="COLUMNS", help="Leave these inputs out, separated by commas.")
@click.option(
    "--window",
    type=click.IntRange(1, 32),
    default=1,
    show_default=True,
    help="Consecutive rows in a sequence model's window. Raise it only for tables in time order.",
)
@click.option("--seeds", type=click.IntRange(1, 100), default=3, show_default=True, help="Runs, from --seed on.")
@options.detectors
@options.preset
@options.device
@options.seed
def evaluate(
    train: str,
    test: str,
    label: str,
    as_json: bool,
    plots: Path | None,
    experiments: tuple[str, ...],
    attacks: str | None,
    drop: tuple[str, ...],
    window: int,
    seeds: int,
    detectors: tuple[str, ...],
    preset: str,
    device: str,
    seed: int,
) -> None:
    """Measure the detectors on labelled tables or labelled conn logs.

    TRAIN and TEST are each a file, a folder or a quoted glob. Only TRAIN's normal rows are learned, and they alone set
    the thresholds. Give one table twice to have it split.
    """
    sources, where = [find_tables(argument) for argument in (train, test, attacks or train)], prepare_device(device)
    check_outputs([plots] if plots else [], [source.path for found in sources for source in found])
    data = load_dataset(sources, label, [name for names in drop for name in names.split(",")], ordered=window > 1)
    data = without_gaps_and_copies(data) if preset == "paper" else data
    warn(data.notes)
    with progress_bars() as bars:
        trial = (PaperTrial if preset == "paper" else SensorTrial)(data, seed, where, detectors, window)
        evaluation = results.evaluate(trial, seeds, set(experiments), bars.stage("Evaluating"))
    click.echo(json.dumps(evaluation.results) if as_json else "\n".join(results.describe(evaluation, seeds)))
    if plots:
        with output_file(plots) as file:
            file.write(plot_evaluation(evaluation).encode())
