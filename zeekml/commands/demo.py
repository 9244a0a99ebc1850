"""The demo: a simulated day to learn from, and another with attacks in it."""

from functools import partial
from pathlib import Path

import click

from zeekml.commands.scoring import Outputs, score_log
from zeekml.commands.training import train_into
from zeekml.engine import Engine
from zeekml.errors import ZeekmlError
from zeekml.incidents.evidence_store import EvidenceStore
from zeekml.logs.locality import Locality
from zeekml.logs.reader import open_log
from zeekml.models.device import prepare_device
from zeekml.simulator.attacks import lay_attacks, lay_quiet_attacks
from zeekml.simulator.conn_log import write_conn_log
from zeekml.simulator.office import Office
from zeekml.store import load_model
from zeekml_training.learn import Plan

_HOSTS = 40


def run_demo(folder: Path, device: str, seed: int) -> None:
    if folder.exists() and any(folder.iterdir()):
        raise ZeekmlError(f"{folder} is not empty; give --keep a new folder")
    folder.mkdir(parents=True, exist_ok=True)
    office, plan = Office(_HOSTS, seed), Plan(prepare_device(device), seed)
    loud, quiet = lay_attacks(office, hour=33), lay_quiet_attacks(office, hour=28)
    monday, tuesday = folder / "monday.log", folder / "tuesday.log"
    write_conn_log(monday, office.hours(range(24)))
    write_conn_log(tuesday, office.hours(range(24, 48)), [attack.flows for attack in loud + quiet])

    click.secho(f"All traffic here is simulated: an office of {_HOSTS} workstations. Learning its Monday.\n", bold=True)
    with open_log([str(monday)]) as log:
        train_into(folder / "model", log, Locality(), plan, EvidenceStore(folder))
    for title, attacks in (("Loud attacks in its Tuesday:", loud), ("Quiet ones:", quiet)):
        click.secho(f"\n{title}", bold=True)
        click.echo("\n".join(f"  {attack.story}" for attack in attacks))
    click.secho("\nScoring Tuesday.\n", bold=True)
    with open_log([str(tuesday)]) as log:
        new_engine = partial(Engine, load_model(folder / "model", plan.device), ())
        score_log(log, new_engine, folder / "model", folder, Outputs(folder / "notice.log"), afresh=True)
