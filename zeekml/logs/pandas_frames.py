"""Flows to and from pandas."""

from typing import Any

import numpy as np
import pandas as pd
import polars as pl
from numpy.typing import ArrayLike

from zeekml.logs.addresses import to_ip
from zeekml.logs.columns import INTERIM, USED, Names
from zeekml.logs.flows import UNSET, Addresses, Flows, Proto, State


def from_pandas(frame: pd.DataFrame, names: Names) -> pl.DataFrame:
    """Return the columns that we use. ZAT keeps ts in the index."""
    columns: dict[Any, pd.Series[Any] | pd.Index[Any]] = {frame.index.name: frame.index, **dict(frame.items())}
    spellings, values = tuple(map(str, columns)), list(columns.values())
    return pl.DataFrame({spellings[place]: _series(values[place]) for place in names.choose(spellings).values()})


def to_pandas(flows: Flows) -> pd.DataFrame:
    """Return them as ZAT would, but with ts as a column and durations in seconds."""
    columns: dict[str, Any] = {name: flows[name.removeprefix("id.")] for name in USED if name != INTERIM}
    columns["ts"] = to_times(flows["ts"])
    columns["uid"] = [uid.decode(errors="replace") for uid in flows["uid"].tolist()]
    for name in ("id.orig_h", "id.resp_h"):
        columns[name] = _addresses(columns[name])
    for name in ("local_orig", "local_resp"):
        columns[name] = pd.arrays.BooleanArray(columns[name] == 1, columns[name] == UNSET)
    for name in USED:
        if name.endswith(("_bytes", "_pkts")):
            columns[name] = columns[name].astype(np.int64)
    for name in ("service", "history"):
        codes, words = pd.factorize(flows[name].astype(object))
        columns[name] = pd.Categorical([word.decode() or None for word in words]).take(codes)
    columns["proto"] = pd.Categorical([proto.name.lower() for proto in Proto]).take(columns["proto"])
    columns["conn_state"] = pd.Categorical([state.name for state in State]).take(columns["conn_state"])
    return pd.DataFrame(columns | ({INTERIM: flows["interim"]} if flows["interim"].any() else {}))


def to_times(epochs: ArrayLike) -> pd.DatetimeIndex:
    return pd.to_datetime((np.asarray(epochs, np.float64) * 1e6).round().astype(np.int64), unit="us", utc=True)


def _addresses(addresses: Addresses) -> Any:
    (highs, high), (lows, low) = (pd.factorize(addresses[half]) for half in ("high", "low"))
    codes, pairs = pd.factorize(highs * len(low) + lows)
    return pd.Categorical.from_codes(
        codes, pd.Index([str(to_ip(high[at // len(low)], low[at % len(low)])) for at in pairs])
    )


def _series(values: pd.Series[Any] | pd.Index[Any]) -> pl.Series:
    """Polars converts pandas' own types only by way of pyarrow, which is large."""
    if values.dtype.kind == "M":
        return pl.Series(pd.to_datetime(pd.Index(values), utc=True).tz_localize(None).as_unit("ns").to_numpy())
    if values.dtype.kind == "m":
        return pl.Series(values.to_numpy("timedelta64[ns]"))
    if values.dtype.kind in "iuf":
        return pl.Series(values.to_numpy(np.float64, na_value=np.nan))
    # Lists are sets of services, from Zeek's JSON.
    plain = (
        values.map(lambda cell: ",".join(map(str, cell)) if isinstance(cell, list) else cell)
        if values.dtype == object
        else values
    )
    codes, distinct = pd.factorize(plain)
    return pl.Series([*map(str, distinct.tolist()), None], dtype=pl.String).gather(codes)
