"""Durations, sizes and times as people read them."""

import re
from datetime import UTC, datetime

MINUTE, HOUR, DAY = 60.0, 3600.0, 86400.0
MILLISECONDS_FROM = 1e11  # a time this large is the year 5138 in seconds, and 1973 in milliseconds


def format_duration(seconds: float) -> str:
    for unit, name in ((DAY, "days"), (HOUR, "h"), (MINUTE, "min")):
        if seconds >= 2 * unit:
            return f"{_rounded(seconds / unit)} {name}"
    return f"{_rounded(seconds)} s" if seconds >= 0.1 else "under 0.1 s"


def format_count(count: float) -> str:
    return f"{count:,.0f}"


def format_size(count: float) -> str:
    for unit, name in ((1e12, "TB"), (1e9, "GB"), (1e6, "MB"), (1e3, "kB")):
        if count >= unit:
            return f"{_rounded(count / unit)} {name}"
    return f"{count:.0f} B"


def format_time(epoch: float) -> str:
    return datetime.fromtimestamp(epoch, UTC).strftime("%Y-%m-%d %H:%M:%S UTC")


def parse_time(text: str) -> float:
    """Read an ISO 8601 date or time, UTC unless it has a zone, or an epoch time. Raises ValueError."""
    if len(text) == 4 and text.isdecimal():
        text += "-01-01"
    # Eight digits are a date, and some ISO forms would swallow a longer number.
    if len(text) != 8 and text.replace(".", "", 1).isdecimal():
        seconds = float(text) / (1000 if float(text) >= MILLISECONDS_FROM else 1)
        if seconds >= MILLISECONDS_FROM:
            raise ValueError(text)
        return seconds
    moment = datetime.fromisoformat(text.removesuffix(" UTC"))
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


def parse_span(text: str) -> float | None:
    """Return the seconds in a span such as 12h, 30d or 8w, or None if it is not one."""
    match = re.fullmatch(r"([1-9]\d{0,3})([hdw])", text)
    return int(match[1]) * {"h": HOUR, "d": DAY, "w": 7 * DAY}[match[2]] if match else None


def counted(count: float, noun: str) -> str:
    return f"{format_count(count)} {noun}{'' if round(count) == 1 else 's'}"


def _rounded(value: float) -> str:
    return f"{value:.2g}" if value < 10 else f"{value:.0f}"
