"""`python -m benchmarks.tasks TASK LOG FOLDER DEVICE` times one task after its start-up, for benchmarks/speed.py.

FOLDER holds `model`, and `small.log` to warm up on.
"""

import json
import sys
import time
from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack, closing, redirect_stderr, redirect_stdout
from dataclasses import replace
from io import StringIO
from pathlib import Path
from tempfile import mkdtemp
from typing import Any
from unittest.mock import patch

import zeekml
from zeekml.commands.main import main
from zeekml.engine import Engine
from zeekml.incidents.triage import Triage
from zeekml.logs.locality import Locality
from zeekml.logs.reader import open_log
from zeekml.models.build import build_detector
from zeekml.models.device import prepare_device
from zeekml.scoring.counters import Counters
from zeekml.scoring.hosts import HostScorer
from zeekml.scoring.relations import RelationScorer
from zeekml.shards import ThreadShards, survey_shards
from zeekml.store import load_model
from zeekml.summaries.calls import read_calls
from zeekml.summaries.summariser import Summariser
from zeekml_training.learn import Plan, learn
from zeekml_training.presets import PAPER

_LOG, _FOLDER, _DEVICE = (*sys.argv[2:], "", "", "")[:3]
_MODEL = Path(_FOLDER, "model")


def _score(log: str, *options: str) -> str:
    # A new state folder each time, since a log that is scored again saves nothing.
    files = [f"--model={_MODEL}", f"--state={mkdtemp(dir=_FOLDER)}", f"--notices={_FOLDER}/notice.log"]
    with redirect_stdout(output := StringIO()), redirect_stderr(StringIO()):
        main(["score", log, *files, f"--device={_DEVICE}", *options], standalone_mode=False)
    return output.getvalue().splitlines()[-1]


def _split(seconds: Counter[str]) -> str:
    return ", ".join(f"{name} {time / seconds.total():.0%}" for name, time in seconds.items())


def _score_stages(log: str) -> str:
    seconds, seen = Counter[str](), Counter[str]()

    def timed(stage: str, function: Callable[..., Any]) -> Callable[..., Any]:
        def call(*arguments: Any) -> Any:
            start = time.perf_counter()
            result = function(*arguments)
            seconds[stage] += time.perf_counter() - start  # type: ignore[assignment]
            return result

        return call

    with ExitStack() as stack, open_log([log]) as opened:
        stack.enter_context(patch("zeekml.logs.formats.read_ahead", iter))
        stack.enter_context(patch("zeekml.engine.read_calls", timed("summaries", read_calls)))
        for stage, owner, name in (
            ("summaries", Summariser, "summarise"),
            ("counters", Counters, "score"),
            ("SOVAE", RelationScorer, "score"),
            ("sequence model", HostScorer, "score"),
            ("incidents", Triage, "admit"),
        ):
            stack.enter_context(patch.object(owner, name, timed(stage, getattr(owner, name))))
        engine = Engine(load_model(_MODEL, prepare_device(_DEVICE)))
        batches = iter(opened)
        while (flows := timed("reading", next)(batches, None)) is not None:
            seen.update(engine.process(flows).tallies, flows=len(flows))
    shares = " and ".join(f"{100 * seen[name] / seen['flows']:.1f} of {name}" for name in ("relations", "hosts"))
    return f"{_split(seconds)}; summaries for 100 flows: {shares}"


def _train_stages(log: str) -> str:
    marks = [("Reading", time.perf_counter())]

    def stage(title: str) -> Callable[[float], None]:
        marks.append((title, time.perf_counter()))
        return lambda _: None

    with open_log([log]) as opened, closing(ThreadShards(lambda: opened, stage=stage)) as shards:
        learn(shards, survey_shards(shards, Locality()), Plan(prepare_device(_DEVICE)))
    stage("")
    return _split(Counter({title: end - start for (title, start), (_, end) in zip(marks, marks[1:], strict=False)}))  # noqa: RUF007


def _paper_preset(log: str) -> str:
    """Detectors of the papers' sizes. Their weights are random, which does not affect the time."""
    model = load_model(_MODEL, device := prepare_device(_DEVICE))

    def resized(name: str, scorer: RelationScorer | HostScorer) -> RelationScorer | HostScorer:
        detector = build_detector(name, vars(scorer.detector.config) | dict(PAPER[name].sizes))
        return replace(scorer, detector=detector.to(device).eval())

    scorers = {name: resized(name, scorer) for name, scorer in model.learned.items()}
    engine = Engine(replace(model, scorers={**model.scorers, **scorers}))
    with open_log([log]) as opened:
        for flows in opened:
            engine.find(flows)
    return ""


def _read(log: str) -> str:
    with open_log([log]) as opened:
        return f"{sum(map(len, opened)):,} flows"


def _report(log: str) -> str:
    options = [f"--model={_MODEL}", f"--state={mkdtemp(dir=_FOLDER)}", f"--out={_FOLDER}/report.html"]
    with redirect_stderr(StringIO()):
        main(["report", log, *options, f"--device={_DEVICE}"], standalone_mode=False)
    return ""


TASKS: dict[str, Callable[[str], object]] = {
    **dict.fromkeys(("score", "score-names", "score-json", "score-gzip"), _score),
    "score-2-shards": lambda log: _score(log, "--jobs=2"),
    "score-every-flow": lambda log: _score(log, f"--scores={_FOLDER}/scores.parquet"),
    "score-stages": _score_stages,
    "train-stages": _train_stages,
    "paper-preset": _paper_preset,
    "reader": _read,
    "report": _report,
    "api-read": lambda log: f"{len(zeekml.read_logs(log)):,} rows",
    "api-score": lambda log: f"{len(zeekml.load(_MODEL, device=_DEVICE).score(log).notices)} notices",
    "api-train": lambda log: zeekml.train(log, device=_DEVICE) and "",
}

if __name__ == "__main__":
    task = TASKS[sys.argv[1]]
    (_score if "train" in sys.argv[1] else task)(f"{_FOLDER}/small" + ".log" * (sys.argv[1] != "score-names"))
    start, cpu = time.perf_counter(), time.process_time()
    note = task(_LOG)
    print(json.dumps({"seconds": time.perf_counter() - start, "cpu": time.process_time() - cpu, "note": note}))
