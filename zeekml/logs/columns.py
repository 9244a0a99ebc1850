"""The columns of a conn log, and the ways that exports spell them."""

import re
from collections.abc import Iterable, Mapping
from functools import lru_cache

from zeekml.errors import ZeekmlError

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
NUMBERS = tuple(name for name in USED if ZEEK_TYPES.get(name) in ("time", "interval", "port", "count"))
REQUIRED = ("ts", "id.orig_h", "id.resp_h", "id.resp_p", "proto", "duration", "orig_bytes", "resp_bytes", "conn_state")
# An address, port, address and port in Zeek's order, and conn_state in its place.
DEFAULT_ROW = r"[^\t]+\t[^\t]+(\t[0-9a-f.:]+\t\d+){2}\t[a-z_]+(\t[^\t]*){4}\t[A-Z0-9]{2,6}\t"

# These logs have conn's columns, but report connections that conn.log will report again when they end.
INTERIM_PATHS = ("conn_long", "open_conn")

# Columns that exports.py turns into Zeek's.
RAW = ("_raw", "event.original", "message")  # Zeek's whole record as text, in Splunk, Elastic and Security Onion
ELASTIC = "zeek.connection.state"
ICMP_PORTS = {"zeek.connection.icmp.type": "id.orig_p", "zeek.connection.icmp.code": "id.resp_p"}

# Other names, the better first: Elastic's, Security Onion's, UWF-ZeekData's and Splunk's.
_SPELLINGS = {
    "ts": ("@timestamp", "_time"),
    "uid": ("zeek.session_id", "log.id.uid", "event.id"),
    "id.orig_h": ("source.ip", "source.address", "src_ip_zeek", "src_ip"),
    "id.orig_p": ("source.port", "src_port_zeek", "src_port"),
    "id.resp_h": ("destination.ip", "destination.address", "dest_ip_zeek", "dest_ip"),
    "id.resp_p": ("destination.port", "dest_port_zeek", "dest_port"),
    "proto": ("network.transport",),
    "service": ("network.protocol",),
    "duration": ("event.duration",),
    "orig_bytes": ("client.bytes",),
    "resp_bytes": ("server.bytes",),
    "conn_state": ("connection.state",),
    "local_orig": ("zeek.connection.local_orig", "connection.local.originator"),
    "local_resp": ("zeek.connection.local_resp", "connection.local.responder"),
    "missed_bytes": ("zeek.connection.missed_bytes", "connection.bytes.missed"),
    "history": ("zeek.connection.history", "connection.history"),
    "orig_pkts": ("client.packets", "source.packets"),
    "orig_ip_bytes": ("client.ip_bytes", "source.bytes"),
    "resp_pkts": ("server.packets", "destination.packets"),
    "resp_ip_bytes": ("server.ip_bytes", "destination.bytes"),
}
_WRAPPER = re.compile(r"^(_source|result|fields)\.")  # where search tools put a record
_TYPE_SUFFIX = re.compile(r"_[bdgst]( \[UTC\])?$")  # Microsoft Sentinel's


class Names:
    """Tells which of an export's columns is which of ours, whatever their letter case and punctuation."""

    def __init__(self, own: Mapping[str, str] = {}) -> None:
        """`own` has the user's names, each with Zeek's."""
        if unknown := [name for name in own.values() if name not in USED]:
            raise ZeekmlError(f"{unknown[0]!r} is not among the columns that zeekml uses: {', '.join(USED[:-1])}")
        spellings = [
            *own.items(),
            *((spelling, name) for name in USED for spelling in (name, name.removeprefix("id."))),
            *((name, name) for name in ("_path", *RAW, ELASTIC, *ICMP_PORTS)),
            *((spelling, name) for name, others in _SPELLINGS.items() for spelling in others),
        ]
        ranked = reversed(list(enumerate(spellings)))
        self._by_letters = {letters(spelling): (rank, name) for rank, (spelling, name) in ranked}
        self._own, self.is_plain = dict(own), not own
        self.choose = lru_cache(maxsize=256)(self._choose)

    def __reduce__(self) -> tuple[type, tuple[dict[str, str]]]:
        return Names, (self._own,)

    def missing(self, columns: Iterable[str]) -> list[str]:
        present = set(self.choose(tuple(columns)))
        if ELASTIC in present:
            present |= {"conn_state", *(f"{end}_bytes" for end in ("orig", "resp") if f"{end}_ip_bytes" in present)}
        return [] if present & set(RAW[:2]) else [name for name in REQUIRED if name not in present]

    def _choose(self, columns: tuple[str, ...]) -> dict[str, int]:
        """Return the place of each column that we use. The best name wins, and of equal ones the first."""
        found = [(*match, place) for place, column in enumerate(columns) if (match := self._match(column))]
        return {name: place for _, name, place in sorted(found, reverse=True)}

    def _match(self, column: str) -> tuple[int, str] | None:
        bare = _WRAPPER.sub("", column.strip())
        spellings = (column, bare, _TYPE_SUFFIX.sub("", bare))
        return next((match for each in spellings if (match := self._by_letters.get(letters(each)))), None)


def letters(name: str) -> str:
    return re.sub(r"[^a-z0-9]", "", name.lower())


NAMES = Names()
