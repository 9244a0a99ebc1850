"""What the daemon keeps in its state folder, and when it saves it."""

import time
from collections import deque
from itertools import groupby
from pathlib import Path
from typing import Any

from zeekml.daemon.outbox import Outbox
from zeekml.engine import Engine
from zeekml.incidents.allowlist import Rule
from zeekml.incidents.evidence_store import MAX_KEPT, EvidenceStore
from zeekml.incidents.notice import Notice
from zeekml.incidents.triage import Triage
from zeekml.names.namer import Namer
from zeekml.scoring.model import Model
from zeekml.state_files import read_record, restore_tables, save_state
from zeekml.tables import Table
from zeekml.units import MINUTE

_SAVE_SECONDS, _RETRY_SECONDS = 5 * MINUTE, 5.0


class SavedState:
    """It restores the `engine`, the `namer`, the `outbox` and the `position` in the source as they were last saved."""

    def __init__(self, folder: Path, evidence: EvidenceStore, model: Model, rules: tuple[Rule, ...]) -> None:
        self._context_path, self._alerts_path = folder / "context.safetensors", folder / "alerts.safetensors"
        context, alerts = read_record(self._context_path), read_record(self._alerts_path)
        self.engine = Engine(model, rules, (alerts or context).get("seed"))
        self.namer = Namer(self.engine.seed)
        self.engine.triage.restore(alerts)
        restore_tables(self._context_path, self._context_tables())
        restore_tables(self._alerts_path, self.engine.triage.tables())
        self.position: dict[str, Any] = context.get("position", {})
        self.outbox = Outbox(alerts.get("outbox", []))
        self._evidence, self._unkept = evidence, deque[tuple[Notice, str]](maxlen=MAX_KEPT)
        self._saved_outbox, self._saved = self.outbox.to_save(), time.monotonic()
        self._failed = self._alerts_changed = False
        self._unrevised = set[str]()

    def add_evidence(self, notices: list[Notice]) -> None:
        """What cannot be written now is tried again with each save."""
        self._unkept += [(notice, self.engine.model.version) for notice in notices]
        self._alerts_changed = True
        self._keep_evidence()

    def revise_evidence(self, triage: Triage) -> list[tuple[Notice, Notice]]:
        """Return each incident that has changed, as it was and as it is."""
        self._unrevised |= triage.take_changed()
        changes = self._evidence.revise(self._unrevised, triage.retell)
        self._unrevised &= {notice.incident for notice, _ in self._unkept}
        return changes

    @property
    def all_is_due(self) -> bool:
        return time.monotonic() - self._saved >= (_RETRY_SECONDS if self._failed else _SAVE_SECONDS)

    @property
    def alerts_are_due(self) -> bool:
        """Incidents are saved with each notice, so that the notice is not raised again after a crash."""
        return not self._failed and (self._alerts_changed or self.outbox.to_save() != self._saved_outbox)

    def save(self, everything: bool) -> None:
        self._saved_outbox, self._alerts_changed, self._failed = self.outbox.to_save(), False, True
        self._saved = time.monotonic() if everything else self._saved
        self._keep_evidence()
        seed, triage = self.engine.seed, self.engine.triage
        save_state(self._alerts_path, triage.tables(), {"seed": seed, "outbox": self._saved_outbox, **triage.to_save()})
        if everything:
            save_state(self._context_path, self._context_tables(), {"seed": seed, "position": self.position})
        self._failed = False

    def _context_tables(self) -> dict[str, Table]:
        """The tables that count flows. They are saved with the position, so rows read again are counted once."""
        return self.engine.summary_tables()[0] | self.engine.triage.ledger.tables() | self.namer.tables._asdict()

    def _keep_evidence(self) -> None:
        for version, cases in groupby(self._unkept, key=lambda case: case[1]):
            self._evidence.keep([notice for notice, _ in cases], version)
        self._unkept.clear()
