"""`python -m benchmarks.papers SAMPLES` writes docs/paper-results.md: the papers' figures beside ours."""

import json
import subprocess
import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from tempfile import TemporaryDirectory
from textwrap import fill
from typing import Any

import click

from benchmarks.machine import describe_machine
from benchmarks.paper_gaps import Figures, each_step, second_paper
from zeekml.models.kinds import DEFAULT_DETECTORS, TITLES

_UNSW, _CIC17, _CIC18, _ORDERED = "unsw-nb15", "cicids2017", "cse-cic-ids2018", "unsw-nb15-ordered"
_NAMES = {_UNSW: "UNSW-NB15", _CIC17: "CICIDS2017", _CIC18: "CSE-CIC-IDS2018", _ORDERED: "UNSW-NB15 in order"}
_NO_TTL = "--drop=sttl,dttl,ct_state_ttl"
_SEQUENCES = ("lstm_ae", "denoising_lstm_ae", "cnn_bilstm_ae")

# As the papers print them. Pairs are UNSW-NB15, then CICIDS2017.
_TABLE_3 = {"isolation_forest": (0.933, 0.816), "vae": (0.734, 0.712), "denoising_autoencoder": (0.962, 0.814)}
_TABLE_4 = {"0%": (0.983, 0.875), "1%": (0.963, 0.871), "3%": (0.957, 0.847), "5%": (0.911, 0.833)}
_TABLE_5 = {
    "vae": (0.745, 0.729), "som": (0.917, 0.724), "vae+som": (0.941, 0.826),
    "vae+fs": (0.939, 0.737), "som+fs": (0.965, 0.755), "vae+som+fs": (0.983, 0.875),
}  # fmt: skip
_TABLE_7 = (
    (762_698, "67 / 50 / 35 / 21 / 15"),
    (745_002, "65 / 58 / 32 / 19 / 15"),
    (2_786_410, "162 / 80 / 52 / 34 / 23"),
)
# The second paper's table 9, as accuracy, F1 and FPR, with our runs: the sample, the model, the window, and
# whether addresses and times are inputs.
_CNN = "cnn_bilstm_ae"
_TABLE_9 = (
    ("0.912 / 0.915 / 0.093", _CIC18, "lstm_ae", 1, False),
    ("0.954 / 0.956 / 0.091", _CIC18, "denoising_lstm_ae", 1, False),
    ("0.981 / 0.983 / 0.015", _CIC18, _CNN, 1, False),
    ("", _CIC18, "ensemble", 1, False),
    ("0.977 / 0.978 / 0.046", _UNSW, _CNN, 1, False),
    ("", _UNSW, _CNN, 1, True),
    ("", _UNSW, "ensemble", 1, False),
    ("", _ORDERED, _CNN, 1, False),
    ("", _ORDERED, _CNN, 8, False),
    ("", _ORDERED, _CNN, 8, True),
)

_INTRODUCTION = """# The papers' results, and ours

`python -m benchmarks.papers SAMPLES` writes this page. It ran on
{machine}. [Papers](papers.md) has the method, and why some figures do not reproduce.

**These are small samples**, of 3,400 to 14,600 training rows and 1,900 to 10,000 test rows; the papers use 100,000 to
over a million. Settings were chosen on each sample's `validation` file, and all figures are from `test`. Each is the
weighted F1, unless named otherwise, as a mean over {seeds} seeds with its standard deviation. For the full sets, as
their publishers ship them:

```sh
zeekml evaluate 'UNSW-NB15_[1-4].csv' 'UNSW-NB15_[1-4].csv' --label Label --seeds 5
zeekml evaluate MachineLearningCVE MachineLearningCVE --label Label --seeds 5 --preset paper
```
"""


class _Runs:
    """Each run's JSON is kept in `work`, and read from there if it is asked for again."""

    def __init__(self, samples: Path, work: Path, seeds: int) -> None:
        self._samples, self._work, self._seeds = samples, work, seeds

    def __call__(self, name: str, *options: str) -> Any:
        if not (path := self._work / f"{name}{''.join(options)}.json").exists():
            train, test, spare = (self._samples / name / f"{part}.csv.gz" for part in ("train", "test", "validation"))
            attacks = [f"--attacks={spare}"] * ("--experiment=contamination" in options)
            arguments = [train, test, "--label=Label", "--json", f"--seeds={self._seeds}", *options, *attacks]
            click.echo(f"{name} {' '.join(options)}", err=True)
            path.write_bytes(
                subprocess.check_output([sys.executable, "-m", "zeekml", "evaluate", *map(str, arguments)])
            )
        return json.loads(path.read_text())

    def study(self, study: Callable[..., Figures], name: str, *arguments: Any) -> Any:
        if not (path := self._work / f"{study.__name__}-{name}-{'-'.join(map(str, arguments))}.json").exists():
            click.echo(path.stem, err=True)
            path.write_text(json.dumps(study(self._samples / name, *arguments)))
        return json.loads(path.read_text())

    def default(self, name: str) -> Any:
        return self(name, *["--experiment=baselines", "--experiment=contamination"] * (name in (_UNSW, _CIC17)))

    def paper(self, name: str) -> Any:
        experiments = [f"--experiment={each}" for each in ("ablation", "contamination", "quantization")]
        return self(name, "--preset=paper", "--detectors=sovae", *experiments)


def _f1(result: dict[str, Any]) -> str:
    return f"{result['weighted_f1']:.3f} ± {result['spread']['weighted_f1']:.3f}"


def _balanced(result: dict[str, float]) -> str:
    return f"{1 - (result['fpr'] + result['fnr']) / 2:.3f} / {result['balanced_f1']:.3f} / {result['fpr']:.3f}"


def _table(title: str, text: str, heading: list[str], rows: Iterable[list[Any]]) -> str:
    lines = ("| " + " | ".join(map(str, row)) + " |" for row in (heading, ["---"] * len(heading), *rows))
    return "\n\n".join(filter(None, [f"## {title}", fill(text, 120), "\n".join(lines)])) + "\n"


def _headline(runs: _Runs) -> Iterable[str]:
    defaults = {_NAMES[name]: runs.default(name) for name in (_UNSW, _CIC17, _CIC18, _ORDERED)}
    defaults["UNSW-NB15 without TTLs"] = runs(_UNSW, _NO_TTL)
    defaults["UNSW-NB15 in order, windows of 8"] = runs(_ORDERED, "--window=8")
    metrics = ("attack_f1", "balanced_f1", "fpr", "fnr", "auc")
    yield _table(
        "The default ensemble",
        "The last two columns give the weighted F1 and the AUC of each member alone.",
        ["Sample", "Weighted F1", "Attack F1", "Balanced F1", "FPR", "FNR", "AUC", "SOVAE", "CNN-BiLSTM-AE"],
        (
            [title, _f1(run["ensemble"]), *(f"{run['ensemble'][m]:.3f}" for m in metrics)]
            + [f"{run[name]['weighted_f1']:.3f} / {run[name]['auc']:.3f}" for name in DEFAULT_DETECTORS]
            for title, run in defaults.items()
        ),
    )


def _steps(runs: _Runs) -> Iterable[str]:
    cases = [(name, share) for name in (_UNSW, _CIC17) for share in (0, 0.05)]
    found = [runs.study(each_step, *case) for case in cases]
    yield _table(
        "What each step adds",
        "Each cell is one seed of SOVAE alone: the weighted F1, the best that any threshold would give, and the AUC. "
        "The last two show how well it ranks the rows, and the gap between the first two is what the threshold costs.",
        ["", *(f"{_NAMES[name]}, {share:.0%} attacks in training" for name, share in cases)],
        (
            [key, *("{weighted_f1:.3f} / {best:.3f} / {auc:.3f}".format_map(run[key]) for run in found)]
            for key in found[0]
        ),
    )


def _sovae_paper(runs: _Runs) -> Iterable[str]:
    both = (_UNSW, _CIC17)
    paper, default = [runs.paper(name) for name in both], [runs.default(name) for name in both]

    def side_by_side(title: str, published: dict[str, tuple[float, float]], **ours: list[Any]) -> str:
        heading = [f"{_NAMES[name]}: {whose.replace('_', ' ')}" for name in both for whose in ("the paper", *ours)]
        rows = (
            [key, *(cell for at in (0, 1) for cell in (values[at], *(_f1(run[at][key]) for run in ours.values())))]
            for key, values in published.items()
        )
        return _table(title, "", ["", *heading], rows)

    def found(results: list[Any], experiment: str) -> list[Any]:
        return [run["experiments"][experiment] | {"0%": run["ensemble"]} for run in results]

    yield side_by_side("Baselines (SOVAE, table 3)", _TABLE_3, ours=found(default, "baselines"))
    mixed = {"paper_preset": found(paper, "contamination"), "default_ensemble": found(default, "contamination")}
    yield side_by_side("Attacks in the training rows (SOVAE, table 4)", _TABLE_4, **mixed)
    yield side_by_side(
        "Ablation (SOVAE, table 5; fs is feature selection)", _TABLE_5, paper_preset=found(paper, "ablation")
    )
    errors = [run["experiments"]["quantization"] for run in paper]
    rows = ([key, *(f"{run[key]:.3f}" for run in errors)] for key in errors[0])
    yield _table("Mean quantization error (SOVAE, figure 5)", "", ["Input", *(_NAMES[name] for name in both)], rows)


def _sequence_paper(runs: _Runs) -> Iterable[str]:
    rows = []
    for published, name, detector, window, identities in _TABLE_9:
        found = runs.study(second_paper, name, detector, window, identities)
        sample = _NAMES[name] + f", windows of {window}" * (window > 1) + ", with addresses and times" * identities
        figures = [*map(_balanced, found.values()), f"{found['labelled']['auc']:.3f}"]
        rows.append([sample, TITLES.get(detector, "Our default ensemble"), published, *figures])
    yield _table(
        "The second paper's table 9, on its own terms",
        "Each cell has the accuracy, the attack class's F1 and the FPR, with the test rows weighted so that half are "
        "attacks. Each row is one seed, and the named models use the paper preset. The labelled threshold gives the "
        "best such F1 on `validation`. The ordered sample has no such file, so its test rows are halved for this.",
        ["Sample", "Model", "The paper", "Our threshold from training rows", "Our labelled threshold", "AUC"],
        rows,
    )
    timing = runs(_CIC18, "--detectors=lstm_ae", "--experiment=timing")["experiments"]["timing"]
    rows = []
    for name, (parameters, seconds) in zip(_SEQUENCES, _TABLE_7, strict=True):
        ours = " / ".join(f"{timing[f'{name} {batch}']:.1f}" for batch in (32, 64, 128, 256, 512))
        rows.append([TITLES[name], f"{parameters:,}", f"{timing[f'{name} parameters']:,.0f}", seconds, ours])
    yield _table(
        "Size, and seconds for 100,000 samples in batches of 32 to 512 (the second paper, table 7)",
        "",
        ["Model", "The paper's parameters", "Ours", "The paper's seconds", "Ours, on one core"],
        rows,
    )


@click.command()
@click.argument("samples", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--out", type=click.Path(path_type=Path), default="docs/paper-results.md", show_default=True)
@click.option("--work", type=click.Path(path_type=Path), help="Keep each run's results here, so that a rerun resumes.")
@click.option("--seeds", default=5, show_default=True)
def main(samples: Path, out: Path, work: Path | None, seeds: int) -> None:
    with TemporaryDirectory() as scratch:
        (work := work or Path(scratch)).mkdir(parents=True, exist_ok=True)
        runs = _Runs(samples, work, seeds)
        sections = (_headline, _steps, _sequence_paper, _sovae_paper)
        tables = [table for section in sections for table in section(runs)]
    out.write_text("\n".join([_INTRODUCTION.format(machine=describe_machine(), seeds=seeds), *tables]))


if __name__ == "__main__":
    main()
