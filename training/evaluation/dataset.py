"""From labelled tables to the arrays of an experiment. Labels choose rows and judge results, and are never inputs."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

from zeekml.baseline.baseline import Baseline
from zeekml.errors import ZeekmlError
from zeekml.logs.damage import Damage
from zeekml.logs.flows import Flows
from zeekml.logs.locality import Locality
from zeekml.logs.sources import Source
from zeekml.logs.survey import survey_log
from zeekml.scoring.relations import FEATURES, relation_inputs
from zeekml.summaries.calls import read_calls
from zeekml.summaries.clock import new_clock
from zeekml.summaries.familiarity import BY_HOST
from zeekml.summaries.measures import PLACES
from zeekml.summaries.summariser import Summariser
from zeekml.units import counted

from ..gathering import DistantBaselines, Gathered, gather_peaks
from ..parts import Parts
from .tables import Table, column_key, read_table

Rows = NDArray[np.float32]
Mask = NDArray[np.bool_]

MIN_ROWS = 200
_NORMAL = ("benign", "normal", "0", "0.0", "false", "f", "no", "", "-", "(empty)")
_CLASS_COLUMNS = ("attack_cat", "detailed-label", "detailed_label", "attack", "attack_type", "category")
_TEST_SHARE = 0.3  # as in the SOVAE paper
_EPOCH_TIMES = (9e8, 2.2e9)


@dataclass(frozen=True)
class Dataset:
    features: tuple[str, ...]
    train: Rows  # normal rows, in their order; NaN where a cell is blank
    test: Rows
    is_attack: Mask
    classes: NDArray[np.str_]
    spare_attacks: Rows  # never in `test`; for contamination
    notes: tuple[str, ...] = ()
    is_conn_log: bool = False  # then the rows are the sensor's own inputs

    def __post_init__(self) -> None:
        if len(self.train) < MIN_ROWS:
            raise ZeekmlError(
                f"training needs {MIN_ROWS} normal rows, and TRAIN has {len(self.train)}. "
                "A normal row's label is benign, normal, 0, false or blank"
            )
        if self.is_attack.all() or not self.is_attack.any():
            lacking = "normal" if self.is_attack.any() else "attack"
            raise ZeekmlError(f"TEST has no {lacking} rows, and needs both kinds")


def load_dataset(sources: list[list[Source]], label: str, dropped: Collection[str], ordered: bool) -> Dataset:
    """`sources` are the files to train on, to test on and to take spare attacks from.

    If the first two are the same, they are split: at random, or in order if they are `ordered` or conn logs.
    """
    label, damage = column_key(label), Damage()
    files = [frozenset(each.path.resolve() for each in found) for found in sources]
    if any(other != files[1] and other & files[1] for other in files) or files[0] != files[1] == files[2]:
        raise ZeekmlError(
            "some of TEST's files are also trained on; give separate files, or the same as TRAIN and TEST"
        )
    tables = {key: read_table(found, label, damage) for key, found in dict(zip(files, sources, strict=True)).items()}
    (train, test, pool), notes = (tables[key] for key in files), damage.describe()
    if label not in test.labels:
        found = ", ".join(test.labels.columns[1:]) or "none"
        raise ZeekmlError(f"{test.name} has no column {label!r} for --label; likely ones are: {found}")
    if len({table.flows is None for table in (train, test, pool)}) > 1:
        raise ZeekmlError("one table is a conn log and another is not; give tables of one kind")
    for_test = np.ones(len(test.labels), bool)
    normal, spare = ~_is_attack(train, label), _is_attack(pool, label)
    if train is test:
        places = np.arange(len(for_test))
        places = places if ordered or test.flows is not None else np.random.default_rng(0).permutation(places)
        for_test = places >= (1 - _TEST_SHARE) * len(places)
        normal, spare = normal & ~for_test, spare & ~for_test if pool is test else spare
        notes.append(f"TRAIN and TEST are one table, so {_TEST_SHARE:.0%} of it is kept for the test.")
    if left_out := int((_is_attack(train, label) & (~for_test if train is test else True)).sum()):
        notes.append(f"Left out {counted(left_out, 'attack row')} of TRAIN, as the papers train on normal rows.")
    chosen = [(train, normal), (test, for_test), (pool, spare)]
    features, arrays = _encode(chosen, notes) if train.flows is None else _measure(chosen)
    if unknown := {*map(column_key, dropped)} - {*features}:
        raise ZeekmlError(f"--drop: {min(unknown)!r} is not among the inputs: {', '.join(features)}")
    used = [index for index, name in enumerate(features) if name not in map(column_key, dropped)]
    if len(used) < 2:
        raise ZeekmlError(f"{train.name}: fewer than two columns are left once labels, addresses and times are out")
    train_rows, test_rows, spare_rows = (rows.take(used, axis=1) for rows in arrays)
    classes = test.labels[next((name for name in _CLASS_COLUMNS if name in test.labels), label)].filter(for_test)
    is_attack, names = _is_attack(test, label)[for_test], classes.cast(pl.String).fill_null("").to_numpy()
    features = tuple(features[index] for index in used)
    return Dataset(features, train_rows, test_rows, is_attack, names, spare_rows, tuple(notes), train.flows is not None)


def _is_attack(table: Table, label: str) -> Mask:
    if label not in table.labels:  # an unlabelled TRAIN is taken as normal
        return np.zeros(len(table.labels), bool)
    return ~table.labels[label].cast(pl.String).fill_null("").str.to_lowercase().is_in(_NORMAL).to_numpy()


def _encode(chosen: list[tuple[Table, Mask]], notes: list[str]) -> tuple[tuple[str, ...], list[Rows]]:
    """A word becomes its rank by frequency in training, so that the rare and the unseen lie far from the usual."""
    (train, normal), features = chosen[0], list[str]()
    arrays = [np.empty((rows.sum(), train.numbers.width), np.float32) for _, rows in chosen]
    for name in train.numbers.columns:
        if absent := [table.name for table, _ in chosen if name not in table.numbers]:
            raise ZeekmlError(f"{absent[0]} lacks the column {name!r}, which {train.name} has")
        values, words = train.numbers[name].filter(normal), train.words_of(name).filter(normal)
        if values.count() and values.is_between(*_EPOCH_TIMES).all():
            notes.append(f"{name} holds times, so it is not an input.")
            continue
        if words.count() and words.str.to_lowercase().is_in(_NORMAL[:2]).all():
            notes.append(f"{name} holds labels, so it is not an input.")
            continue
        ranked = words.fill_null("").alias("word").value_counts().sort("count", "word", descending=True)["word"]
        for (table, rows), array in zip(chosen, arrays, strict=True):
            column, text = table.numbers[name].filter(rows), table.words_of(name).filter(rows)
            if words.count() > values.count():
                column = text.fill_null("").replace_strict(ranked, range(len(ranked)), default=len(ranked))
            elif len(odd := text.is_not_null().arg_true()):
                notes.append(
                    f"{table.name}: {name} is taken as blank in {counted(len(odd), 'row')} where it is not a number, "
                    f"such as {text[odd[0]][:40]!r} on line {table.words['line'].filter(rows)[odd[0]]}."
                )
            array[:, len(features)] = column.to_numpy()
        features.append(name)
    return tuple(features), [array[:, : len(features)] for array in arrays]


def _measure(chosen: list[tuple[Table, Mask]]) -> tuple[tuple[str, ...], list[Rows]]:
    """A conn log's inputs are the sensor's summary of each flow's relation, as it stood after that flow."""
    names = (*FEATURES, *BY_HOST)
    train, *others = (table.flows[rows] for table, rows in chosen if table.flows is not None)
    if len(train) < MIN_ROWS:
        return names, [np.empty((len(flows), len(names)), np.float32) for flows in (train, *others)]
    survey = survey_log([train], Locality())
    gathered = Gathered(parts := Parts(survey), [gather_peaks(parts, survey.locality, 0, [train])])

    def summarise(batches: Iterable[tuple[Flows, Baseline]]) -> Rows:
        summariser, clock, parts = Summariser(0), new_clock(), [np.empty((0, len(names)), np.float32)]
        for flows, baseline in batches:
            summaries = summariser.summarise(read_calls(flows, survey.locality, clock), baseline, every_flow=True)
            probes = summaries.observed[:, [PLACES[name] for name in BY_HOST]]
            parts.append(np.hstack([relation_inputs(summaries), np.log1p(probes)]))
        return np.concatenate(parts)

    learned = summarise(batch[:2] for batch in DistantBaselines(gathered, parts, lambda _: None).beside([train]))
    whole = gathered.baseline()
    return names, [learned, *(summarise([(flows, whole)]) for flows in others)]
