"""What a name's text tells."""

import hashlib
import math
import re
from collections import Counter
from functools import cache, lru_cache
from typing import NamedTuple

import polars as pl
from publicsuffixlist import PublicSuffixList

from zeekml.logs.named_flows import NAME_WORDS

_LONGEST = 253
_LOCAL = ("corp", "domain", "home", "internal", "intranet", "lan", "local", "localdomain", "localhost", "private")
# Reverse lookups, and services that are asked about a file, an address or a site by way of its name.
_LOOKUP_SERVICES = frozenset(
    """arpa abuseat.org barracudabrts.com barracudacentral.org cymru.com dnswl.org e5.sk mailshell.net mailspike.net
    mcafee.com senderbase.org senderscore.com sophosxl.com sophosxl.net sorbs.net spamcop.net spamhaus.net spamhaus.org
    surbl.org trendmicro.com uribl.com""".split()  # noqa: SIM905
)


class Name(NamedTuple):
    text: bytes  # its end, after a *, if it is too long to keep
    key: int
    domain: int  # a key for its registered domain, or 0 if it has none
    information: float  # the bytes that the part before the domain could carry
    is_bare: bool  # it is a public domain itself, or nearly
    is_routine: bool


def cleaned(text: pl.Expr) -> pl.Expr:
    """Names are hostile text, so all but a few harmless characters become question marks."""
    plain = text.str.slice(0, 4 * _LONGEST).str.replace_all(r"\\x[0-9a-f]{2}|\\u[0-9a-f]{4}|\\.|[^-A-Za-z0-9._]", "?")
    return plain.str.to_lowercase().str.strip_chars(".").str.tail(_LONGEST).str.replace(r"^-", "?")


def registered_domain(name: str) -> str:
    """Return the part that someone can own, such as example.co.uk or me.github.io. A local name has none."""
    *rest, top = name.split(".")
    if top == "arpa":
        return top
    if _suffixes().publicsuffix(name):
        return _suffixes().privatesuffix(name) or ""
    # A resolver may be set to pass on a top-level domain that the list lacks.
    return f"{rest[-1]}.{top}" if rest and top not in _LOCAL else ""


def is_domain(text: str) -> bool:
    """Return whether a rule may name it: it is whole, and is no suffix such as com or github.io that many share."""
    return len(text) < 8 * NAME_WORDS - 1 and bool(re.fullmatch(r"[-a-z0-9._]+", text) and registered_domain(text))


def domain_key(domain: str) -> int:
    """Stored models hold these keys, so the way that each is made cannot change."""
    return int.from_bytes(hashlib.blake2b(domain.encode(), digest_size=8).digest()) if domain else 0


@lru_cache(maxsize=2**16)
def read_name(name: str) -> Name:
    domain, most = registered_domain(name), 8 * NAME_WORDS
    rest = name.removesuffix(domain).replace(".", "")
    bits = sum(count * math.log2(len(rest) / count) for count in Counter(rest).values())
    text = name if len(name) <= most else f"*{name[1 - most :]}"
    return Name(
        text.encode(),
        domain_key(name),
        domain_key(domain),
        bits / 8,
        rest in ("", "www") and bool(_suffixes().publicsuffix(name)),
        domain in _LOOKUP_SERVICES,
    )


@cache
def _suffixes() -> PublicSuffixList:
    return PublicSuffixList(accept_unknown=False)
