"""`python -m benchmarks.papers SAMPLES` writes docs/paper-results.md: the papers' figures beside ours."""

import json
import subprocess
import sys
from collections.abc import Iterable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import click

from benchmarks.machine import describe_machine
from zeekml.models.kinds import TITLES

_UNSW, _CIC17, _CIC18, _ORDERED = "unsw-nb15", "cicids2017", "cse-cic-ids2018", "unsw-nb15-ordered"
_NAMES = {_UNSW: "UNSW-NB15", _CIC17: "CICIDS2017", _CIC18: "CSE-CIC-IDS2018", _ORDERED: "UNSW-NB15 in order"}
_NO_TTL = "--drop=sttl,dttl,ct_state_ttl"
_SEQUENCES = ("lstm_ae", "denoising_lstm_ae", "cnn_bilstm_ae")

# As the papers print them. Pairs are UNSW-NB15, then CICIDS2017.
_HEADLINE = {
    (_UNSW, "sovae"): 0.983,
    (_CIC17, "sovae"): 0.875,
    (_UNSW, "cnn_bilstm_ae"): 0.978,
    (_CIC18, "cnn_bilstm_ae"): 0.983,
}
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
_TABLE_9 = ("0.912 / 0.915 / 0.093", "0.954 / 0.956 / 0.091", "0.981 / 0.983 / 0.015")

_INTRODUCTION = """# The papers' results, and ours

`python -m benchmarks.papers SAMPLES` writes this page, with the `experiments` extra installed. It ran on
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

    def default(self, name: str) -> Any:
        return self(name, *["--experiment=baselines", "--experiment=contamination"] * (name in (_UNSW, _CIC17)))

    def paper(self, name: str, detector: str, *options: str) -> Any:
        wanted = detector == "sovae" and name in (_UNSW, _CIC17) and not options
        experiments = [f"--experiment={each}" for each in ("ablation", "contamination", "quantization")] * wanted
        return self(name, "--preset=paper", f"--detectors={detector}", *experiments, *options)


def _f1(result: dict[str, Any]) -> str:
    return f"{result['weighted_f1']:.3f} ± {result['spread']['weighted_f1']:.3f}"


def _joined(result: dict[str, Any], *metrics: str) -> str:
    return " / ".join(f"{result[metric]:.3f}" for metric in metrics)


def _table(title: str, heading: list[str], rows: Iterable[list[Any]]) -> str:
    lines = ("| " + " | ".join(map(str, row)) + " |" for row in (heading, ["---"] * len(heading), *rows))
    return f"## {title}\n\n" + "\n".join(lines) + "\n"


def _headline(runs: _Runs) -> Iterable[str]:
    defaults = {_NAMES[name]: runs.default(name) for name in (_UNSW, _CIC17, _CIC18, _ORDERED)}
    defaults["UNSW-NB15 without TTLs"] = runs(_UNSW, _NO_TTL)
    defaults["UNSW-NB15 in order, windows of 8"] = runs(_ORDERED, "--window=8")
    metrics = ("accuracy", "precision", "attack_f1", "fpr", "fnr", "auc")
    yield _table(
        "The default ensemble",
        ["Sample", "Weighted F1", "Accuracy", "Precision", "Attack F1", "FPR", "FNR", "AUC"],
        (
            [title, _f1(run["ensemble"]), *(f"{run['ensemble'][m]:.3f}" for m in metrics)]
            for title, run in defaults.items()
        ),
    )
    settings = [(_UNSW,), (_CIC17,), (_CIC18,), (_ORDERED,), (_UNSW, _NO_TTL), (_ORDERED, "--window=8")]
    rows = []
    for (title, run), (name, *options) in zip(defaults.items(), settings, strict=True):
        for detector in ("sovae", "cnn_bilstm_ae")["--window=8" in options :]:
            published = None if options else _HEADLINE.get((name, detector))
            # The paper-size sequence model takes minutes a run, so it is spared the samples that its paper lacks.
            affordable = detector == "sovae" or published or "--window=8" in options
            preset = _f1(runs.paper(name, detector, *options)[detector]) if affordable else "not run"
            rows.append([title, TITLES[detector], published or "", preset, _f1(run[detector])])
    yield _table("Each model alone", ["Sample", "Model", "The paper", "Our paper preset", "Our default"], rows)


def _sovae_paper(runs: _Runs) -> Iterable[str]:
    both = (_UNSW, _CIC17)
    paper, default = [runs.paper(name, "sovae") for name in both], [runs.default(name) for name in both]

    def side_by_side(title: str, published: dict[str, tuple[float, float]], **ours: list[Any]) -> str:
        heading = [f"{_NAMES[name]}: {whose.replace('_', ' ')}" for name in both for whose in ("the paper", *ours)]
        rows = (
            [key, *(cell for at in (0, 1) for cell in (values[at], *(_f1(run[at][key]) for run in ours.values())))]
            for key, values in published.items()
        )
        return _table(title, ["", *heading], rows)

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
    yield _table("Mean quantization error (SOVAE, figure 5)", ["Input", *(_NAMES[name] for name in both)], rows)


def _sequence_paper(runs: _Runs) -> Iterable[str]:
    metrics, default = ("accuracy", "weighted_f1", "fpr"), runs(_CIC18, "--detectors=all")
    yield _table(
        "Accuracy / F1 / FPR on CSE-CIC-IDS2018 (the second paper, table 9)",
        ["Model", "The paper", "Our paper preset", "Our default"],
        (
            [
                TITLES[name],
                published,
                _joined(runs.paper(_CIC18, name)[name], *metrics),
                _joined(default[name], *metrics),
            ]
            for name, published in zip(_SEQUENCES, _TABLE_9, strict=True)
        ),
    )
    timing = runs(_CIC18, "--detectors=lstm_ae", "--experiment=timing")["experiments"]["timing"]
    rows = []
    for name, (parameters, seconds) in zip(_SEQUENCES, _TABLE_7, strict=True):
        ours = " / ".join(f"{timing[f'{name} {batch}']:.1f}" for batch in (32, 64, 128, 256, 512))
        rows.append([TITLES[name], f"{parameters:,}", f"{timing[f'{name} parameters']:,.0f}", seconds, ours])
    yield _table(
        "Size, and seconds for 100,000 samples in batches of 32 to 512 (the second paper, table 7)",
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
        tables = [table for section in (_headline, _sovae_paper, _sequence_paper) for table in section(runs)]
    out.write_text("\n".join([_INTRODUCTION.format(machine=describe_machine(), seeds=seeds), *tables]))


if __name__ == "__main__":
    main()
