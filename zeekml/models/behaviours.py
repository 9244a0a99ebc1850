"""The kinds of behaviour that errors are sorted into. Each has a bar of its own, so one noisy habit hides no other."""

from dataclasses import dataclass

from zeekml.logs.flows import Direction

_FROM_INSIDE = (Direction.OUTBOUND, Direction.INTERNAL)


@dataclass(frozen=True)
class Behaviour:
    name: str
    note: str  # the type of its notices
    features: tuple[str, ...]
    directions: tuple[Direction, ...]
    # The least error that can be an incident, in natural-log units. Calibration can only raise it: a short or quiet
    # log would otherwise make anything at all look extreme.
    floor: float
    episode: str  # behaviours that share this make one notice
    key: str  # whose episode it is, as a field of KEYS


BEHAVIOURS = (
    Behaviour(
        "scan",
        "Scan",
        ("excess_probed_hosts", "excess_probed_ports", "excess_new_services"),
        _FROM_INSIDE,
        floor=2.4,
        episode="scan",
        key="host",
    ),
    Behaviour(
        "flood",
        "Flood",
        ("excess_burst", "excess_flows_minute", "excess_flows_hour", "excess_repeats"),
        (*_FROM_INSIDE, Direction.MULTICAST),
        floor=3.4,
        episode="calls",
        key="pair",
    ),
    Behaviour(
        "beacon",
        "Beacon",
        ("excess_visits", "excess_beats", "excess_repeats", "excess_spells"),
        _FROM_INSIDE,
        floor=3.4,
        episode="calls",
        key="pair",
    ),
    Behaviour(
        "transfer",
        "Unusual_Transfer",
        ("excess_busy_seconds", "excess_sent_hour"),
        (*_FROM_INSIDE, Direction.INBOUND),
        floor=2.8,
        episode="transfer",
        key="pair",
    ),
    Behaviour(
        "inbound_flood",
        "Flood",
        ("excess_burst", "excess_flows_minute", "excess_route_flows", "excess_route_failures"),
        (Direction.INBOUND,),
        floor=2.8,
        episode="inbound",
        key="route",
    ),
    # Its evidence is not any feature's error, but a streak of flows that are odd in their context.
    Behaviour("streak", "Other", (), _FROM_INSIDE, floor=3.0, episode="calls", key="pair"),
)
SCAN, STREAK = map([kind.name for kind in BEHAVIOURS].index, ("scan", "streak"))
