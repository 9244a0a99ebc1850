"""Whether a new model is clearly worse than the one in use."""

import polars as pl

from zeekml.engine import Engine
from zeekml.incidents.allowlist import Rule
from zeekml.logs.damage import Damage
from zeekml.logs.flows import Flows
from zeekml.logs.rows import check_rows
from zeekml.scoring.model import Model
from zeekml.simulator.attacks import lay_attacks
from zeekml.simulator.conn_log import conn_rows
from zeekml.simulator.office import Office
from zeekml.units import DAY, counted, format_duration

from .learn import Learned

_CHANCE_INCIDENTS = 5
_CHANCE_MISSES = 1


def compare(learned: Learned, current: Model, rules: tuple[Rule, ...]) -> tuple[str, list[str]]:
    """Return the comparison in words, and each way in which the new model is clearly worse."""
    new, recent = learned.model, learned.recent()
    flows = sum(len(batch) for batch, _ in recent)
    # The new model is not let know these flows, or it would find them all familiar.
    noise = _incidents(recent, rules)
    usual = _incidents([(batch, current) for batch, _ in recent], rules)
    drills = [_flows(attack.flows) for attack in lay_attacks(Office(8, seed=0), hour=0)]
    caught, before = (sum(_incidents([(drill, m)], ()) > 0 for drill in drills) for m in (new, current))
    worse = []
    if noise > 2 * usual + _CHANCE_INCIDENTS + current.budget.notices_per_day * new.budget.days / 4:
        worse.append(f"it finds {counted(noise, 'incident')} in recent traffic, against {usual}")
    if caught < before - _CHANCE_MISSES:
        worse.append(f"it catches {caught} of {len(drills)} simulated attacks, against {before}")
    if not new.budget.covers_a_day and new.budget.days < current.budget.days / 4:
        spans = [format_duration(model.budget.days * DAY) for model in (new, current)]
        worse.append(f"it learned from {spans[0]} of traffic, against {spans[1]}")
    text = (
        f"{counted(noise, 'incident')} in the last {flows:,} flows, and {caught} of {len(drills)} simulated attacks "
        f"caught; the model in use has {usual} and {before}"
    )
    return text, worse


def _incidents(batches: list[tuple[Flows, Model]], rules: tuple[Rule, ...]) -> int:
    engine, incidents = None, set()
    for flows, model in batches:
        engine = engine or Engine(model, rules)
        engine.model = model
        result = engine.process(flows)
        incidents |= {n.incident for n in result.notices + result.unraised if n.has_flow and n.outcome != "muted"}
    return len(incidents)


def _flows(attack: pl.DataFrame) -> Flows:
    return check_rows(pl.concat(conn_rows([attack])).with_row_index("line"), "a simulated attack", Damage())
