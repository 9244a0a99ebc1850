"""Which flows an incident is about."""

import time
from collections import defaultdict
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from zeekml.incidents.notice import Notice
from zeekml.logs.addresses import parse_address
from zeekml.logs.flows import Flows, Proto
from zeekml.logs.named_flows import Evidence, Namings
from zeekml.names.domains import domain_key, is_domain


class Scope(NamedTuple):
    """What an incident's flows have in common; a field is None where they differ. No field holds free text."""

    src: str | None
    dst: str | None = None
    port: int | None = None
    proto: str | None = None
    domain: str | None = None  # in place of `dst`

    @property
    def has_peer(self) -> bool:
        return bool(self.dst or self.domain)


def scope_of(notice: Notice) -> Scope:
    if (about := notice.evidence["about"]) == "host":
        return Scope(notice.src)
    if is_domain(domain := notice.evidence.get("domain", "")):
        return Scope(notice.src, None, notice.dst_port, notice.proto, domain)
    return Scope(None if about == "service" else notice.src, notice.dst, notice.dst_port, notice.proto)


def narrowest_rule(notice: Notice, span: float | None = None) -> str:
    src, dst, port, proto, domain = scope = scope_of(notice)
    parts = [f"{key}={value}" for key, value in (("src", src), ("dst", dst), ("domain", domain)) if value]
    parts += [f"port={port}/{proto}"] * scope.has_peer
    parts += [f"type={notice.kind}", *["peers=many"] * (not scope.has_peer and notice.kind != "Scan")]
    if span:
        parts.append(f"until={datetime.fromtimestamp(max(time.time(), notice.ts) + span, UTC):%Y-%m-%dT%H:%MZ}")
    return " ".join(parts)


class ScopeIndex:
    """Finds the flows of many scopes at once."""

    def __init__(self, scopes: list[Scope]) -> None:
        by_shape = defaultdict[tuple[str, ...], list[list[int]]](list)
        for index, scope in enumerate(scopes):
            values: dict[str, int] = {}
            for end, address in (("orig_h", scope.src), ("resp_h", scope.dst)):
                values |= zip((f"{end}.high", f"{end}.low"), parse_address(address), strict=True) if address else ()
            if scope.port is not None and scope.proto:
                values |= {"resp_p": scope.port, "proto": Proto[scope.proto.upper()].value}
            values |= {"domain": domain_key(scope.domain)} if scope.domain else {}
            by_shape[tuple(values)].append([*values.values(), index])
        self._tables = {
            names: pl.DataFrame(np.array(rows, np.uint64), [*names, "scope"], orient="row")
            for names, rows in by_shape.items()
        }

    def match(self, flows: Flows, namings: Namings) -> Iterator[tuple[int, NDArray[np.uint32]]]:
        """Yield the place of each scope that has flows here, with their rows."""

        def column(name: str) -> NDArray[np.uint64]:
            if name == "domain":
                return np.where(namings["evidence"] >= Evidence.RESOLVED, namings["domain"], np.uint64(0))
            field, _, half = name.partition(".")
            return (flows[field][half] if half else flows[field]).astype(np.uint64)

        for names, table in self._tables.items():
            rows = pl.DataFrame({name: column(name) for name in names}).with_row_index()
            found = rows.join(table, on=names, maintain_order="left").group_by("scope").agg("index")
            yield from zip(found["scope"], (rows.to_numpy() for rows in found["index"]), strict=True)
