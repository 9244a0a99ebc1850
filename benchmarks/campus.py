"""`python -m benchmarks.campus` trains on a day of the simulated campus and scores the next week, with attacks."""

from collections import Counter
from pathlib import Path
from tempfile import TemporaryDirectory

import click

from zeekml.account import Account
from zeekml.commands.training import train_into
from zeekml.engine import Engine
from zeekml.incidents.evidence_store import EvidenceStore
from zeekml.incidents.ranking import rank_hosts
from zeekml.logs.locality import Locality
from zeekml.logs.reader import open_log
from zeekml.models.device import prepare_device
from zeekml.simulator.attacks import lay_attacks, lay_intrusion, lay_quiet_attacks
from zeekml.simulator.campus import Campus
from zeekml.simulator.conn_log import write_conn_log
from zeekml.store import load_model
from zeekml_training.learn import Plan


@click.command()
@click.option("--hosts", default=2000)
@click.option("--days", default=7)
@click.option("--seed", default=0)
def main(hosts: int, days: int, seed: int) -> None:
    campus = Campus(hosts, seed)
    attacks = [*lay_attacks(campus, hour=24 * days + 10), *lay_quiet_attacks(campus, hour=24 * days + 4)]
    attacks += (intrusion := lay_intrusion(campus, hour=24 * days + 9))
    names = {uid.encode(): attack.name for attack in attacks for uid in attack.flows["uid"]}
    with TemporaryDirectory() as scratch:
        path = Path(scratch, "conn.log")
        write_conn_log(path, campus.hours(range(24)))
        with open_log([str(path)]) as log:
            train_into(
                Path(scratch, "model"),
                log,
                Locality(),
                plan := Plan(prepare_device("cpu"), seed),
                EvidenceStore(Path(scratch)),
            )
        account = Account(Engine(load_model(Path(scratch, "model"), plan.device)))
        write_conn_log(path, campus.hours(range(24, 24 * (1 + days))), [attack.flows for attack in attacks])
        with open_log([str(path)]) as log:
            for flows in log:
                account.add(flows)
    account.close()
    attack_of = {notice.incident: names.get(notice.uid, "false") for notice in account.notices}
    counts = Counter[str]()
    for notice in account.notices:
        steps = [attack_of[incident] for incident in notice.record.incidents]
        click.echo(f"{notice.kind}: {notice.msg}" + f" {steps}" * bool(steps))
        counts["stories" if set(steps) - {"false"} else attack_of[notice.incident]] += 1
    click.echo(
        f"{account.mismatch.flows:,} flows: {counts['false'] / days:.1f} false notices a day, and "
        f"{account.counts.total() / days:.1f} more summarised, on a budget of "
        f"{account.engine.model.budget.notices_per_day:g}; "
        f"notices for the attacks: { ({attack.name: counts[attack.name] for attack in attacks}) }"
    )
    first = ", ".join(f"{host.address} ({host.score:.1f})" for host in rank_hosts(account.notices)[:4])
    click.echo(f"The intrusion: {intrusion[2].story}. The first hosts: {first}")


if __name__ == "__main__":
    main()
