"""Bringing what an earlier release stored up to the present formats. The files themselves are left as they are."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from zeekml.models.kinds import COUNTERS, SCORERS
from zeekml.summaries.measures import TOTALS, Kind

Tensors = dict[str, NDArray[Any]]

# Format 2's names for what is still counted, where they differ.
_RENAMED = {
    "channel_flows_minute": "flows_minute",
    "channel_flows_hour": "flows_hour",
    "channel_sent_hour": "sent_hour",
    "spells": "returns",
}
_BEHAVIOURS = ("scan", "flood", "beacon", "transfer", "inbound_flood")  # format 2's, in its order
_KINDS = ((Kind.PROBING,), (Kind.RATE,), (Kind.RHYTHM,), (Kind.SENDING, Kind.STAYING), (Kind.RATE,))


def upgrade_model(manifest: dict[str, Any], tensors: Tensors) -> tuple[dict[str, Any], Tensors]:
    """Format 2's networks scored single flows, and cannot score summaries. Its peaks are all that the counters need."""
    if manifest["format_version"] > 2:
        return manifest, tensors
    peaks = {
        name.removeprefix("knowledge."): values for name, values in tensors.items() if name.startswith("knowledge.")
    }
    keys, flows = peaks.pop("keys"), peaks.pop("flows")
    upgraded = {f"baseline.usual.{_RENAMED.get(name, name)}": values for name, values in peaks.items()}
    # It did not count hours or hosts, and took all that it had seen for familiar.
    upgraded |= {"baseline.keys": keys, "baseline.seen.flows": flows, "baseline.seen.hours": np.ones_like(flows)}
    room = np.ones((len(tensors["habits.hosts"]), len(Kind)), np.float32)
    for habit, kinds in zip(tensors["habits.bars"].T, _KINDS, strict=False):
        room[:, kinds] = np.maximum(room[:, kinds], habit[:, None])
    upgraded |= {"baseline.seen.members": np.full_like(flows, 2)}
    upgraded |= {"busy_hosts.sides": tensors["habits.hosts"], "busy_hosts.room": room}
    bars = {name: min(member["bars"][name] for member in manifest["members"].values()) for name in _BEHAVIOURS}
    return manifest | {"scorers": {COUNTERS: {"errors_of_one": bars}}}, upgraded


def upgrade_state(version: int, tensors: Tensors) -> Tensors:
    """A table's slots are under its name, and each field's values under TABLE.FIELD. A missing field is left at 0."""
    if version > 2:
        return tensors
    tables = {
        "clock": "clock", "tried": "tried", "routes": "routes", "hosts": "probers", "channels": "relations",
        "strangers": "inbound_relations", "episodes": "incidents", "muted_episodes": "muted_incidents",
    }  # fmt: skip
    upgraded = {
        tables[table] + dot + _RENAMED.get(field, field): values
        for name, values in tensors.items()
        for table, dot, field in [name.partition(".")]
        if table in tables
    }
    for table in upgraded.keys() & {"relations", "inbound_relations"}:
        nothing = np.zeros(len(upgraded[table]), np.float32)
        upgraded[f"{table}.calls"] = upgraded[f"{table}.visits"]
        upgraded[f"{table}.totals"] = np.stack([upgraded.get(f"{table}.{each.name}", nothing) for each in TOTALS], 1)
        upgraded[f"{table}.visit"], upgraded[f"{table}.gap"] = (
            upgraded[f"{table}.starts"][:, -1],
            upgraded[f"{table}.period"],
        )
        upgraded[f"{table}.returned"] = upgraded[f"{table}.spell"]
        # An open incident's record goes on from its relation's count, which is the last streak's first total.
        streaks, totals = table.replace("relations", "streaks"), np.zeros((len(nothing), 4, 4), np.float32)
        totals[:, -1, 0] = upgraded[f"{table}.flows"]
        upgraded |= {streaks + field: upgraded[table + field] for field in ("", ".key", ".worth")}
        upgraded |= {f"{streaks}.ended": upgraded[f"{table}.latest"], f"{streaks}.totals": totals}
        upgraded[f"{streaks}.began"] = upgraded[f"{table}.first"][:, None]
    for table in upgraded.keys() & {"incidents", "muted_incidents"}:
        highest = upgraded[f"{table}.peaks"].max((1, 2), initial=0)
        upgraded[f"{table}.peaks"] = np.outer(highest, np.array(SCORERS) == COUNTERS)
        upgraded[f"{table}.parts"] = np.full(len(highest), 2**32 - 1, np.uint32)  # a scan took in all its probes
    return upgraded


def upgrade_notice(fields: dict[str, Any]) -> dict[str, Any]:
    """Format 1 has no record of an incident's flows, so its count stays 0."""
    if "record" in fields:
        return fields
    evidence = _upgrade_evidence(fields["evidence"])
    host, ends = evidence.get("host", ""), {fields["src"], fields["dst"]}
    record = {"began": evidence.get("began", fields["ts"]), "ended": fields["ts"], "severity": "medium", "host": host}
    record |= {"score": evidence.get("score", 0.0), "peers": sorted(ends - {host, ""})}
    return fields | {"evidence": evidence, "record": record}


def _upgrade_evidence(evidence: dict[str, Any]) -> dict[str, Any]:
    if "behaviour" not in evidence:  # only format 1 has it, and not for a summary
        return evidence
    measures, behaviour = evidence["measures"], evidence["behaviour"]
    from_many = behaviour == "inbound_flood" and measures["route_flows"] > 2 * measures["channel_flows_minute"]
    added = {"own_hours": 1 - measures["is_new_route"], "age": measures["channel_age"], "is_turned": 0.0}
    about = "host" if behaviour == "scan" else "service" if from_many else "relation"
    return evidence | {"about": about, "measures": measures | added}
