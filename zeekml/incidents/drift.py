"""Drift: so many hosts have lost their familiar traffic that the network must have changed.

An outbreak is not drift, since its hosts go on doing what they did before.
"""

import math
from collections import Counter
from dataclasses import asdict, dataclass, field, replace
from typing import Any, NamedTuple

from zeekml.constants import STRONG
from zeekml.incidents.incident import Incident
from zeekml.incidents.notice import Notice, shared_incident
from zeekml.units import DAY, format_time

_REMIND = 7 * DAY
_MAX_HELD = 10_000


class Sign(NamedTuple):
    """A notice about a host that has lost its familiar traffic. Saved state holds the fields in this order."""

    ts: float
    kind: str
    service: str
    is_new_host: bool


@dataclass
class Drift:
    # The latest sign for each host and for each destination, the oldest first.
    hosts: dict[str, Sign] = field(default_factory=dict)
    destinations: dict[str, Sign] = field(default_factory=dict)
    held: dict[str, None] = field(default_factory=dict)  # incidents that are raised after all if they grow strong
    began: float = 0.0
    announced: int = 0

    def __post_init__(self) -> None:
        # Signs come back from saved state as plain lists.
        self.hosts = {host: Sign._make(sign) for host, sign in self.hosts.items()}
        self.destinations = {destination: Sign._make(sign) for destination, sign in self.destinations.items()}

    def admit(self, notice: Notice, is_due: bool, notices_per_day: float) -> tuple[list[Notice], list[Notice]]:
        """Return the notices to pass on, including any Drift notice, and those held back.

        A notice that is not due tells of an incident that has just become STRONG.
        """
        passed = []
        if is_due and not notice.is_worse and notice.evidence["measures"]["is_changed_host"]:
            drifting = self._observe(notice, 6 + math.ceil(2 * notices_per_day))
            self.began, self.announced = (self.began or notice.ts, self.announced) if drifting else (0.0, 0)
            if drifting and notice.ts >= self.began + self.announced * _REMIND:
                self.announced += 1
                passed.append(self._announce(notice.ts))
            if drifting and notice.record.score < STRONG:
                self.held[notice.incident] = None
                if len(self.held) > _MAX_HELD:  # the oldest is judged afresh at its next reminder
                    del self.held[next(iter(self.held))]
                return passed, [replace(notice, evidence=notice.evidence | {"summary": self._incident, "drift": True})]
        if is_due or notice.incident in self.held:
            self.held.pop(notice.incident, None)
            passed.append(notice)
        return passed, []

    def to_save(self) -> dict[str, Any]:
        return asdict(self)

    @property
    def _incident(self) -> str:
        return shared_incident("drift", self.began)

    def _observe(self, notice: Notice, needed: int) -> bool:
        """One host that calls many places is an attack, and many that call one place are a crowd. Drift needs both."""
        sign = Sign(notice.ts, notice.kind, notice.service, bool(notice.evidence["measures"]["is_new_host"]))
        for signs, key in (
            (self.hosts, notice.evidence["host"]),
            (self.destinations, notice.evidence.get("domain", notice.dst)),
        ):
            signs.pop(key, None)
            signs[key] = sign
            while len(signs) > needed or abs(notice.ts - next(iter(signs.values())).ts) > DAY:
                del signs[next(iter(signs))]
        return min(len(self.hosts), len(self.destinations)) >= needed

    def _announce(self, ts: float) -> Notice:
        signs = list(self.hosts.values())
        commonest = Counter(f"{sign.kind} on {sign.service}" for sign in signs).most_common(3)
        changes = ", ".join(f"{change} ({count})" for change, count in commonest)
        strangers = sum(sign.is_new_host for sign in signs)
        msg = (
            f"Traffic no longer resembles training: at least {len(signs)} hosts with little familiar traffic stood out "
            f"within a day, for as many destinations; most often {changes}"
            + f"; training never saw {strangers} of them"
            * bool(strangers)
        )
        sub = (
            f"incident {self._incident}; since {format_time(self.began)} such hosts' incidents are raised only "
            f"if they score {STRONG:g}, and zeekml explain lists the rest; mute what is harmless, then train again"
        )
        return Notice(ts, "ZeekML::Drift", msg, self._incident, Incident(self.began, ts), self.announced, sub)
