"""Sending notices to chat, mail, syslog and webhooks, through Apprise."""

import logging
import re
import threading
import time
from collections import deque
from collections.abc import Iterable
from typing import Any

lazy import apprise

from zeekml.errors import ZeekmlError
from zeekml.incidents.incident import Severity
from zeekml.incidents.notice import Notice
from zeekml.units import DAY, counted, format_time

MAX_WAITING = 1000  # for each receiver
_KEPT_FOR = DAY
_FIRST_PAUSE, _LONGEST_PAUSE = 1.0, 300.0
_FAILURES_TO_REPORT = 3
# Chat services read these as markup, links or mentions, and a health notice may quote a log.
_MARKUP = re.compile(r"[<>@&\[\]`*~|\\\x00-\x09\x0b-\x1f]|:(?=//)")


def parse_receiver(text: str) -> tuple[Severity, str]:
    """Read [SEVERITY=]URL."""
    word, _, url = text.partition("=") if re.match(r"\w+=", text) else (Severity.LOW, "", text)
    if word.lower() not in Severity:
        raise ZeekmlError(f"--send: {word!r} is not a severity; they are {', '.join(Severity)}")
    return Severity(word.lower()), url


class Receiver:
    """It has a thread of its own, so that a slow one holds up neither scoring nor the others."""

    def __init__(self, text: str, place: int) -> None:
        self.least, url = parse_receiver(text)
        logging.getLogger("apprise").disabled = True  # it would log URLs, which hold secrets
        try:
            self._apprise = apprise.Apprise(asset=apprise.AppriseAsset(app_id="zeekml", async_mode=False))
        except ImportError:
            raise ZeekmlError("--send needs Apprise; install it with: pip install 'zeekml[send]'") from None
        scheme = url.partition("://")[0][:20] if "://" in url else "no scheme"
        self.name = f"receiver {place} ({scheme})"
        if not self._apprise.add(url):
            raise ZeekmlError(f"--send: {self.name} is not a URL that Apprise can use; `apprise --details` lists them")
        self.sent = self.lost = self._failures = 0
        self._waiting, self._changed = deque[tuple[float, Notice]](), threading.Condition()
        self._is_sending = self._is_closed = False
        threading.Thread(target=self._keep_sending, name=self.name, daemon=True).start()

    @property
    def unsent(self) -> int:
        return len(self._waiting) + self._is_sending

    @property
    def is_down(self) -> bool:
        return self._failures >= _FAILURES_TO_REPORT

    def add(self, notice: Notice) -> None:
        with self._changed:
            if self.unsent >= MAX_WAITING:
                self.lost += 1
            else:
                self._waiting.append((time.monotonic(), notice))
            self._changed.notify_all()

    def close(self, deadline: float) -> None:
        """Wait for what is unsent, unless the receiver is down."""
        with self._changed:
            self._changed.wait_for(lambda: not self.unsent or self.is_down, deadline - time.monotonic())
            self._is_closed = True
            self._changed.notify_all()

    def _keep_sending(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._waiting or self._is_closed)
                if self._is_closed:
                    return
                self._is_sending, (added, notice) = True, self._waiting.popleft()
            is_sent = bool(self._apprise.notify(**_message(notice), body_format=apprise.NotifyFormat.TEXT))
            with self._changed:
                self._is_sending, self._failures = False, 0 if is_sent else self._failures + 1
                if is_sent:
                    self.sent += 1
                elif time.monotonic() - added < _KEPT_FOR:
                    self._waiting.append((added, notice))  # last, since it may be this message that is refused
                else:
                    self.lost += 1
                self._changed.notify_all()
                if not is_sent:
                    pause = min(_FIRST_PAUSE * 2 ** min(self._failures - 1, 16), _LONGEST_PAUSE)
                    self._changed.wait_for(lambda: self._is_closed, pause)


class Messenger:
    def __init__(self, receivers: Iterable[str]) -> None:
        self.receivers = [Receiver(text, place) for place, text in enumerate(receivers, 1)]

    def send(self, notice: Notice) -> None:
        for receiver in self.receivers:
            if receiver.least.rank <= notice.record.severity.rank:
                receiver.add(notice)

    def send_if_worse(self, old: Notice, new: Notice) -> None:
        """Send to the receivers whose least severity the incident has only now reached."""
        for receiver in self.receivers if new.outcome == "raised" else ():
            if old.record.severity.rank < receiver.least.rank <= new.record.severity.rank:
                receiver.add(new)

    def check(self) -> None:
        if down := [receiver.name for receiver in self.receivers if receiver.is_down]:
            raise ZeekmlError(f"no answer, or a refusal, from {' and '.join(down)}; it will go on trying")

    def close(self, seconds: float) -> list[str]:
        """Return a warning for each receiver that missed something."""
        deadline = time.monotonic() + seconds
        for receiver in self.receivers:
            receiver.close(deadline)
        return [
            f"{counted(missed, 'notice')} did not reach {receiver.name}; `zeekml incidents` lists what was raised."
            for receiver in self.receivers
            if (missed := receiver.lost + receiver.unsent)
        ]


def _message(notice: Notice) -> dict[str, Any]:
    record = notice.record
    lines = [notice.msg]
    if record.flows:
        lines += [f"{format_time(record.began)} to {format_time(record.ended)}", f"zeekml explain {notice.incident}"]
    title = f"zeekml: {notice.kind}{f' on {record.host}' * bool(record.host)} ({record.severity})"
    body = _MARKUP.sub(lambda match: f"\\x{ord(match[0]):02x}", "\n".join(lines))
    return {"title": title, "body": body, "notify_type": "info" if record.severity == Severity.LOW else "warning"}
