"""Each notice's evidence, kept in SQLite for `explain`, `mute`, `incidents` and `host`."""

import json
import sqlite3
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path

from zeekml.errors import ZeekmlError
from zeekml.incidents.incident import Incident
from zeekml.incidents.notice import OUTCOMES, STORY, Notice
from zeekml.migrations import upgrade_notice
from zeekml.units import DAY

FORMAT_VERSION = 2
RETENTION = 90 * DAY
MAX_KEPT = 10_000  # of each outcome, so that muted or summarised ones never push out those that were raised
_SCHEMA = f"""
CREATE TABLE IF NOT EXISTS cases (
    incident TEXT, number INTEGER, outcome TEXT, uid BLOB, ts REAL, stored REAL, rule TEXT, summary TEXT, notice TEXT,
    PRIMARY KEY (incident, number, outcome)
);
CREATE INDEX IF NOT EXISTS by_age ON cases (outcome, stored);
PRAGMA user_version = {FORMAT_VERSION};
"""
Retell = Callable[[list[Notice]], list[Notice]]


class EvidenceStore:
    def __init__(self, state: Path) -> None:
        self.path = state / "evidence.sqlite"

    def keep(self, notices: list[Notice], model_version: str) -> None:
        """Scoring a log again replaces what it left."""
        if not notices:
            return
        self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with self._open() as database:
            database.executescript(_SCHEMA)
            for notice in notices:
                rule, summary = notice.evidence.get("rule"), notice.evidence.get("summary")
                stored = _to_text(replace(notice, evidence=notice.evidence | {"model": model_version}))
                database.execute(
                    "REPLACE INTO cases VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
                    (
                        notice.incident,
                        notice.number,
                        notice.outcome,
                        notice.uid,
                        notice.ts,
                        time.time(),
                        rule,
                        summary,
                        stored,
                    ),
                )
            for outcome in OUTCOMES:
                database.execute(
                    "DELETE FROM cases WHERE outcome = :outcome AND stored <= max(:oldest, coalesce((SELECT stored "
                    "FROM cases WHERE outcome = :outcome ORDER BY stored DESC LIMIT 1 OFFSET :most), 0))",
                    {"outcome": outcome, "oldest": time.time() - RETENTION, "most": MAX_KEPT},
                )

    def revise(self, incidents: Collection[str], retell: Retell) -> list[tuple[Notice, Notice]]:
        """Bring these incidents' notices up to date. Return the latest of each that changed, as it was and as it is."""
        stored = self.of_incidents(incidents)
        if not (changes := [(old, new) for old, new in zip(stored, retell(stored), strict=True) if old != new]):
            return []
        with self._open() as database:
            database.executemany(
                "UPDATE cases SET notice = ? WHERE incident = ? AND number = ? AND outcome = ?",
                [(_to_text(new), new.incident, new.number, new.outcome) for _, new in changes],
            )
        return list({new.incident: (old, new) for old, new in changes}.values())

    def try_to_keep(self, notices: list[Notice], model_version: str) -> list[str]:
        """Return a warning if they could not be kept."""
        try:
            self.keep(notices, model_version)
        except (OSError, ZeekmlError) as error:
            return [f"Evidence for `zeekml explain` was not kept; choose a folder with --state: {error}"]
        return []

    def find(self, name: str) -> list[Notice]:
        """Return, oldest first, the notices of the incident that has this id or a notice with this uid."""
        where = "incident = ? OR incident IN (SELECT incident FROM cases WHERE uid = ?)"
        uid = name.encode(errors="surrogateescape")
        if not name or not (notices := self._select(where, uid.decode(errors="replace"), uid)):
            raise ZeekmlError(
                f"no notice has the uid or incident id {name!r} in {self.path}. Evidence is kept for "
                f"{RETENTION / DAY:.0f} days; give the --state folder of the daemon or run that raised it"
            )
        return notices

    def of_incidents(self, incidents: Collection[str]) -> list[Notice]:
        where = "incident IN (SELECT value FROM json_each(?))"
        return self._select(where, json.dumps(list(incidents))) if incidents else []

    def stories(self) -> list[Notice]:
        return self._select("json_extract(notice, '$.note') = ?", STORY)

    def summarised_in(self, incident: str) -> list[Notice]:
        return self._select("summary = ?", incident)

    def alerts_of(self, model_folder: Path, marks: Collection[str]) -> list[Notice]:
        """Return the incidents that were raised or withheld by the models in this folder, or with these checksums."""

        def is_ours(version: str) -> bool:
            mark = version.rpartition("(")[2].removesuffix(")")
            return mark in marks or Path(version).resolve().is_relative_to(model_folder.resolve())

        notices = self._select("outcome IN ('raised', 'summarised')")
        return [notice for notice in notices if notice.has_flow and is_ours(notice.evidence["model"])]

    def all(self) -> list[Notice]:
        return self._select("TRUE")

    def hits_by_rule(self) -> dict[str, tuple[int, float]]:
        """Return how many notices each rule muted, and when it last did."""
        if not self.path.exists():
            return {}
        with self._open() as database:
            rows = database.execute("SELECT rule, count(), max(ts) FROM cases WHERE rule IS NOT NULL GROUP BY rule")
            return {rule: (count, last) for rule, count, last in rows}

    def _select(self, where: str, *values: str | bytes) -> list[Notice]:
        if not self.path.exists():
            return []
        with self._open() as database:
            rows = database.execute(f"SELECT uid, notice FROM cases WHERE {where} ORDER BY ts, stored", values)
            stored = [upgrade_notice(json.loads(text)) | {"uid": uid} for uid, text in rows]
        return [Notice(record=Incident.from_json(fields.pop("record")), **fields) for fields in stored]

    @contextmanager
    def _open(self) -> Iterator[sqlite3.Connection]:
        try:
            with closing(sqlite3.connect(self.path)) as database, database:
                if database.execute("PRAGMA user_version").fetchone()[0] > FORMAT_VERSION:
                    raise ZeekmlError(f"{self.path} is from a newer zeekml; upgrade, or give another --state")
                yield database
        except sqlite3.Error as error:
            raise ZeekmlError(f"{self.path}: {error}") from None


def _to_text(notice: Notice) -> str:
    """The uid has a column of its own, since it may be any bytes."""
    return json.dumps(vars(notice) | {"uid": "", "record": notice.record.as_json()})
