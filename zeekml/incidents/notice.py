"""A notice."""

import hashlib
import secrets
import time
from dataclasses import dataclass, field
from typing import Any

from zeekml.incidents.incident import Incident, Severity
from zeekml.logs.flows import Proto, port_name
from zeekml.logs.zeek_tsv import escape

# By key of the evidence.
_OUTCOMES = {"rule": "muted", "summary": "summarised", "in_training": "left out of training", "lead": "found by a hunt"}
OUTCOMES = ("raised", *_OUTCOMES.values())
STORY = "ZeekML::Story"


@dataclass(frozen=True)
class Notice:
    """The endpoints are those of the flow that raised it. One about zeekml itself has none."""

    ts: float
    note: str
    msg: str
    incident: str
    record: Incident
    number: int = 1  # within the incident; later ones are reminders, or say that it has become worse
    sub: str = ""
    uid: bytes = b""
    src: str = ""
    src_port: int = 0
    dst: str = ""
    dst_port: int = 0
    proto: str = ""
    evidence: dict[str, Any] = field(default_factory=dict)  # all that `zeekml explain` shows, as JSON

    @property
    def identifier(self) -> str:
        """The same for two copies of one notice."""
        return f"{self.incident}.{self.number}"

    @property
    def kind(self) -> str:
        return self.note.removeprefix("ZeekML::")

    @property
    def service(self) -> str:
        return port_name(self.dst_port, Proto[self.proto.upper()])

    @property
    def has_flow(self) -> bool:
        return bool(self.src)

    @property
    def is_worse(self) -> bool:
        return "is_worse" in self.evidence

    @property
    def outcome(self) -> str:
        return next((outcome for key, outcome in _OUTCOMES.items() if key in self.evidence), "raised")

    def as_json(self) -> dict[str, Any]:
        told = {"uid": escape(self.uid) if self.uid else "", "type": self.kind, "outcome": self.outcome}
        return {name: value for name, value in vars(self).items() if name != "record"} | told | self.record.as_json()


def shared_incident(name: str, began: float) -> str:
    """Return the id of a notice that stands for many."""
    return "Z" + hashlib.sha256(f"{name} {began:.0f}".encode()).hexdigest()[:10]


def status_notice(kind: str, msg: str, incident: str = "") -> Notice:
    record = Incident(now := time.time(), now, Severity.LOW if kind in ("Recovered", "Test") else Severity.MEDIUM)
    return Notice(now, f"ZeekML::{kind}", msg, incident or secrets.token_hex(6), record)
