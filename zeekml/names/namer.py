"""Giving each flow its names, by what was known when it ended. All that is remembered is in tables of fixed size."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from zeekml.compiled import inline, loop
from zeekml.constants import ANSWER_LASTS, ASKED_LATELY, CHATTER, LEASE_LASTS, RESOLVER_DOMAINS, ROOMY_NAME_BYTES
from zeekml.logs.flows import Flows, ends, join
from zeekml.logs.named_flows import HOST_NAME_WORDS, NAME_WORDS, NAMING, QUERY_AMOUNTS, Evidence, Namings, with_names
from zeekml.names.facts import FACT, Kind, uid_keys
from zeekml.tables import Key, Record, Table, claim, find, mix, new_table
from zeekml.units import DAY, HOUR

_MAX_WAITING = 500_000  # facts that are ahead of the flows
_KEPT_ANSWERS = 3  # for one host and address
_SKEW = 1.0  # seconds by which a fact may seem to come after the flow that it is about
_LED, _CALLED, _SERVED = (np.uint64(salt) for salt in (1, 2, 3))


class Tables(NamedTuple):
    texts: Table  # by name
    answers: Table  # by host and address, and by address alone
    links: Table  # the domains that led to each address, that were called, and that each server answered for
    asked: Table  # each host's names and dead domains
    parties: Table  # by address: resolvers, hosts that ask, and leases
    connections: Table  # by uid


class Namer:
    def __init__(self, seed: int) -> None:
        answer = [(name, kind, _KEPT_ANSWERS) for name, kind in (("names", "u8"), ("servers", "u8"), ("times", "f8"))]
        party = [("domains", "i8"), ("asks_since", "f8"), ("leased", "f8"), ("machine", "u8")]
        counts = [(name, "i4") for name in ("queries", "own_queries", "lead")]
        connection = [("name", "u8"), ("domain", "u8"), *counts, *((name, "f4") for name in QUERY_AMOUNTS)]
        self._seed, self._waiting = np.uint64(seed), [np.empty(0, FACT)]
        self.tables = Tables(
            new_table(2**18, [("text", "u8", NAME_WORDS), ("domain", "u8")]),
            new_table(2**19, answer),
            new_table(2**19, [("server", "u8")]),
            new_table(2**19, []),
            new_table(2**17, [*party, ("name", "u8", HOST_NAME_WORDS)]),
            new_table(2**18, [*connection, ("kind", "u1"), ("is_routine", "?")]),
        )

    def add(self, facts: Table) -> None:
        self._waiting.append(facts)
        if sum(map(len, self._waiting)) > 2 * _MAX_WAITING:
            self.name(join([]))

    def name(self, flows: Flows) -> Flows:
        """`flows` are in the order in which they ended, or nearly."""
        facts, namings = join(self._waiting), np.zeros(len(flows), NAMING)
        microseconds = np.rint(facts["ts"] * 1e6).astype(np.int64)
        facts = facts.take((microseconds * len(Kind) + facts["kind"]).argsort(kind="stable"))
        # Count the facts that precede each flow. Facts beyond _MAX_WAITING are applied early.
        after = facts["ts"].searchsorted(np.maximum.accumulate(ends(flows)) + _SKEW, "right")
        used = max(int(after.max(initial=0)), len(facts) - _MAX_WAITING)
        _name_flows(self.tables, self._seed, facts[:used], after, flows, uid_keys(flows["uid"]), namings)
        self._waiting = [facts[used:]]
        return with_names(flows, namings)


@loop
def _name_flows(
    tables: Tables,
    seed: Key,
    facts: Table,
    after: NDArray[np.int64],
    flows: Flows,
    uids: NDArray[np.uint64],
    out: Namings,
) -> None:
    texts, answers, links, asked, parties, connections = tables
    done = 0
    for row in range(len(flows) + 1):
        while done < (after[row] if row < len(flows) else len(facts)):
            fact = facts[done]
            done += 1
            if fact["kind"] == Kind.LEASE.value:
                _note_lease(parties[_touch(parties, _key(fact["host"]), seed, fact["ts"] + LEASE_LASTS)], fact)
                continue
            text = texts[_touch(texts, fact["key"], seed, fact["ts"])]
            text["domain"] = fact["domain"]
            _copy(fact["name"], text["text"])
            if fact["kind"] == Kind.ANSWER.value:
                _note_answer(answers, links, seed, fact)
                continue
            connection = connections[_touch(connections, fact["uid"], seed, fact["ts"])]
            if fact["kind"] == Kind.QUERY.value:
                _note_query(links, asked, parties, seed, connection, fact)
            else:
                _note_claim(links, parties, seed, connection, fact)
        if row < len(flows):
            flow, naming = flows[row], out[row]
            connection = connections[_look_up(connections, uids[row], seed) if uids[row] else -1]
            name = _name_peer(texts, answers, links, parties, seed, connection, flow, naming)
            text = texts[_look_up(texts, name, seed)]
            _copy(text["text"], naming["name"])
            naming["domain"] = text["domain"]
            if not text["domain"]:
                naming["evidence"] = Evidence.CLAIMED.value * (text["worth"] > 0)
            elif naming["evidence"] in (Evidence.RESOLVED.value, Evidence.PROXIED.value):
                _touch(links, mix(mix(_CALLED, text["domain"]), _key(flow["orig_h"])), seed, flow["ts"])
            naming["orig_machine"] = _read_lease(parties, seed, flow["orig_h"], flow["ts"], naming["orig_name"])
            naming["resp_machine"] = _read_lease(parties, seed, flow["resp_h"], flow["ts"], naming["resp_name"])


@inline
def _name_peer(
    texts: Table,
    answers: Table,
    links: Table,
    parties: Table,
    seed: Key,
    connection: Record,
    flow: Record,
    naming: Record,
) -> Key:
    """Fill in the evidence, and return the name's key."""
    host, peer, start = _key(flow["orig_h"]), _key(flow["resp_h"]), flow["ts"]
    naming["evidence"] = Evidence.CLAIMED.value
    if connection["queries"]:
        if not _is_resolver(parties, seed, peer):
            return connection["name"]
        naming["dead_domains"] = connection["dead_domains"]
        if 2 * connection["own_queries"] <= connection["queries"]:  # a client that keeps one port for all its lookups
            return np.uint64(0)
        naming["evidence"], naming["is_routine"] = Evidence.QUERIED.value, connection["is_routine"]
        naming["new_names"], naming["name_bytes"] = connection["new_names"], connection["name_bytes"]
        naming["odd_records"], naming["failed_names"] = connection["odd_records"], connection["failed_names"]
        return connection["name"]
    if connection["kind"] == Kind.PROXY_REQUEST.value:
        naming["evidence"] = Evidence.PROXIED.value
        return connection["name"]
    asks_since = parties[_look_up(parties, host, seed)]["asks_since"]
    anyones = answers[_look_up(answers, peer, seed)]
    naming["is_unresolved"] = 0 < asks_since < start - HOUR and anyones["worth"] < start - ANSWER_LASTS
    if connection["name"]:
        domain = texts[_look_up(texts, connection["name"], seed)]["domain"]
        if _has_led(links, parties, seed, domain, peer, start):
            naming["evidence"] = Evidence.RESOLVED.value
        return connection["name"]
    # A sensor outside the resolver sees only that resolver's lookups.
    entry = answers[_look_up(answers, mix(host, peer), seed)] if asks_since else anyones
    for place in range(_KEPT_ANSWERS):
        if entry["names"][place] and start - ANSWER_LASTS < entry["times"][place] <= start + _SKEW:
            if _is_resolver(parties, seed, entry["servers"][place]):
                naming["evidence"] = Evidence.RESOLVED.value
            return entry["names"][place]
    return np.uint64(0)


@inline
def _note_query(links: Table, asked: Table, parties: Table, seed: Key, connection: Record, fact: Record) -> None:
    host, server, ts, domain = _key(fact["host"]), _key(fact["server"]), fact["ts"], fact["domain"]
    asker = parties[_touch(parties, host, seed, ts)]
    asker["asks_since"] = asker["asks_since"] or ts
    if fact["is_answered"] and domain:
        is_first = _is_first(links, mix(mix(_SERVED, server), domain), seed, ts)
        credit = RESOLVER_DOMAINS if fact["is_known_server"] else 1
        parties[_touch(parties, server, seed, ts + ANSWER_LASTS)]["domains"] += credit * is_first
    if fact["is_failed"] and fact["is_bare"] and domain:
        connection["dead_domains"] += _is_first(asked, mix(host, ~domain), seed, ts)
    # The domain that most of the connection's queries are about is found by Boyer and Moore's vote.
    if connection["domain"] != domain and not connection["lead"]:
        connection["domain"], connection["own_queries"] = domain, 0
        connection["new_names"] = connection["name_bytes"] = connection["odd_records"] = connection["failed_names"] = 0
    connection["queries"] += 1
    connection["lead"] += 1 if connection["domain"] == domain else -1
    if connection["domain"] != domain:
        return
    # A CDN's names look random too, but they ask for addresses, and calls follow.
    is_ordinary = fact["asks_address"] and fact["is_answered"]
    by_anyone = mix(_CALLED, domain)
    called = max(
        links[_look_up(links, by_anyone, seed)]["worth"], links[_look_up(links, mix(by_anyone, host), seed)]["worth"]
    )
    is_cdn = is_ordinary and called > ts - DAY and fact["information"] < 2 * ROOMY_NAME_BYTES
    connection["is_routine"], weight = fact["is_routine"] or is_cdn, 1.0
    if fact["is_routine"]:
        weight = CHATTER**2  # a scanner or a mail server makes them all day
    elif is_ordinary:
        weight = CHATTER if is_cdn else min(max((fact["information"] / ROOMY_NAME_BYTES) ** 2, CHATTER), 1.0)
    weight *= _is_first(asked, mix(host, fact["key"]), seed, ts)
    connection["name"] = fact["key"]
    connection["own_queries"] += 1
    connection["new_names"] += weight
    connection["name_bytes"] += weight * fact["information"]
    connection["odd_records"] += weight * fact["asks_room"]
    connection["failed_names"] += weight * fact["is_failed"]


@inline
def _note_claim(links: Table, parties: Table, seed: Key, connection: Record, fact: Record) -> None:
    if fact["kind"] > connection["kind"]:
        connection["kind"], connection["name"] = fact["kind"], fact["key"]
    # That other hosts call a domain is taken from facts and not from flows, since every shard has all the facts.
    is_proxied = fact["kind"] == Kind.PROXY_REQUEST.value
    if is_proxied or _has_led(links, parties, seed, fact["domain"], _key(fact["server"]), fact["ts"]):
        _touch(links, mix(_CALLED, fact["domain"]), seed, fact["ts"])


@inline
def _has_led(links: Table, parties: Table, seed: Key, domain: Key, address: Key, time: float) -> bool:
    link = links[_look_up(links, mix(mix(_LED, domain), address), seed)]
    return bool(link["worth"] > time - ANSWER_LASTS and _is_resolver(parties, seed, link["server"]))


@inline
def _note_answer(answers: Table, links: Table, seed: Key, fact: Record) -> None:
    address, server, ts = _key(fact["address"]), _key(fact["server"]), fact["ts"]
    links[_touch(links, mix(mix(_LED, fact["domain"]), address), seed, ts)]["server"] = server
    for key in (mix(_key(fact["host"]), address), address):
        entry = answers[_touch(answers, key, seed, ts)]
        names, servers, times = entry["names"], entry["servers"], entry["times"]
        # The latest comes first. Asking again for the same name keeps the earlier time, which a long flow may need.
        if names[0] != fact["key"] or ts - times[0] > ANSWER_LASTS / 3:
            for place in range(_KEPT_ANSWERS - 1, 0, -1):
                names[place], servers[place], times[place] = names[place - 1], servers[place - 1], times[place - 1]
            names[0], times[0] = fact["key"], ts
        servers[0] = server


@inline
def _note_lease(party: Record, fact: Record) -> None:
    is_vacant = not party["machine"] or fact["ts"] > party["leased"] + LEASE_LASTS
    if fact["uid"] or is_vacant:
        if fact["name"][0] or fact["uid"] != party["machine"]:
            _copy(fact["name"], party["name"])
        party["machine"], party["leased"] = fact["uid"], fact["ts"]


@inline
def _read_lease(parties: Table, seed: Key, address: Record, start: float, name: NDArray[np.uint64]) -> Key:
    party = parties[_look_up(parties, _key(address), seed)]
    if not party["leased"] or start > party["leased"] + LEASE_LASTS:
        return np.uint64(0)
    _copy(party["name"], name)
    return party["machine"]


@inline
def _is_resolver(parties: Table, seed: Key, server: Key) -> bool:
    return bool(parties[_look_up(parties, server, seed)]["domains"] >= RESOLVER_DOMAINS)


@inline
def _key(address: Record) -> Key:
    return mix(mix(np.uint64(0), address["high"]), address["low"])


@inline
def _look_up(table: Table, key: Key, seed: Key) -> int:
    """Return the key's slot, or the blank one."""
    slot = find(table, key, seed)
    return slot if table[slot]["key"] == key else -1


@inline
def _touch(table: Table, key: Key, seed: Key, ts: float) -> int:
    slot = claim(table, key, seed, False)
    table[slot]["worth"] = max(table[slot]["worth"], ts + 1)
    return slot


@inline
def _is_first(table: Table, key: Key, seed: Key, ts: float) -> bool:
    entry = table[claim(table, key, seed, False)]
    is_first: bool = not entry["worth"] or abs(ts - entry["worth"]) > ASKED_LATELY
    entry["worth"] = ts + 1
    return is_first


@inline
def _copy(words: NDArray[np.uint64], out: NDArray[np.uint64]) -> None:
    for place in range(len(out)):
        out[place] = words[place]
