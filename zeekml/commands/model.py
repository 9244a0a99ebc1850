"""`zeekml model`."""

import json
from contextlib import suppress
from pathlib import Path

import click

from zeekml.commands import options
from zeekml.errors import ZeekmlError
from zeekml.units import DAY, format_duration, format_time
from zeekml.versions import current_version, list_versions, read_version, roll_back, use_version
lazy from zeekml.models.device import prepare_device
lazy from zeekml.scoring.describe import model_facts
lazy from zeekml.store import load_model

_VERSION = click.IntRange(1)


@click.group()
def model() -> None:
    """List, inspect and choose among a model's versions.

    A running daemon takes the chosen one within seconds.
    """


@model.command("list")
@options.model
def list_(folder: Path) -> None:
    """List the versions, with * at the one in use."""
    current = None
    with suppress(*[ZeekmlError] * bool(list_versions(folder))):  # list them even if `current` is lost
        current = current_version(folder)
    for version in list_versions(folder):
        try:
            manifest = read_version(folder, version).manifest
            training, span = manifest["training"], format_duration(manifest["budget"]["days"] * DAY)
            text = f"{training['flows']:,} flows in {span}, to {format_time(training['last'])}"
            text += "; held back as worse" * bool(training.get("worse"))
        except ZeekmlError as error:
            text = str(error)
        click.echo(f"{'*' if version == current else ' '} {version:>3}  {text}")


@model.command()
@click.argument("version", type=_VERSION, required=False)
@options.model
@click.option("--json", "as_json", is_flag=True, help="Print all that its model.json holds.")
def show(version: int | None, folder: Path, as_json: bool) -> None:
    """Show what a version learned from; by default, the one in use."""
    if as_json:
        click.echo(json.dumps(read_version(folder, version).manifest))
        return
    facts = model_facts(load_model(read_version(folder, version).path, prepare_device("cpu")))
    click.echo("\n".join(f"{title + ':':<11}" + f"\n{'':<11}".join(lines) for title, lines in facts.items()))


@model.command()
@click.argument("version", type=_VERSION)
@options.model
def use(version: int, folder: Path) -> None:
    """Put a version in use."""
    use_version(folder, version)
    click.echo(f"Version {version} is now in use.")


@model.command()
@options.model
def rollback(folder: Path) -> None:
    """Go back to the version that was in use before."""
    click.echo(f"Version {roll_back(folder)} is in use again.")
