"""Summarising notices that come in crowds.

A crowd is a day's notices of one type, perhaps about one host, service or port. Once a crowd has used its allowance,
further notices are held back and counted in a summary. Each has its own allowance, so one cannot use up another's.
"""

from dataclasses import asdict, dataclass, field, replace
from typing import Any

from zeekml.constants import ALIKE_NOTICES, CROWD_GROWTH
from zeekml.incidents.incident import Incident
from zeekml.incidents.notice import Notice, shared_incident
from zeekml.units import DAY, counted, format_time

_EXAMPLES = 3


@dataclass
class _Crowd:
    began: float
    raised: int = 0
    held: int = 0
    reported: int = 0
    summaries: int = 0
    incidents: list[str] = field(default_factory=list)  # those that were raised
    examples: list[str] = field(default_factory=list)
    continuing: bool = False  # it overflowed the day before, so its reminders are held back too

    def is_full(self, notice: Notice, most: float) -> bool:
        return self.raised >= most or (self.continuing and notice.number > 1)


class Crowds:
    """The current crowds, the oldest first. Each lasts a day from its first notice."""

    def __init__(self) -> None:
        self._crowds: dict[str, _Crowd] = {}

    def admit(self, notices: list[Notice], clock: float, notices_per_day: float) -> tuple[list[Notice], list[Notice]]:
        """Return the notices to raise, summaries among them, and those held back. `clock` is the batch's last."""
        raised, held = [], []
        for notice in notices:
            raised += self._expire(notice.ts)
            allowances = _allowances(notice, notices_per_day) if notice.has_flow else {}
            full = [
                name
                for name, most in allowances.items()
                if name in self._crowds and self._crowds[name].is_full(notice, most)
            ]
            if notice.is_worse:  # it uses no allowance, and is raised only if its incident was
                is_held = any(notice.incident not in self._crowds[name].incidents for name in full)
                raised += [notice] * (not is_held)
                continue
            if not full:
                for name in allowances:
                    crowd = self._crowds.setdefault(name, _Crowd(notice.ts))
                    crowd.raised += 1
                    crowd.incidents.append(notice.incident)
                raised.append(notice)
                continue
            crowd = self._crowds[name := full[0]]
            crowd.held += 1
            crowd.examples = [*crowd.examples, f"{notice.src} to {notice.evidence.get('domain', notice.dst)}"][
                -_EXAMPLES:
            ]
            held.append(replace(notice, evidence=notice.evidence | {"summary": shared_incident(name, crowd.began)}))
            if crowd.held >= CROWD_GROWTH * crowd.reported and not (crowd.continuing and notice.number > 1):
                raised.append(_summarise(name, crowd, notice.ts))
        return raised + self._expire(clock), held

    def finish(self, clock: float) -> list[Notice]:
        return [_summarise(name, crowd, clock) for name, crowd in self._crowds.items() if crowd.held > crowd.reported]

    def to_save(self) -> list[Any]:
        return [[name, asdict(crowd)] for name, crowd in self._crowds.items()]

    def restore(self, saved: list[Any]) -> None:
        self._crowds = {name: _Crowd(**crowd) for name, crowd in saved}

    def _expire(self, clock: float) -> list[Notice]:
        summaries = []
        while self._crowds:
            name, crowd = next(iter(self._crowds.items()))
            if abs(clock - crowd.began) < DAY:
                break
            del self._crowds[name]
            if crowd.held > crowd.reported:
                summaries.append(_summarise(name, crowd, crowd.began + DAY))
            if crowd.held:
                self._crowds[name] = _Crowd(crowd.began + DAY, continuing=True)
        return summaries


def _allowances(notice: Notice, notices_per_day: float) -> dict[str, float]:
    """Return the notice's crowds and their allowances, the narrowest first. If held, it counts in just one."""
    port, kind = notice.service, f"of type {notice.kind}"
    return {
        f"{kind} about {notice.evidence['host']}": ALIKE_NOTICES,
        f"{kind} for calls to {notice.evidence.get('domain', notice.dst)} on {port}": ALIKE_NOTICES,
        f"{kind} on {port}": 8 + 2 * notices_per_day,
        kind: 16 + 4 * notices_per_day,
    }


def _summarise(name: str, crowd: _Crowd, ts: float) -> Notice:
    crowd.reported, crowd.summaries = crowd.held, crowd.summaries + 1
    incident = shared_incident(name, crowd.began)
    msg = (
        f"{counted(crowd.held, 'more notice')} {name} since {format_time(crowd.began)}, beyond the {crowd.raised} "
        f"raised one by one; most recently {', '.join(crowd.examples)}"
    )
    sub = f"incident {incident}; zeekml explain lists each"
    return Notice(ts, "ZeekML::Summary", msg, incident, Incident(crowd.began, ts), crowd.summaries, sub)
