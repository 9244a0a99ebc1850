"""The Python API. Everything here is also in `zeekml` itself."""

import math
import os
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, fields, replace
from functools import partial

import pandas as pd

from zeekml.account import Account
from zeekml.engine import Engine
from zeekml.errors import ZeekmlError
from zeekml.homes import expand_home
from zeekml.incidents.allowlist import Rule, read_allowlist
from zeekml.incidents.incident import Incident
from zeekml.incidents.notice import Notice
from zeekml.incidents.ranking import rank_hosts
from zeekml.logs.ahead import read_ahead
from zeekml.logs.columns import Names
from zeekml.logs.flows import Flows, join, places
from zeekml.logs.locality import parse_local_nets
from zeekml.logs.order import Records
from zeekml.logs.pandas_frames import from_pandas, to_pandas, to_times
from zeekml.logs.reader import ConnLog, FrameLog
from zeekml.models.device import prepare_device
from zeekml.models.kinds import DEFAULT_DETECTORS, choose_detectors, choose_scorers
from zeekml.names.reader import open_named_log
from zeekml.outputs.score_files import score_records, score_table
from zeekml.scoring.describe import model_facts, model_shortfalls
from zeekml.scoring.model import Model as Parts
from zeekml.shards import ThreadShards, survey_shards
from zeekml.store import load_model, save_model
from zeekml.units import parse_time
from zeekml.versions import use_version
from zeekml_training.hunting.hunt import hunt as find_leads
from zeekml_training.learn import Plan, learn

Place = str | os.PathLike[str]
Traffic = pd.DataFrame | Place | Sequence[Place]  # a data frame, or files, folders and globs

_NOTICE_COLUMNS = ("ts", "incident", "type", "msg", "sub", "uid", "src", "dst", "dst_port", "proto", "outcome")
_HOST_COLUMNS = ["host", "score", "severity", "incidents", "stories"]


@dataclass(frozen=True)
class Scored:
    flows: pd.DataFrame  # each flow's scores, in log order, with its ts and uid
    notices: pd.DataFrame  # `outcome` is raised, summarised or muted
    hosts: pd.DataFrame  # those with a raised incident, the worst first


class Model:
    """What `train` and `load` return."""

    def __init__(self, parts: Parts) -> None:
        self._parts = parts

    def __repr__(self) -> str:
        return "\n".join(f"{title}: {'; '.join(lines)}" for title, lines in model_facts(self._parts).items())

    def save(self, folder: Place) -> int:
        """Add it to a model folder as the version in use, and return its number."""
        use_version(expand_home(folder), version := save_model(self._parts, expand_home(folder)))
        return version

    def score(
        self,
        traffic: Traffic,
        *,
        notices_per_day: float | None = None,
        allowlist: Place | None = None,
        without: str | Iterable[str] = (),
        columns: Mapping[str, str] = {},
    ) -> Scored:
        """Score the traffic as `zeekml score` does. Each call starts afresh, and writes nothing."""
        model = replace(self._parts, budget=self._parts.budget.of(notices_per_day)).without(
            choose_scorers(_listed(without))
        )
        rules = _rules(allowlist)
        with _opened(traffic, columns) as log:
            return log.read_with(lambda: _score(log, Engine(model, rules, with_scores=True)))


def read_logs(
    logs: Place | Sequence[Place],
    *,
    since: str | None = None,
    until: str | None = None,
    columns: Mapping[str, str] = {},
) -> pd.DataFrame:
    """Read conn logs of any form that the commands take. Damaged rows are left out, with a warning."""
    with _opened(
        logs, columns, parse_time(since) if since else -math.inf, parse_time(until) if until else math.inf
    ) as log:
        return to_pandas(_as_filed(log.read_with(lambda: list(log))))


def train(
    traffic: Traffic,
    *,
    notices_per_day: float | None = None,
    local_nets: str | Iterable[str] = (),
    detectors: str | Iterable[str] = DEFAULT_DETECTORS,
    device: str = "auto",
    seed: int = 0,
    columns: Mapping[str, str] = {},
) -> Model:
    """Learn the traffic as `zeekml train` does. Nothing is written until `save`."""
    plan = Plan(prepare_device(device), seed, notices_per_day, choose_detectors(_listed(detectors)))
    with _opened(traffic, columns) as log, closing(ThreadShards(partial(read_ahead, log))) as shards:
        survey = log.read_with(lambda: survey_shards(shards, parse_local_nets(_listed(local_nets))))
        return Model(learn(shards, survey, plan).model)


def hunt(
    traffic: Traffic,
    *,
    allowlist: Place | None = None,
    local_nets: str | Iterable[str] = (),
    device: str = "auto",
    seed: int = 0,
    columns: Mapping[str, str] = {},
) -> pd.DataFrame:
    """Return the leads that `zeekml hunt` finds, the strongest first. It needs no model, and writes nothing."""
    rules = _rules(allowlist)
    with _opened(traffic, columns) as log, closing(ThreadShards(partial(read_ahead, log))) as shards:
        survey = log.read_with(lambda: survey_shards(shards, parse_local_nets(_listed(local_nets))))
        leads = find_leads(shards, survey, rules, prepare_device(device), seed).listed
    return _notice_frame([lead.notice for lead in leads])


def load(folder: Place, *, device: str = "auto") -> Model:
    """Load the version in use from a model folder, or the one whose own folder this is."""
    for shortfall in model_shortfalls(parts := load_model(expand_home(folder), prepare_device(device))):
        warnings.warn(shortfall, stacklevel=2)
    return Model(parts)


def _score(log: Iterable[Flows], engine: Engine) -> Scored:
    account = Account(engine)
    parts = [score_records(flows, account.add(flows).scores) for flows in read_ahead(log)]
    account.close()
    scores = pd.DataFrame({column.name: column.to_numpy() for column in score_table(_as_filed(parts))})
    notices = sorted([*account.notices, *account.unraised], key=lambda notice: notice.ts)
    hosts = pd.DataFrame([host.as_json() for host in rank_hosts(account.notices)], columns=_HOST_COLUMNS)
    return Scored(_with_times(scores, "ts"), _notice_frame(notices), hosts)


def _rules(allowlist: Place | None) -> tuple[Rule, ...]:
    if allowlist and not expand_home(allowlist).is_file():
        raise ZeekmlError(f"{allowlist}: no such file")
    return read_allowlist(expand_home(allowlist)) if allowlist else ()


def _notice_frame(notices: list[Notice]) -> pd.DataFrame:
    columns = [*_NOTICE_COLUMNS, *(field.name for field in fields(Incident))]
    return _with_times(pd.DataFrame([notice.as_json() for notice in notices], columns=columns), "ts", "began", "ended")


def _as_filed(parts: list[Records]) -> Records:
    return (records := join(parts)).take(places(records).argsort(kind="stable"))


@contextmanager
def _opened(
    traffic: Traffic, columns: Mapping[str, str], since: float = -math.inf, until: float = math.inf
) -> Iterator[ConnLog | FrameLog]:
    log: ConnLog | FrameLog
    names = Names(columns)
    if isinstance(traffic, pd.DataFrame):
        yield (log := FrameLog(from_pandas(traffic, names), names))
    else:
        paths = [traffic] if isinstance(traffic, str | os.PathLike) else traffic
        with open_named_log(
            [path if isinstance(path, str) and "://" in path else str(expand_home(path)) for path in paths],
            since,
            until,
            names,
        ) as log:
            yield log
    if damage := log.damage.describe():
        warnings.warn("\n".join(damage), stacklevel=4)


def _listed(values: str | Iterable[str]) -> list[str]:
    return [values] if isinstance(values, str) else list(values)


def _with_times(frame: pd.DataFrame, *columns: str) -> pd.DataFrame:
    return frame.assign(**{name: to_times(frame[name]) for name in columns})
