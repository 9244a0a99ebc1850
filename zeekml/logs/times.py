"""The ways that exports spell times and durations."""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from zeekml.units import DAY, HOUR, MILLISECONDS_FROM, MINUTE

_DATE_FORMS = (
    *(f"%Y-%m-%dT{clock}" for clock in ("%H:%M:%S%.f", "%H:%M:%S%.f%#z", "%I:%M:%S%.f %p")),
    "%b %d, %Y @ %H:%M:%S%.f",  # Kibana's
    "%m/%d/%Y US %I:%M:%S%.f %p",
)
_ROWS_TO_JUDGE = 20
_SERIAL_2000, _SERIAL_2100 = 36526, 73051  # a spreadsheet counts days from 1900


def epoch_seconds(numbers: NDArray[np.float64]) -> NDArray[np.float64]:
    """Take seconds, milliseconds, microseconds or nanoseconds, which are far enough apart to tell."""
    for _ in range(3):
        if (large := numbers >= MILLISECONDS_FROM).any():
            numbers = np.where(large, numbers / 1000, numbers)
    return numbers


def parse_dates(text: pl.Series) -> NDArray[np.float64]:
    """A date such as 01/02/2025 is ambiguous, and is not read. One with no zone is taken as UTC."""
    iso = text.str.replace(r"^(\d{4})[-/.](\d\d)[-/.](\d\d)[Tt ]", "$1-$2-${3}T")
    iso = iso.str.replace(r"(:\d\d(?:\.\d+)?(?: [AP]M)?) ?(?:[Zz]|UTC)?$", "${1}").str.replace(r" ([-+][\d:]+)$", "$1")
    # Azure's portal writes this in American English only: other locales have no capital AM.
    iso = iso.str.replace(r"^(\d\d?/\d\d?/\d{4}), ([\d:.]+)\s([AP]M)$", "$1 US $2 $3")
    dates = pl.select(
        pl.coalesce(iso.str.to_datetime(form, time_unit="ns", time_zone="UTC", strict=False) for form in _DATE_FORMS)
    ).to_series()
    return (dates.dt.round("1us").dt.epoch("us") / 1e6).to_numpy()


def parse_spans(text: pl.Series) -> NDArray[np.float64]:
    """pandas writes "0 days 00:00:06.142145" to CSV, and "P0DT0H0M6.142145S" to JSON."""
    parts = text.str.extract_groups(r"^\s*P?(\d+)(?: days? |DT)(\d\d?)[:H](\d\d?)[:M]([\d.]+)S?\s*$")
    seconds: NDArray[np.float64] = parts.struct.unnest().cast(pl.Float64, strict=False).to_numpy() @ [
        DAY, HOUR, MINUTE, 1,
    ]  # fmt: skip
    return seconds


def find_mangling(text: pl.Series, flows: NDArray[np.void]) -> str | None:
    """Say how an export has spoiled these rows' times, in a way that no single row shows. `text` is the ts column."""
    if len(flows) < _ROWS_TO_JUDGE:
        return None
    text, ts, durations = text.head(256), flows["ts"], flows["duration"]
    if text.str.contains(r"^\s*\d(\.\d{1,6})?[eE]\+?\d+\s*$").sum() > len(text) / 2:
        return f"ts has lost its digits (as in {text.drop_nulls()[0]!r}), as a spreadsheet does; use the original log"
    if ts.min() >= _SERIAL_2000 and ts.max() < _SERIAL_2100 and np.ptp(ts) < np.ptp(durations):
        return "ts looks like a spreadsheet's count of days, not epoch seconds; use the original log"
    in_milliseconds = text.str.contains(r"^\s*\d{13}\s*$").any()
    if in_milliseconds and np.count_nonzero(durations) >= _ROWS_TO_JUDGE and not (durations % 1).any():
        return (
            "durations are whole numbers beside times in milliseconds, so they may be seconds or milliseconds; "
            'from pandas, export with date_format="iso"'
        )
    return None
