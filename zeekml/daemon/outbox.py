"""Findings that Zeek has not yet said that it raised."""

import logging
import threading

from zeekml.daemon.protocol import Message

_MAX_FINDINGS = 10_000
_log = logging.getLogger(__name__)


class Outbox:
    """A capture's findings are for that run of Zeek alone. The others wait for any live Zeek."""

    def __init__(self, saved: list[list[str]]) -> None:
        self._lock = threading.Lock()
        self._findings = {head: (Message(head, body), "") for head, body in saved}
        self._sent: set[str] = set()

    def add(self, message: Message, capture: str) -> None:
        with self._lock:
            self._findings[message.head] = (message, capture)
            self._sent.discard(message.head)
            if len(self._findings) > _MAX_FINDINGS:
                _log.warning("Gave up on a notice that Zeek has not taken: %s", message.body)
                del self._findings[message.head]

    def unsent(self, capture: str) -> list[Message]:
        with self._lock:
            self._findings = {head: entry for head, entry in self._findings.items() if entry[1] in ("", capture)}
            due = [
                message for message, to in self._findings.values() if to == capture and message.head not in self._sent
            ]
            self._sent = {*self._sent, *(message.head for message in due)} & self._findings.keys()
            return due

    def resend(self) -> None:
        with self._lock:
            self._sent.clear()

    def confirm(self, identifier: str) -> None:
        with self._lock:
            self._findings.pop(f"finding {identifier}", None)

    def to_save(self) -> list[list[str]]:
        with self._lock:
            return [list(message) for message, capture in self._findings.values() if not capture]
