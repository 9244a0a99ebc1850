"""What the daemon takes rows from."""

from dataclasses import dataclass
from typing import Any, Protocol

from zeekml.incidents.notice import Notice


@dataclass(frozen=True)
class Delivery:
    name: str  # for messages
    header: str  # the lines that name the columns, if the form has any
    text: str  # whole lines
    first_line: int
    made: float  # when the oldest row was ready
    position: dict[str, Any]  # where to resume after it
    capture: str = ""  # names a run of `zeek -r`, whose flows are not the network's present


class Source(Protocol):
    @property
    def fault(self) -> str | None:
        """Why no rows can come just now."""

    def receive(self, timeout: float) -> Delivery | None: ...

    def finish(self, delivery: Delivery) -> None:
        """Called once the delivery has been scored, and its notices announced."""

    def take_notices(self) -> list[Notice]:
        """Return what the source itself has to report."""

    def close(self) -> None: ...
