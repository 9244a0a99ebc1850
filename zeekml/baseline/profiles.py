"""What each host usually does, with addresses, for people to read. Scores do not depend on it."""

from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from zeekml.logs.named_flows import NAME_WORDS, to_texts, to_words

HOST, PEER = ("host_high", "host_low"), ("peer_high", "peer_low")
SERVICE = ("is_served", "port", "proto")
_ALIKE, _LEAST_LIKENESS = 5, 0.7


class Profiles(NamedTuple):
    hosts: (
        pl.DataFrame
    )  # HOST, its name, its flows and bytes in all, and its `hours`: the flows in each hour of the day, in UTC
    services: pl.DataFrame  # HOST and its commonest SERVICEs, with their flows and their number of peers
    peers: pl.DataFrame  # HOST and its commonest PEERs on each SERVICE, with their names, flows and bytes

    def to_tensors(self) -> dict[str, NDArray[Any]]:
        return {
            f"profiles.{name}.{column.name}": _to_tensor(column)
            for name, table in self._asdict().items()
            for column in table
        }

    def of(self, address: tuple[int, ...]) -> Profiles:
        return Profiles(*(table.filter(_is_host(address)) for table in self))

    def hosts_like(self, address: tuple[int, ...]) -> pl.DataFrame:
        """Return those that use and serve the same services about as much, the most alike first."""
        amounts = self.services.select(*HOST, *SERVICE, amount=pl.col("flows").log1p())
        own = amounts.filter(_is_host(address)).select(*SERVICE, own="amount")
        shared = pl.min_horizontal("amount", pl.col("own").fill_null(0)).sum()
        likeness = 2 * shared / (pl.col("amount").sum() + own["own"].sum())
        others = amounts.filter(~_is_host(address)).join(own, SERVICE, "left").group_by(HOST).agg(likeness=likeness)
        alike = others.filter(pl.col("likeness") >= _LEAST_LIKENESS)
        return alike.sort(-pl.col("likeness").round(6), *HOST).with_columns(count=len(alike)).head(_ALIKE)


def read_profiles(tensors: dict[str, NDArray[Any]]) -> Profiles | None:
    """A model from an earlier release has none."""
    tables = [
        pl.DataFrame(
            {
                key.removeprefix(prefix): _to_column(key, values)
                for key, values in tensors.items()
                if key.startswith(prefix)
            }
        )
        for prefix in (f"profiles.{name}." for name in Profiles._fields)
    ]
    return Profiles(*tables) if tables[0].width else None


def _to_tensor(column: pl.Series) -> NDArray[Any]:
    return to_words(column.cast(pl.Binary).to_list(), NAME_WORDS) if column.name == "name" else column.to_numpy().copy()


def _to_column(key: str, values: NDArray[Any]) -> NDArray[Any]:
    return to_texts(values).astype(str) if key.endswith(".name") else values


def _is_host(address: tuple[int, ...]) -> pl.Expr:
    return pl.all_horizontal(pl.col(name) == np.uint64(half) for name, half in zip(HOST, address, strict=True))
