"""A notice."""

import secrets
import time
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Notice:
    """The endpoints are those of the flow that raised it. One about zeekml itself has none."""

    ts: float
    note: str
    msg: str
    incident: str
    number: int = 1  # within the incident; later ones are reminders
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


def status_notice(kind: str, msg: str, incident: str = "") -> Notice:
    return Notice(time.time(), f"ZeekML::{kind}", msg, incident or secrets.token_hex(6))
