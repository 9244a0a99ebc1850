"""Rows of the other logs, as facts about names."""

from collections.abc import Callable
from enum import IntEnum

import numpy as np
import polars as pl
from numpy.typing import NDArray

from zeekml.logs.addresses import within
from zeekml.logs.damage import Damage
from zeekml.logs.flows import ADDRESS, MAX_UID_BYTES, join
from zeekml.logs.locality import ON_LINK, PRIVATE, parse_networks
from zeekml.logs.named_flows import NAME_WORDS, to_words
from zeekml.logs.rows import Rows, read_addresses
from zeekml.names.domains import Name, cleaned, read_name
from zeekml.tables import Table, hash_weights, weigh

_CONNECTION = ("ts", "uid", "id.orig_h", "id.resp_h")
# The columns that are read from each log.
COLUMNS = {
    "dns": (*_CONNECTION, "query", "id.resp_p", "qtype", "rcode", "answers"),
    "ssl": (*_CONNECTION, "server_name"),
    "http": (*_CONNECTION, "host", "method", "uri"),
    "dhcp": ("ts", "mac", "assigned_addr", "requested_addr", "client_addr", "host_name"),
}
REQUIRED = {"dns": COLUMNS["dns"][:5], "ssl": COLUMNS["ssl"], "http": COLUMNS["http"][:5], "dhcp": COLUMNS["dhcp"][:2]}
# Those of Cloudflare, Google, Quad9 and OpenDNS.
_PUBLIC_RESOLVERS = parse_networks(
    "1.1.1.0/30 1.0.0.0/30 2606:4700:4700::/48 8.8.8.8 8.8.4.4 2001:4860:4860::/48 9.9.9.8/29 149.112.112.112 "
    "2620:fe::/48 208.67.222.222 208.67.220.220"
)
_MOST_ANSWERS = 32
_NO_ERROR, _NO_SUCH_NAME = "0", "3"
_ADDRESS_RECORDS = ("1", "28", "64", "65")  # A, AAAA, SVCB and HTTPS
_ROOMY_RECORDS = ("5", "10", "15", "16", "25", "65399")  # CNAME, NULL, MX, TXT, KEY and iodine's own
_UID_WEIGHTS = hash_weights(MAX_UID_BYTES // 4, seed=1)


class Kind(IntEnum):
    QUERY = 0
    ANSWER = 1
    CLAIM = 2  # a TLS server name or an HTTP host
    PROXY_REQUEST = 3
    LEASE = 4


FACT = np.dtype(
    [
        ("ts", "f8"),
        ("uid", "u8"),  # a key; for a lease, the MAC address if a server granted it
        ("host", ADDRESS),
        ("server", ADDRESS),
        ("address", ADDRESS),  # in an answer
        ("name", "u8", NAME_WORDS),
        ("key", "u8"),
        ("domain", "u8"),
        ("information", "f4"),
        ("kind", "u1"),
        *((name, "?") for name in ("is_bare", "is_routine", "is_known_server")),
        *((name, "?") for name in ("is_answered", "is_failed", "asks_address", "asks_room")),
    ],
    align=True,
)


def uid_keys(uids: NDArray[np.bytes_]) -> NDArray[np.uint64]:
    words = uids.astype(f"S{MAX_UID_BYTES}").view(np.uint32).reshape(len(uids), len(_UID_WEIGHTS))
    return weigh(words, _UID_WEIGHTS)


def read_facts(log: str, cells: pl.DataFrame, name: str, damage: Damage) -> Table:
    """`cells` are text, under Zeek's names for the log's columns, with each row's `line`."""
    absent = [pl.lit(None, pl.String).alias(column) for column in COLUMNS[log] if column not in cells]
    cells = cells.with_columns(absent).with_columns(pl.col(COLUMNS[log]).replace(["", "-", "(empty)"], None))
    # pandas writes 53.0 in a column that has a gap.
    cells = cells.with_columns(pl.col(r"^(id\.resp_p|qtype|rcode)$").str.strip_chars().str.replace(r"[.,]0+$", ""))
    return _READERS[log](cells, name, damage)


def _from_dns(cells: pl.DataFrame, name: str, damage: Damage) -> Table:
    # The same log has multicast DNS and NetBIOS, which name nothing outside.
    cells = cells.filter(pl.col("id.resp_p").fill_null("53") == "53")
    facts, cells = _named(cells.with_columns(name="query"), Kind.QUERY, name, damage)
    code, kind = pl.col("rcode").fill_null(""), pl.col("qtype").fill_null(_ADDRESS_RECORDS[0])
    flags = {"is_answered": code == _NO_ERROR, "is_failed": code == _NO_SUCH_NAME}
    flags |= {"asks_address": kind.is_in(_ADDRESS_RECORDS), "asks_room": kind.is_in(_ROOMY_RECORDS)}
    for column in cells.select(**flags):
        facts[column.name] = column.to_numpy()
    facts["is_known_server"] = within(facts["server"], PRIVATE + ON_LINK + _PUBLIC_RESOLVERS)
    listed = pl.when(flags["asks_address"]).then(pl.col("answers")).str.split(",").list.head(_MOST_ANSWERS)
    texts = (
        cells.select(text=listed).with_row_index().explode("text").with_columns(pl.col("text").str.strip_chars("\"' "))
    )
    texts = texts.filter(pl.col("text").str.contains(r"^[\d.]+$|^[\da-f:.]*:[\da-f:.]*$"))
    answers = facts.take(texts["index"].to_numpy())
    answers["kind"], is_bad = Kind.ANSWER, read_addresses(texts["text"], answers["address"])
    return join([facts, answers.compress(~is_bad)])


def _from_ssl(cells: pl.DataFrame, name: str, damage: Damage) -> Table:
    return _named(cells.with_columns(name="server_name"), Kind.CLAIM, name, damage)[0]


def _from_http(cells: pl.DataFrame, name: str, damage: Damage) -> Table:
    uri = pl.col("uri")
    asked = (
        pl.when(pl.col("method") == "CONNECT")
        .then(uri)
        .otherwise(uri.str.extract(r"(?i)^[a-z]+://(?:[^/?#]*@)?([^/?#]+)"))
    )
    cells = cells.with_columns(
        name=pl.coalesce(asked, "host").str.replace(r":\d*$", ""), is_proxied=asked.is_not_null()
    )
    facts, cells = _named(cells, Kind.CLAIM, name, damage)
    facts["kind"][cells["is_proxied"].to_numpy()] = Kind.PROXY_REQUEST
    return facts


def _from_dhcp(cells: pl.DataFrame, name: str, damage: Damage) -> Table:
    """Only a server's word tells which machine has an address. What a client asks for gives no more than a name."""
    cells = cells.with_columns(address=pl.coalesce("assigned_addr", "requested_addr", "client_addr")).drop_nulls(
        "address"
    )
    rows, facts = Rows(cells, name, damage), np.zeros(len(cells), FACT)
    facts["ts"], facts["kind"] = rows.times(), Kind.LEASE
    rows.addresses("address", facts["host"])
    mac = pl.col("mac").str.replace_all(":", "").str.head(12).str.to_integer(base=16, strict=False)
    granted = pl.when(pl.col("assigned_addr").is_not_null()).then(mac).fill_null(0).clip(0)
    found = cells.select(mac=granted, name=cleaned(pl.col("host_name")).fill_null("").cast(pl.Binary))
    facts["uid"], facts["name"] = found["mac"].to_numpy(), to_words(found["name"].to_list(), NAME_WORDS)
    return facts.compress(rows.good)


def _named(cells: pl.DataFrame, kind: Kind, name: str, damage: Damage) -> tuple[Table, pl.DataFrame]:
    """Return a fact for each sound row that has a `name`, and those rows."""
    spelled = cells["name"].unique(maintain_order=True)  # few, so only these are cleaned and read
    spelled = spelled.filter(~spelled.str.contains(r"^[\d.]*$|^\["))
    place = pl.col("name").replace_strict(spelled, pl.int_range(len(spelled), eager=True), default=None)
    cells = cells.with_columns(place=place).drop_nulls("place")
    rows, facts = Rows(cells, name, damage), np.zeros(len(cells), FACT)
    facts["ts"], facts["uid"], facts["kind"] = rows.times(), uid_keys(rows.uids()), kind
    rows.addresses("id.orig_h", facts["host"])
    rows.addresses("id.resp_h", facts["server"])
    if len(cells):
        places, names = cells["place"].to_numpy(), spelled.to_frame().select(cleaned(pl.col("name")))["name"]
        texts, *columns = zip(*map(read_name, names.to_list()), strict=True)
        facts["name"] = to_words(list(texts), NAME_WORDS).take(places, axis=0)
        for field, values in zip(Name._fields[1:], columns, strict=True):
            facts[field] = np.array(values, FACT[field]).take(places)
    return (facts, cells) if rows.good.all() else (facts.compress(rows.good), cells.filter(rows.good))


_READERS: dict[str, Callable[[pl.DataFrame, str, Damage], Table]] = {
    "dns": _from_dns,
    "ssl": _from_ssl,
    "http": _from_http,
    "dhcp": _from_dhcp,
}
