"""`zeekml train` and `zeekml demo`."""

import math
from contextlib import nullcontext
from pathlib import Path
lazy from tempfile import TemporaryDirectory

import click

from zeekml.commands import options
from zeekml.logs.columns import Names
lazy from zeekml.commands.demo import run_demo
lazy from zeekml.commands.training import end_of_training, train_into
lazy from zeekml.daemon.inbox import reporting_failure
lazy from zeekml.incidents.allowlist import read_allowlist
lazy from zeekml.incidents.evidence_store import EvidenceStore
lazy from zeekml.logs.exclusions import parse_exclusions
lazy from zeekml.logs.locality import parse_local_nets
lazy from zeekml.models.device import prepare_device
lazy from zeekml.names.reader import open_named_log
lazy from zeekml_training.learn import Plan


@click.command()
@options.logs
@options.model
@click.option(
    "--exclude",
    multiple=True,
    metavar="HOST|START..END",
    help="Learn nothing from this host, network or period; HOST@START..END joins them.",
)
@click.option(
    "--remember",
    type=options.SPAN,
    help="Keep what earlier versions learned in so long, as 28d, and without --since read only later flows.",
)
@click.option("--learn-alerted", is_flag=True, help="Learn even what this folder's models raised notices for.")
@click.option("--force", is_flag=True, help="Put the new version in use even if it is clearly worse.")
@click.option("--notify", is_flag=True, help="Have the daemon raise a notice if no new version is put in use.")
@options.allowlist
@options.state
@options.notices_per_day
@options.local_nets
@options.detectors
@options.preset
@options.jobs
@options.cluster
@options.device
@options.seed
def train(
    logs: tuple[str, ...],
    since: float,
    until: float,
    columns: Names,
    folder: Path,
    exclude: tuple[str, ...],
    remember: float | None,
    learn_alerted: bool,
    force: bool,
    notify: bool,
    allowlist: Path | None,
    state: Path,
    notices_per_day: float | None,
    local_nets: tuple[str, ...],
    detectors: tuple[str, ...],
    preset: str,
    jobs: int,
    cluster: str | None,
    device: str,
    seed: int,
) -> None:
    """Learn a network's normal traffic from conn logs.

    LOG is a file, a folder such as Zeek's archive, a glob, or - for standard input. It needs no labels. Earlier
    versions of the model stay in its folder.
    """
    with reporting_failure(state) if notify else nullcontext():
        locality, rules = parse_local_nets(local_nets), read_allowlist(options.allowlist_path(allowlist, state))
        try:
            exclusions = parse_exclusions(exclude)
        except ValueError as error:
            raise click.BadParameter(str(error), param_hint="--exclude") from None
        plan = Plan(prepare_device(device), seed, notices_per_day, detectors, preset, rules)
        since = end_of_training(folder) if remember and math.isinf(since) else since
        with open_named_log(logs, since, until, columns) as log:
            log.exclusions = exclusions
            train_into(
                folder,
                log,
                locality,
                plan,
                EvidenceStore(state),
                learn_alerted=learn_alerted,
                force=force,
                remember_for=remember,
                jobs=jobs,
                cluster=cluster,
            )


@click.command()
@click.option("--keep", type=click.Path(file_okay=False, path_type=Path), help="Keep the logs, model and notices here.")
@options.device
@options.seed
def demo(keep: Path | None, device: str, seed: int) -> None:
    """Train on a simulated network, then catch simulated attacks in it."""
    with TemporaryDirectory(prefix="zeekml-demo-") as scratch:
        run_demo(keep or Path(scratch), device, seed)
