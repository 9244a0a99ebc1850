"""`python -m benchmarks.months` lives through a simulated quarter: retrainings, a rollout, attacks and a rollback."""

from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import redirect_stderr, redirect_stdout
from io import StringIO
from pathlib import Path
from tempfile import TemporaryDirectory

import click
import numpy as np
import polars as pl

from zeekml.commands.main import main as zeekml
from zeekml.engine import Engine
from zeekml.incidents.allowlist import read_allowlist
from zeekml.incidents.evidence_store import EvidenceStore
from zeekml.incidents.notice import Notice
from zeekml.logs.reader import open_log
from zeekml.models.device import prepare_device
from zeekml.simulator.attacks import Attack, lay_quiet_attacks
from zeekml.simulator.conn_log import write_conn_log
from zeekml.simulator.office import MONDAY, Office
from zeekml.simulator.traffic import connections
from zeekml.store import load_model
from zeekml.units import HOUR

CONTROLLER, SLOW_CONTROLLER, AGENT = "203.0.113.9", "198.19.113.9", "198.18.7.7"
_SEED = 11


def _day(office: Office, day: int, rollout: int) -> Iterator[pl.DataFrame]:
    hours = range(24 * day, 24 * day + 24)
    for hour, flows in zip(hours, office.hours(hours), strict=True):
        random, start = np.random.default_rng([hour, 5]), MONDAY + hour * HOUR
        calls = start + 120 * (np.arange(30) + random.random(30) / 4)
        beacon = connections(random, calls, office.workstations[1], CONTROLLER, 443, sent=620, received=2800)
        polls = start + 300 * (random.random((len(office.workstations), 1)) + np.arange(12)).ravel()
        agents = connections(random, polls, office.workstations.repeat(12), AGENT, 8443, sent=900, received=300)
        hourly = np.array([start + 600 * random.random()])
        slow = connections(random, hourly, office.workstations[2], SLOW_CONTROLLER, 443, sent=700, received=900)
        yield pl.concat([flows, *[beacon, slow] * (day > 0), *[agents] * (day >= rollout)])


def live_through(
    work: Path, hosts: int, days: int, every: int, mute_after: int, attacks: Mapping[int, list[Attack]] = {}
) -> list[list[Notice]]:
    """Return each day's notices. The engine lasts throughout, as a daemon's does, and the rest is the commands."""
    office, rollout, rollback, by_day = Office(hosts, _SEED), days // 3, 2 * days // 3, []
    model, state, device = work / "model", work / "state", prepare_device("cpu")

    def run(*arguments: str | Path) -> None:
        with redirect_stdout(StringIO()), redirect_stderr(StringIO()):
            zeekml([*map(str, arguments), f"--model={model}"], standalone_mode=False)

    write_conn_log(work / "conn.0.log", _day(office, 0, rollout))
    run("train", work / "conn.0.log", f"--state={state}")
    engine = Engine(load_model(model, device))
    for day in range(1, days + 1):
        write_conn_log(
            path := work / f"conn.{day}.log", _day(office, day, rollout), [each.flows for each in attacks.get(day, ())]
        )
        engine.model, engine.rules = load_model(model, device), read_allowlist(state / "allowlist")
        with open_log([str(path)]) as log:
            results = [engine.process(flows) for flows in log]
        by_day.append([notice for result in results for notice in result.notices])
        EvidenceStore(state).keep(
            [n for result in results for n in result.notices + result.unraised], engine.model.version
        )
        if day == rollout + mute_after:
            # It expires once a retraining has had the chance to learn it.
            until = MONDAY + 24 * (day + every) * HOUR
            (state / "allowlist").write_text(f"dst={AGENT} port=8443/tcp until={until:.0f}\n")
        if day % every == 0:
            run("train", *(work / f"conn.{each}.log" for each in range(day - every + 1, day + 1)), f"--state={state}")
        if day == rollback:
            run("model", "rollback")
    return by_day


def cause(notice: Notice) -> str:
    causes = {CONTROLLER: "beacon", SLOW_CONTROLLER: "hourly beacon"}
    return causes.get(notice.dst) or ("rollout" if AGENT in notice.msg else "other")


@click.command()
@click.option("--hosts", default=60)
@click.option("--mute-after", default=3, help="Days until the analyst marks the rollout as harmless.")
def main(hosts: int, mute_after: int) -> None:
    attacks = {day: lay_quiet_attacks(Office(hosts, _SEED), 24 * day + 2) for day in (20, 50, 80)}
    names = {uid.encode(): each.name for laid in attacks.values() for each in laid for uid in each.flows["uid"]}
    with TemporaryDirectory() as scratch:
        by_day = live_through(Path(scratch), hosts, days=91, every=7, mute_after=mute_after, attacks=attacks)
    for week in range(0, len(by_day), 7):
        counts = Counter(
            names.get(notice.uid) or cause(notice) for notices in by_day[week : week + 7] for notice in notices
        )
        click.echo(f"week {week // 7 + 1}: {dict(counts)}")
    click.echo(f"The last day: {[notice.msg for notice in by_day[-1]]}")


if __name__ == "__main__":
    main()
