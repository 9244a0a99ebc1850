"""Checking rows: cells of text or numbers in, flows out, and a cause for each row that is not one."""

import secrets
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from zeekml.logs.addresses import parse_address
from zeekml.logs.columns import INTERIM
from zeekml.logs.damage import Damage, Problem, Tally
from zeekml.logs.flows import ADDRESS, FLOW, MAX_UID_BYTES, UNSET, Addresses, Flows, Proto, State
from zeekml.logs.ipv4 import parse_ipv4
from zeekml.logs.times import epoch_seconds, parse_dates, parse_spans
from zeekml.units import DAY

# As Zeek, R, pandas and SQL write it.
UNSET_TEXT = ("", "-", "(empty)", "NA", "<NA>", "NaN", "nan", "NaT", "None", "null", "NULL", "\\N")
COUNTS = ("orig_bytes", "resp_bytes", "orig_pkts", "resp_pkts", "orig_ip_bytes", "resp_ip_bytes", "missed_bytes")
MAX_COUNT = 1e15  # a petabyte; counters that wrapped give 2^63 and more
MAX_DURATION = 1000 * DAY
YEAR_1990, YEAR_2200 = 631152000.0, 7258118400.0
_HASH_SEED = secrets.randbits(63)  # so that no log can be made to collide
_BOOLEANS = {"t": 1, "true": 1, "1": 1, "1.0": 1, "f": 0, "false": 0, "0": 0, "0.0": 0, "": UNSET}


class Word(NamedTuple):
    """A column that has few different values."""

    field: str
    parse: Callable[[str], Any]
    expected: str


WORDS = {
    "proto": Word("proto", lambda text: Proto[text.upper()], "tcp, udp, icmp or unknown_transport"),
    "conn_state": Word("conn_state", lambda text: State[text.upper()], "a state"),
    # Zeek lists a connection's services in no fixed order.
    "service": Word("service", lambda text: min(text.lower().split(",")).encode("ascii", "replace"), "a service"),
    "history": Word("history", lambda text: text.encode("ascii", "replace"), "a history"),
    **{name: Word(name, lambda text: _BOOLEANS[text.lower()], "T or F") for name in ("local_orig", "local_resp")},
    INTERIM: Word("interim", lambda text: _BOOLEANS[text.lower()] == 1, "T or F"),
}


def check_rows(cells: pl.DataFrame, name: str, damage: Damage) -> Flows:
    """Return the good rows as flows."""
    rows = Rows(cells, name, damage)
    flows = np.zeros(len(cells), FLOW)
    flows["ts"] = rows.times()
    for field in ("orig_h", "resp_h"):
        rows.addresses(f"id.{field}", flows[field])
    flows["orig_p"] = rows.ports("id.orig_p", unset=0.0)
    flows["resp_p"] = rows.ports("id.resp_p", unset=np.nan)
    for column, word in WORDS.items():
        flows[word.field] = rows.words(column, word)
    flows["uid"] = rows.uids()
    amounts = {"duration": rows.durations(), **{field: rows.numbers(field, unset=0.0) for field in COUNTS}}
    for field in COUNTS:  # 2.305 may be a spreadsheet's 2305
        rows.reject(amounts[field] != np.floor(amounts[field]), field, "a whole number")
    for field, values in amounts.items():
        flows[field] = rows.possible(field, values, MAX_DURATION if field == "duration" else MAX_COUNT)
    # Zeek writes microseconds; JSON has more digits, and every form must give the same scores.
    flows["duration"] = flows["duration"].round(6)
    flows["line"] = cells["line"].to_numpy()
    return flows if rows.good.all() else flows.compress(rows.good)


class Rows:
    """Converts columns, and keeps track of which rows are still good."""

    def __init__(self, cells: pl.DataFrame, name: str, damage: Damage) -> None:
        self._cells, self._name, self._damage = cells, name, damage
        self._absent = pl.Series(dtype=pl.String).clear(len(cells))
        self.good = np.ones(len(cells), bool)

    def reject(self, bad: NDArray[np.bool_], column: str, expected: str) -> None:
        if bad.any():
            self._report(self._damage.skipped, bad, column, f"is not {expected}")
            self.good &= ~bad

    def possible(self, column: str, values: NDArray[np.float64], most: float) -> NDArray[np.float64]:
        """Zeek itself writes such values, so the connection is real and is kept."""
        usable = (values >= 0) & (values <= most)
        if usable.all():
            return values
        self._report(self._damage.repaired, ~usable, column, "is impossible")
        return np.where(usable, values, 0.0)

    def numbers(self, column: str, unset: float) -> NDArray[np.float64]:
        """Return NaN where a cell is not a number."""
        cells = self._cells.get_column(column, default=self._absent)
        if cells.dtype.is_integer() and not cells.has_nulls():
            return cells.to_numpy().astype(np.float64)
        values = cells.cast(pl.Float64, strict=False)
        if values.null_count() == cells.null_count() and not values.is_nan().any():
            return values.fill_null(unset).to_numpy()
        text = self._column(column).str.strip_chars()
        values = text.cast(pl.Float64, strict=False)
        return np.where(text.is_in(UNSET_TEXT).fill_null(True).to_numpy(), unset, values.to_numpy())

    def durations(self) -> NDArray[np.float64]:
        seconds = self.numbers("duration", unset=0.0)
        if np.isnan(seconds).any():
            seconds = np.where(np.isnan(seconds), parse_spans(self._column("duration")), seconds)
        self.reject(np.isnan(seconds), "duration", "a number of seconds")
        return seconds

    def ports(self, column: str, unset: float) -> NDArray[np.float64]:
        values = self.numbers(column, unset)
        valid = (values >= 0) & (values < 65536) & (values == np.floor(values))
        self.reject(~valid, column, "a port")
        return np.where(valid, values, 0.0)

    def times(self) -> NDArray[np.float64]:
        seconds = epoch_seconds(self.numbers("ts", unset=np.nan))
        if np.isnan(seconds).any():
            seconds = np.where(np.isnan(seconds), parse_dates(self._column("ts").str.strip_chars()), seconds)
        valid = (seconds >= 0) & (seconds < YEAR_2200)
        self.reject(~valid, "ts", "a time: an epoch time, or year first and with seconds, as 2025-08-04T21:41:14Z")
        # A capture's clock may start at 0, but then it does so for all its rows.
        if np.count_nonzero(ancient := seconds < YEAR_1990) < np.count_nonzero(valid) / 2:
            self.reject(ancient, "ts", "within decades of the rows around it")
        return np.where(valid, seconds, 0.0).round(6)

    def addresses(self, column: str, out: Addresses) -> None:
        self.reject(read_addresses(self._column(column), out), column, "an address")

    def words(self, column: str, word: Word) -> NDArray[Any]:
        values, bad = _parse_distinct(self._column(column), word.parse, FLOW[word.field])
        self.reject(bad, column, word.expected)
        return values

    def uids(self) -> NDArray[np.bytes_]:
        text = self._column("uid").str.strip_chars().fill_null("")
        text = text.set(text == "-", "")
        lengths = text.str.len_bytes().to_numpy()
        if (long := lengths > MAX_UID_BYTES).any():
            self.reject(long, "uid", f"within {MAX_UID_BYTES} bytes")
            text, lengths = text.set(pl.Series(long), ""), lengths * ~long
        width = int(lengths.max(initial=1))
        padded = np.zeros((len(text), width), np.uint8)
        padded[np.tri(width + 1, width, -1, bool).take(lengths, axis=0)] = np.frombuffer(
            text.str.join().item().encode(), np.uint8
        )
        return padded.view(f"S{width}").ravel()

    def _column(self, name: str) -> pl.Series:
        cells = self._cells.get_column(name, default=self._absent)
        return cells if cells.dtype == pl.String else cells.cast(pl.String).str.strip_suffix(".0")

    def _report(self, tally: Tally, rows: NDArray[np.bool_], column: str, verdict: str) -> None:
        if len(indices := np.flatnonzero(rows & self.good)):
            lines, text = self._cells["line"].gather(indices), self._column(column).gather(indices).fill_null("")
            problems = (
                Problem(self._name, line, f"{column} {value[:60]!r} {verdict}")
                for line, value in zip(lines, text, strict=True)
            )
            tally.add(len(indices), problems)


def read_addresses(text: pl.Series, out: Addresses) -> NDArray[np.bool_]:
    """Return whether each cell is not an address."""
    out["low"], bad = (low := parse_ipv4(text)), np.zeros(len(out), bool)
    if len(others := np.flatnonzero(low == 0)):
        out[others], bad[others] = _parse_distinct(text.gather(others), parse_address, ADDRESS)
    return bad


def _parse_distinct(
    text: pl.Series, parse: Callable[[str], Any], dtype: np.dtype[Any]
) -> tuple[NDArray[Any], NDArray[np.bool_]]:
    """Return each cell's value and whether it is bad, parsing each distinct one once."""
    hashes = text.hash(_HASH_SEED)
    first = hashes.arg_unique().to_numpy()
    first = first[hashes.to_numpy()[first].argsort()]
    distinct, codes = text.gather(first).fill_null(""), hashes.to_numpy()[first].searchsorted(hashes.to_numpy())
    values, bad = np.zeros(len(distinct), dtype).tolist(), np.zeros(len(distinct), bool)
    for index, word in enumerate(distinct.to_list()):
        try:
            values[index] = parse_word(parse, word)
        except KeyError, ValueError:
            bad[index] = True
    return np.array(values, dtype).take(codes), bad.take(codes)


def parse_word(parse: Callable[[str], Any], text: str) -> Any:
    """Raise KeyError or ValueError if it is not such a word."""
    return parse("" if (word := text.strip()) in UNSET_TEXT else word)
