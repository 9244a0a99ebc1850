"""The columns of a conn log, and the ways that exports spell them."""

import re
from collections.abc import Iterable

# In Zeek's order. Before 7.1 there is no ip_proto.
ZEEK_TYPES = {
    "ts": "time", "uid": "string", "id.orig_h": "addr", "id.orig_p": "port", "id.resp_h": "addr", "id.resp_p": "port",
    "proto": "enum", "service": "string", "duration": "interval", "orig_bytes": "count", "resp_bytes": "count",
    "conn_state": "string", "local_orig": "bool", "local_resp": "bool", "missed_bytes": "count", "history": "string",
    "orig_pkts": "count", "orig_ip_bytes": "count", "resp_pkts": "count", "resp_ip_bytes": "count",
    "tunnel_parents": "set[string]", "ip_proto": "count",
}  # fmt: skip
ZEEK_COLUMNS = tuple(ZEEK_TYPES)
INTERIM = "zeekml_interim"  # in what the daemon records: T for a report on a connection that is still open
_UNUSED = ("tunnel_parents", "ip_proto")
USED = (*(name for name in ZEEK_COLUMNS if name not in _UNUSED), INTERIM)
REQUIRED = ("ts", "id.orig_h", "id.resp_h", "id.resp_p", "proto", "duration", "orig_bytes", "resp_bytes", "conn_state")

# These logs have conn's columns, but report connections that conn.log will report again when they end.
INTERIM_PATHS = ("conn_long", "open_conn")


def _letters(name: str) -> str:
    return re.sub(r"[^a-z0-9]", "", name.lower())


_BY_LETTERS = {_letters(spelling): name for name in USED for spelling in (name, name.removeprefix("id."))}


def zeek_name(name: str) -> str | None:
    """Return Zeek's name for a column that we use, whatever its letter case and punctuation."""
    return _BY_LETTERS.get(_letters(name))


def missing_columns(names: Iterable[str]) -> list[str]:
    present = set(map(zeek_name, names))
    return [name for name in REQUIRED if name not in present]
