"""The allowlist: one rule on each line, for what an analyst has judged harmless."""

import math
from dataclasses import dataclass
from ipaddress import ip_network
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from zeekml.errors import ZeekmlError
from zeekml.incidents.naming import CALLS, SESSIONS, TRANSFERS, Named, Type
from zeekml.incidents.notice import Notice
from zeekml.logs.addresses import Network, parse_address, within
from zeekml.logs.flows import FLOW, Direction, Flows, Proto
from zeekml.logs.named_flows import Evidence, Namings, to_texts
from zeekml.names.domains import is_domain
from zeekml.units import parse_time

# One behaviour may be given any of these types as it goes on, so a muted beacon must not come back as a flood.
_ALSO_MUTES = {
    **dict.fromkeys(CALLS, CALLS),
    **{kind: (kind, Type.Long_Connection) for kind in (Type.Lateral_Movement, Type.Inbound_Session)},
    Type.Unusual_Transfer: (*TRANSFERS, Type.Long_Connection, Type.Inbound_Session),
}
_EXPECTED = {
    "src": "addresses or networks, such as 10.0.0.5,10.1.0.0/16",
    "dst": "addresses or networks, such as 10.0.0.5,10.1.0.0/16",
    "domain": "names, such as example.com,updates.example.org",
    "port": "ports, such as 443/tcp,8000-8100,icmp",
    "type": f"among {', '.join(Type.__members__)}",
    "peers": "many",
    "until": "a time, such as 2026-03-01 or 2026-03-01T12:00Z",
}


@dataclass(frozen=True)
class Rule:
    """It matches what all its parts match. An empty part matches everything."""

    text: str  # without the comment
    line: int
    comment: str = ""
    src: tuple[Network, ...] = ()
    dst: tuple[Network, ...] = ()
    domain: tuple[str, ...] = ()  # each with the names under it
    port: tuple[tuple[int, int, Proto | None], ...] = ()
    type: tuple[Type, ...] = ()
    peers: tuple[str, ...] = ()  # with "many", only what is about a host and many peers
    until: float = math.inf

    def covers(self, flows: Flows, times: NDArray[np.float64], names: NDArray[np.bytes_]) -> NDArray[np.bool_]:
        """`names` are those that can be trusted, each after a dot."""
        rows = times < self.until
        if self.domain:
            rows &= np.logical_or.reduce([np.strings.endswith(names, f".{each}".encode()) for each in self.domain])
        for networks, end in ((self.src, "orig_h"), (self.dst, "resp_h")):
            if networks:
                rows &= within(flows[end], networks)
        if self.port:
            rows &= np.logical_or.reduce(
                [
                    (flows["resp_p"] >= low) & (flows["resp_p"] <= high) & (proto is None or flows["proto"] == proto)
                    for low, high, proto in self.port
                ]
            )
        return rows

    def mutes(
        self, types: NDArray[np.uint8], is_spread: NDArray[np.bool_], is_burst: NDArray[np.bool_]
    ) -> NDArray[np.bool_]:
        """Return whether it mutes each of these findings, if it covers their flows."""
        named = np.isin(types, [kind for name in self.type for kind in _ALSO_MUTES.get(name, (name,))] or list(Type))
        if (self.dst or self.domain) and self.port:
            # What is harmless on one service is so under any name, until that service is flooded or drained.
            is_session = any(kind in SESSIONS for kind in self.type)
            named |= ~(is_burst & np.isin(types, (Type.Flood, *(() if is_session else TRANSFERS))))
        muted: NDArray[np.bool_] = named & (is_spread | (not self.peers))
        return muted

    def matches(self, named: Named, names: NDArray[np.bytes_]) -> NDArray[np.bool_]:
        findings = named.findings
        muted = self.mutes(named.types, named.is_spread, findings.found["is_burst"])
        if Type.Scan in self.type:  # a muted scan must not come back as a notice for each target
            facts, inside = findings.facts, findings.calls["direction"] == Direction.INTERNAL
            # A scanner's first few calls come before it can be told that it is scanning.
            is_scanner = bool(self.src) and all(network.num_addresses == 1 for network in self.src)
            is_probe = facts["is_scanning"] | (is_scanner & inside & facts["is_first"] & ~facts["is_familiar"])
            muted |= is_probe & ~np.isin(named.types, TRANSFERS)
        return muted & self.covers(findings.flows, findings.calls["clock"], names)


def trusted_names(namings: Namings) -> NDArray[np.bytes_]:
    """A name that only the client claims may be forged, and matches no rule."""
    return np.where(namings["evidence"] >= Evidence.RESOLVED, np.strings.add(b".", to_texts(namings["name"])), b"")


def first_matches(rules: tuple[Rule, ...], named: Named) -> NDArray[np.int64]:
    """Return the place of the first rule that mutes each finding, or -1."""
    matches = np.full(len(named.types), -1)
    names = trusted_names(named.findings.namings) if any(rule.domain for rule in rules) else np.empty(0, "S")
    for place, rule in enumerate(rules if len(matches) else ()):
        matches[(matches < 0) & rule.matches(named, names)] = place
    return matches


def muted_notices(notices: list[Notice], rules: tuple[Rule, ...]) -> list[Rule | None]:
    """Return the first rule that mutes each notice, as it stood at the notice's time."""
    flows, matches = np.zeros(len(notices), FLOW), np.full(len(notices), -1)
    flows[["ts", "orig_h", "resp_h", "resp_p", "proto"]] = [
        (each.ts, parse_address(each.src), parse_address(each.dst), each.dst_port, Proto[each.proto.upper()])
        for each in notices
    ]
    types = np.array([Type[notice.kind] for notice in notices], np.uint8)
    is_spread = np.array([notice.evidence["about"] == "host" for notice in notices], bool)
    names = np.array([f".{each.evidence['name']}" if "domain" in each.evidence else "" for each in notices], "S")
    for place, rule in enumerate(rules):
        muted = rule.covers(flows, flows["ts"], names) & rule.mutes(types, is_spread, np.ones(len(notices), bool))
        matches[(matches < 0) & muted] = place
    return [rules[place] if place >= 0 else None for place in matches.tolist()]


def read_allowlist(path: Path) -> tuple[Rule, ...]:
    """A file that is not there has no rules. Every mistake is reported, by line."""
    rules, mistakes = [], []
    lines = path.read_text("utf-8-sig", errors="replace").split("\n") if path.exists() else []
    for number, line in enumerate(lines, 1):
        try:
            if line.partition("#")[0].strip():
                rules.append(parse_rule(line, number))
        except ValueError as error:
            mistakes.append(f"{path}:{number}: {error}")
    if mistakes:
        raise ZeekmlError("\n".join(mistakes[:20]))
    return tuple(rules)


def parse_rule(line: str, number: int) -> Rule:
    text, _, comment = line.partition("#")
    parts: dict[str, Any] = {}
    for word in text.split():
        key, _, value = word.partition("=")
        if (key := key.lower()) not in _EXPECTED or not value:
            raise ValueError(f"{word[:60]!r} is not one of {', '.join(f'{name}=...' for name in _EXPECTED)}")
        if key in parts:
            raise ValueError(f"{key} is given twice; separate its values with commas")
        try:
            parts[key] = parse_time(value) if key == "until" else tuple(_item(key, item) for item in value.split(","))
        except ValueError, KeyError:
            raise ValueError(f"{key} must be {_EXPECTED[key]}, not {value[:60]!r}") from None
    if not parts.keys() - {"until", "peers"}:
        raise ValueError("this rule would mute everything; give it src, dst, domain, port or type")
    return Rule(" ".join(text.split()), number, comment.strip(), **parts)


def _item(key: str, text: str) -> Any:
    if key == "type":
        return {kind.name.lower(): kind for kind in Type}[text.lower().removeprefix("zeekml::")]
    if key == "domain":
        if not is_domain(name := text.removeprefix("*.").strip(".").encode("idna").decode().lower()):
            raise ValueError(text)
        return name
    if key == "peers":
        return {"many": "many"}[text.lower()]
    if key != "port":
        return ip_network(text)  # strictly: 10.0.0.5/8 may be a slip that mutes a whole site
    ports, _, proto = f"0-65535/{text}".partition("/") if text[:1].isalpha() else text.partition("/")
    low, _, high = ports.partition("-")
    if not 0 <= int(low) <= int(high or low) <= 65535:
        raise ValueError(text)
    return int(low), int(high or low), Proto[proto.upper()] if proto else None
