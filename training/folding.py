"""Adding up the rows of a wide table by key. Most keys have one row, and then this is much quicker than a group_by."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import polars as pl

from zeekml.tables import distinct


def fold(rows: pl.DataFrame, by: Iterable[str], ways: Mapping[Any, Iterable[str]]) -> pl.DataFrame:
    """Return each key's first row, with the later rows' values folded into the columns that `ways` lists by ufunc."""
    firsts, places = distinct(rows.select(by).hash_rows().to_numpy().copy())
    is_later = np.ones(len(rows), bool)
    is_later[firsts] = False
    later = np.flatnonzero(is_later)
    places, folded = places[later], []
    for way, names in ways.items():
        for name in names:
            values = rows[name].to_numpy()
            way.at(own := values.take(firsts), places, values.take(later))
            folded.append(pl.Series(name, own))
    others = rows.drop(each.name for each in folded).filter(~is_later)
    return others.hstack(folded).select(rows.columns)
