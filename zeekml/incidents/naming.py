"""Naming what a finding looks like. These rules choose a type, and never whether it is raised."""

from enum import IntEnum
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from zeekml.constants import LARGE_TRANSFER, SMALL_TRANSFER, SUDDEN_CALLS
from zeekml.logs.flows import Direction
from zeekml.scoring.findings import Findings, among, most_observed
from zeekml.summaries.measures import MEASURES, Kind


class Type(IntEnum):
    """Saved incidents hold these numbers."""

    Other = 0
    Scan = 1
    Beacon = 2
    Flood = 3
    Unusual_Transfer = 4
    Long_Connection = 5
    Collection = 6
    Lateral_Movement = 7
    Inbound_Session = 8


CALLS = (Type.Beacon, Type.Flood, Type.Other)
TRANSFERS = (Type.Unusual_Transfer, Type.Collection)
SESSIONS = (*TRANSFERS, Type.Long_Connection, Type.Lateral_Movement, Type.Inbound_Session)
_IS_SPREAD = among(*(measure.name for measure in MEASURES if measure.is_spread))
_SENDS = among("sent", "sent_hour", "uploads")
_SHORT_RATES = among("burst", "flows_minute", "flows_hour", "rush", "route_flows", "route_failures")


class Named(NamedTuple):
    findings: Findings
    types: NDArray[np.uint8]
    is_spread: NDArray[np.bool_]  # it is about a host and many peers

    def take(self, rows: NDArray[np.integer]) -> Named:
        return Named(self.findings.take(rows), self.types[rows], self.is_spread[rows])


def name_findings(findings: Findings) -> Named:
    found, calls, facts = findings.found, findings.calls, findings.facts
    mass = dict(zip(Kind, found["by_kind"].T.copy(), strict=True))
    inbound, internal = (calls["direction"] == way for way in (Direction.INBOUND, Direction.INTERNAL))
    calling = mass[Kind.RATE] + mass[Kind.RHYTHM]
    moving = np.maximum(mass[Kind.SENDING], mass[Kind.FETCHING])
    session = moving + mass[Kind.STAYING] + mass[Kind.ACCESS]
    sent = most_observed(found, _SENDS)
    is_sending = (
        (mass[Kind.SENDING] >= mass[Kind.FETCHING])
        & (mass[Kind.SENDING] >= mass[Kind.STAYING] / 3)
        & (sent >= SMALL_TRANSFER)
    )
    # Most of the relation's calls came just now, whatever went before.
    is_sudden = most_observed(found, _SHORT_RATES) >= np.maximum(facts["flows"] / 2, SUDDEN_CALLS)
    is_dense = (mass[Kind.RATE] > 3 * mass[Kind.RHYTHM]) | inbound | (facts["age"] < 2 * facts["flows"])
    is_fast = _SHORT_RATES.take(found["measures"].T[:3]).any(0) & (is_dense | is_sudden)
    is_access = (calls["is_access"] & ~facts["is_familiar"] | (mass[Kind.ACCESS] > 0)) & (sent < LARGE_TRANSFER)
    cases = (
        (calls["is_query"] & ~is_fast, Type.Other),
        (mass[Kind.PROBING] > np.maximum(calling, session), Type.Scan),
        (mass[Kind.VARIETY] > np.maximum(calling, session), Type.Other),
        ((calling > session) & is_fast, Type.Flood),
        ((calling > session) & ~inbound & (facts["own_hours"] == 0), Type.Beacon),
        ((calling > session) & ~inbound & (mass[Kind.RHYTHM] > mass[Kind.RATE]) & ~calls["is_lookup"], Type.Beacon),
        (calling > session, Type.Other),
        (calls["is_lookup"] & (sent < SMALL_TRANSFER) & (mass[Kind.STAYING] <= moving / 2), Type.Other),
        (internal & (mass[Kind.FETCHING] > session / 2), Type.Collection),
        (is_access & inbound, Type.Inbound_Session),
        (is_access & internal, Type.Lateral_Movement),
        (is_sending, Type.Unusual_Transfer),
        (inbound, Type.Inbound_Session),
        (mass[Kind.STAYING] > moving / 2, Type.Long_Connection),
        (mass[Kind.SENDING] > mass[Kind.FETCHING], Type.Unusual_Transfer),
    )
    types = np.select([case for case, _ in cases], [name for _, name in cases], Type.Other).astype(np.uint8)
    return Named(findings, types, _IS_SPREAD[found["measures"][:, 0]] | (types == Type.Scan))
