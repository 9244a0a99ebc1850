"""The daemon's loop."""

import logging
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

from zeekml.daemon.announcer import Announcer, NoticeFile
from zeekml.daemon.appender import Appender
from zeekml.daemon.endpoint import Endpoint
from zeekml.daemon.follow import Follower
from zeekml.daemon.inbox import take_failure
from zeekml.daemon.link import ZeekLink
from zeekml.daemon.live_names import LiveNames, split_rows
from zeekml.daemon.metrics import Metrics, serve_metrics
from zeekml.daemon.protocol import HEADER, Shard
from zeekml.daemon.saved_state import SavedState
from zeekml.daemon.source import Delivery, Source
from zeekml.daemon.watch import Watch
from zeekml.engine import Engine
from zeekml.errors import ZeekmlError
from zeekml.incidents.allowlist import read_allowlist
from zeekml.incidents.evidence_store import EvidenceStore
from zeekml.incidents.notice import Notice, status_notice
from zeekml.logs.columns import Names
from zeekml.logs.damage import Damage
from zeekml.logs.flows import FLOW
from zeekml.logs.formats import parse_lines
from zeekml.logs.repeats import Repeats
from zeekml.names.namer import Namer
from zeekml.outputs.messages import Messenger
from zeekml.scoring.describe import model_shortfalls
from zeekml.scoring.model import Model
from zeekml.state_files import own_folder
from zeekml.store import load_model
from zeekml.units import HOUR, MINUTE, counted

_IDLE_SECONDS = 0.2
_STALLED_SECONDS = MINUTE
_REVISION_SECONDS, _SENDING_SECONDS = 2.0, 5.0
_DAMAGE_NOTICE_SECONDS = 6 * HOUR
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Settings:
    model: Path
    state: Path
    allowlist: Path
    notices_per_day: float | None
    device: torch.device
    without: tuple[str, ...]
    origin: Endpoint | Path  # a Zeek, or a log to follow
    shadow: bool
    notices: Path | None
    notice_format: str | None
    send: tuple[str, ...]
    record: Path | None
    metrics_port: int
    names: Names  # of a followed log's columns

    @property
    def own_state(self) -> Path:
        """Shards share the allowlist and the evidence, and nothing else."""
        shard = self.origin.shard if isinstance(self.origin, Endpoint) else Shard()
        return self.state / f"shard-{shard.number}-of-{shard.of}" if shard.of > 1 else self.state


def run_daemon(settings: Settings, stop: threading.Event) -> None:
    settings.state.mkdir(mode=0o700, parents=True, exist_ok=True)
    with own_folder(settings.own_state), ExitStack() as stack:
        daemon = _Daemon(settings, stack)
        while not stop.is_set():
            daemon.step()
        daemon.stop()


class _Daemon:
    def __init__(self, settings: Settings, stack: ExitStack) -> None:
        self._settings, self._metrics = settings, Metrics()
        self._problems: dict[str, str] = {}
        self._model_watch = stack.enter_context(closing(Watch(settings.model)))
        self._allowlist_watch = stack.enter_context(closing(Watch(settings.allowlist)))
        model = self._load_model()
        self._kept = SavedState(
            settings.own_state, EvidenceStore(settings.state), model, read_allowlist(settings.allowlist)
        )
        self._live = self._kept.engine
        self._capture: tuple[str, Engine, LiveNames] | None = None
        self._damage_reported = -_DAMAGE_NOTICE_SECONDS

        self._to_zeek = isinstance(settings.origin, Endpoint) and not settings.shadow
        notices = settings.notices or (None if self._to_zeek else settings.own_state / "notice.log")
        followed = settings.origin if isinstance(settings.origin, Path) else None
        self._names = stack.enter_context(closing(LiveNames(self._kept.namer, followed)))
        self._notice_file = notices and NoticeFile(notices, settings.notice_format, followed)
        self._messenger = Messenger(() if settings.shadow else settings.send)
        self._announcer = Announcer(self._kept.outbox if self._to_zeek else None, self._messenger, self._metrics)
        self._record_file = settings.record and Appender(settings.record, HEADER)
        self._source: Source = (
            ZeekLink(settings.origin, self._kept.position, self._kept.outbox, self._metrics)
            if isinstance(settings.origin, Endpoint)
            else Follower(settings.origin, self._kept.position, settings.names)
        )
        self._repeats = Repeats() if isinstance(self._source, Follower) else None
        stack.callback(self._source.close)
        Engine(model).process(np.zeros(1, FLOW))  # compiles, while the link already answers Zeek
        self._stepped = self._revised = time.monotonic()
        self._metrics.model_age.set_function(lambda: time.time() - self._live.model.training["last"])
        if settings.metrics_port:
            stack.enter_context(serve_metrics(settings.metrics_port, self._metrics, self._faults))
        goals = ["Zeek"] * self._to_zeek + [str(notices)] * bool(notices)
        _log.info("Scoring with %s on %s; notices go to %s", model.version, settings.device, " and ".join(goals))

    def step(self) -> None:
        self._stepped = time.monotonic()
        if self._model_watch.has_changed():
            self._reload_model()
        if self._allowlist_watch.has_changed():
            with self._attempt("read its allowlist, and goes on with the old rules"):
                self._live.rules = read_allowlist(self._settings.allowlist)
                _log.info("The allowlist now has %s", counted(len(self._live.rules), "rule"))
        if delivery := self._source.receive(_IDLE_SECONDS):
            self._score(delivery)
            self._source.finish(delivery)
        else:
            self._metrics.lag.set(0)
        self._announce(self._source.take_notices())
        with self._attempt("read how retraining went"):
            if failure := take_failure(self._settings.state):
                message = f"Retraining did not replace the model, which stays in use: {failure}"
                self._announce([status_notice("Training_Problem", message)])
        if time.monotonic() - self._revised >= _REVISION_SECONDS:
            self._revise("")
        with self._attempt("send notices"):
            self._messenger.check()
        if (everything := self._kept.all_is_due) or self._kept.alerts_are_due:
            self._save(everything)

    def stop(self) -> None:
        self._revise("")
        self._announcer.flush()
        self._source.close()
        self._save(everything=True)
        for warning in self._messenger.close(_SENDING_SECONDS):
            _log.warning("%s", warning)
        _log.info("Stopped")

    def _faults(self) -> list[str]:
        stalled = "scoring has stalled" if time.monotonic() - self._stepped > _STALLED_SECONDS else None
        faults = (self._source.fault, stalled, *self._problems.copy().values())
        return [fault for fault in faults if fault]

    def _score(self, delivery: Delivery) -> None:
        damage, of_names, (engine, names) = Damage(), Damage(), self._stages(delivery.capture)
        text, other_rows = split_rows(delivery.text) if isinstance(self._source, ZeekLink) else (delivery.text, [])
        flows = parse_lines(delivery.header, text, delivery.name, delivery.first_line, damage, self._settings.names)
        if self._repeats and (repeated := self._repeats.find(flows) > 0).any():
            self._metrics.dropped.labels("repeated").inc(int(repeated.sum()))
            flows = flows.compress(~repeated)
        if self._record_file:
            with self._attempt(f"write {self._record_file.path}"):
                self._record_file.write(text)
        flows = names.name(flows, other_rows, delivery.name, of_names)
        if len(flows):
            result = engine.process(flows)
            if cases := result.notices + result.unraised:
                # First, so that a notice can be explained as soon as it shows. Saving retries and reports a failure.
                with suppress(OSError, ZeekmlError):
                    self._kept.add_evidence(cases)
                self._announce(result.notices, delivery.capture)
        if delivery.capture:  # it may end with this delivery
            self._revise(delivery.capture)
        else:
            self._kept.position = delivery.position
        self._metrics.flows.inc(len(flows))
        self._metrics.dropped.labels("unreadable").inc(damage.skipped.count)
        self._metrics.lag.set(max(time.time() - delivery.made, 0))
        if time.monotonic() - self._damage_reported < _DAMAGE_NOTICE_SECONDS:
            return
        if problems := of_names.problems():
            self._damage_reported = time.monotonic()
            message = f"zeekml could not read some names, so their flows are scored by address: {problems[0]}"
            self._announce([status_notice("Daemon_Problem", message)], delivery.capture)
        if damage.skipped.count:
            self._damage_reported = time.monotonic()
            message = f"zeekml could not read {counted(damage.skipped.count, 'row')}: {damage.skipped.examples[0]}"
            self._announce([status_notice("Flows_Dropped", message)], delivery.capture)

    def _stages(self, capture: str) -> tuple[Engine, LiveNames]:
        """Return the engine and names to use. A capture (`zeek -r`) gets its own, so live state is untouched."""
        if not capture:
            self._capture = None
            return self._live, self._names
        if not self._capture or self._capture[0] != capture:
            self._capture = (capture, Engine(self._live.model), LiveNames(Namer(self._live.seed)))
        self._capture[1].model, self._capture[1].rules = self._live.model, self._live.rules
        return self._capture[1:]

    def _announce(self, notices: list[Notice], capture: str = "") -> None:
        for notice in notices:
            self._announcer.announce(notice, capture)
        if self._notice_file:
            with self._attempt(f"write {self._notice_file.path}"):
                self._notice_file.write(notices)

    def _revise(self, capture: str) -> None:
        self._revised, engine = time.monotonic(), self._stages(capture)[0] if capture else self._live
        with suppress(ZeekmlError):  # it is tried again, and saving reports the failure
            self._announcer.revise(self._kept.revise_evidence(engine.triage), capture)

    def _load_model(self) -> Model:
        model = load_model(self._settings.model, self._settings.device, self._settings.notices_per_day)
        for shortfall in model_shortfalls(model):
            _log.warning("%s", shortfall)
        return model.without(self._settings.without)

    def _reload_model(self) -> None:
        with self._attempt("load the new model, and goes on with the old one"):
            model = self._load_model()
            if model.version != self._live.model.version:
                _log.info("Now scoring with %s", model.version)
            self._live.model = model

    def _save(self, everything: bool) -> None:
        with self._attempt(f"save its state in {self._settings.state}"):
            self._kept.save(everything)

    @contextmanager
    def _attempt(self, task: str) -> Iterator[None]:
        """Run a task whose failure must not stop scoring. Raise one notice when it fails, and one on recovery."""
        try:
            yield
        except (OSError, ZeekmlError) as error:
            if task not in self._problems:
                self._problems[task] = f"The zeekml daemon cannot {task}: {getattr(error, 'strerror', None) or error}"
                self._announce([status_notice("Daemon_Problem", self._problems[task])])
        else:
            if self._problems.pop(task, None):
                self._announce([status_notice("Recovered", f"The zeekml daemon can again {task.split(', and')[0]}.")])
