"""Sending notices, and later updates to their incidents, to Zeek, a file and the receivers of --send."""

import logging
import os
import time
from functools import partial
from pathlib import Path

from zeekml.daemon.appender import Appender
from zeekml.daemon.metrics import Metrics
from zeekml.daemon.outbox import Outbox
from zeekml.daemon.protocol import finding, revision
from zeekml.incidents.notice import Notice
from zeekml.outputs.messages import Messenger
from zeekml.outputs.notice_log import NoticeFormat
from zeekml.outputs.score_files import names_json
from zeekml.units import MINUTE

_LOGGING_SECONDS = 15 * MINUTE  # between an incident's rows in zeekml.log, unless its severity changes
_log = logging.getLogger(__name__)


class NoticeFile:
    """A file of notices. `form` picks TSV or JSON; failing that, its name, its content or the followed log does."""

    def __init__(self, path: Path, form: str | None, followed: Path | None) -> None:
        self.path, self._form, self._followed = path, form or ("json" if names_json(path) else None), followed
        self._opened: tuple[Appender, NoticeFormat] | None = None
        self._open()  # so that a wrong file is refused at once

    def write(self, notices: list[Notice]) -> None:
        if notices or self._opened:
            self._opened = appender, form = self._opened or self._open()
            appender.write(form.rows(notices))

    def _open(self) -> tuple[Appender, NoticeFormat]:
        start = _first_byte(self.path) or _first_byte(self._followed)
        form = NoticeFormat(self._form == "json" if self._form else start == b"{")
        return Appender(self.path, form.header()), form


def _first_byte(path: Path | None) -> bytes:
    if not (path and path.is_file() and os.access(path, os.R_OK)):
        return b""
    with path.open("rb") as file:
        return file.read(1)


class Announcer:
    """Without an `outbox`, Zeek hears nothing. A capture's notices are of the past, and go to no receiver."""

    def __init__(self, outbox: Outbox | None, messenger: Messenger, metrics: Metrics) -> None:
        self._outbox, self._messenger, self._metrics = outbox, messenger, metrics
        self._unlogged, self._logged = dict[str, Notice](), time.monotonic()
        for receiver in messenger.receivers:
            for outcome in ("sent", "unsent", "lost"):
                metrics.messages.labels(receiver.name, outcome).set_function(partial(getattr, receiver, outcome))

    def announce(self, notice: Notice, capture: str) -> None:
        _log.info("%s: %s", notice.note, notice.msg)
        self._metrics.notices.labels(notice.note).inc()
        self._unlogged.pop(notice.incident, None)
        if self._outbox:
            self._outbox.add(finding(notice), capture)
        if not capture:
            self._messenger.send(notice)

    def revise(self, changes: list[tuple[Notice, Notice]], capture: str) -> None:
        """Pass on updates. Each change is an incident's latest notice, before and after the update."""
        for old, new in changes:
            if not capture:
                self._messenger.send_if_worse(old, new)
            if self._outbox and new.outcome == "raised":
                self._unlogged[new.incident] = new
                if capture or new.record.severity != old.record.severity:
                    self._outbox.add(revision(self._unlogged.pop(new.incident)), capture)
        if time.monotonic() - self._logged >= _LOGGING_SECONDS:
            self.flush()

    def flush(self) -> None:
        if self._outbox:
            for notice in self._unlogged.values():
                self._outbox.add(revision(notice), "")
        self._unlogged, self._logged = {}, time.monotonic()
