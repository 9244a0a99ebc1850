"""What a host has lately done that training never saw, from the state that the daemon or `score` left."""

from pathlib import Path

import numpy as np

from zeekml.incidents.recent_flows import FAILED, FLOWS, WHOLE, new_recent_flows
from zeekml.logs.flows import Direction
from zeekml.state_files import read_record, restore_tables
from zeekml.summaries.calls import NEW
from zeekml.summaries.clock import new_clock
from zeekml.tables import Table
from zeekml.units import DAY


def new_relations(state: Path, model: Path, address: tuple[int, ...]) -> tuple[float, Table] | None:
    """Return when the saved traffic ends, and the host's new relations in its last day, if any is saved."""
    runs = sorted((state / "runs").glob("*.safetensors"), reverse=True)  # a name begins with the time of its last flow
    latest = next((path for path in runs if read_record(path)["model"] == str(model.resolve())), None)
    found = []
    for path in [
        *state.glob("context.safetensors"),
        *state.glob("shard-*/context.safetensors"),
        *filter(None, [latest]),
    ]:
        clock, outward, inward = new_clock(), new_recent_flows(inbound=False), new_recent_flows(inbound=True)
        restore_tables(path, {"clock": clock} | outward.named("streaks") | inward.named("inbound_streaks"))
        relations = np.concatenate([recent.of_host(address) for recent in (outward, inward)])
        found.append((len(relations) > 0, float(clock["now"][0]), relations))
    if not found:
        return None
    _, now, relations = max(found, key=lambda each: each[:2])
    totals, is_inbound = relations["totals"][:, WHOLE], relations["direction"] == Direction.INBOUND
    is_unanswered = is_inbound & (totals[:, FAILED] == totals[:, FLOWS])
    return now, relations[(relations["marks"] & NEW > 0) & (relations["ended"] > now - DAY) & ~is_unanswered]
