"""Reading a row of conn.log as a call: who made it, how it went, and how much it should count.

Addresses are only ever keys, never inputs to a model.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from zeekml.compiled import inline, loop
from zeekml.constants import CHATTER, CONFERENCE_WEIGHT, DOWNLOAD_BYTES, FASTEST_CONFERENCE, KNOCK_BYTES
from zeekml.logs.flows import FLOW, Direction, Flows, Proto, State
from zeekml.logs.locality import Locality
from zeekml.logs.named_flows import QUERY_AMOUNTS, Evidence, Namings, has_names, namings_of, without_names
from zeekml.summaries.clock import MAX_STEP, tick
from zeekml.summaries.domain_keys import at_usual_addresses, key_by_domain, weigh_evidence
from zeekml.summaries.protocols import (
    DISCOVERY,
    DNS,
    FIRST_EPHEMERAL_PORT,
    FIRST_USER_PORT,
    HOUSEKEEPING,
    ICMP_REQUESTS,
    KEPT_OPEN,
    LARGEST_PACKET,
    MEDIA,
    NTP,
    REMOTE_ADMINISTRATION,
    SSH,
)
from zeekml.tables import Key, Record, Table, mix

_NTP_PACKET = 100  # bytes, with room for authentication
_HEADERS = 40  # IP's and TCP's, at the least
_USUAL_HEADERS = np.array([20, 52, 28, 28])  # for each Proto, over IPv4; TCP mostly has timestamps

# Stored models and state hold these keys, so the way that each is made cannot change.
KEYS = (
    "host",  # the local host
    "side",  # the host, in one direction
    "responder",  # whoever is called, as a server
    "responder_as_host",
    "caller",  # the host or, for an inbound call, the outsider's prefix
    "pair",  # the host and its peer
    "relation",  # the pair and the service
    "route",  # the responder and the service, whoever calls
    "shared",  # the same, but for an outside responder its prefix, so that a service may move
    "own",  # the "shared" key and the caller
    "service",  # the port and protocol
    "host_service",
    "network",  # all traffic that goes this way
)
CALL = np.dtype(
    [
        *((name, "u8") for name in KEYS),
        ("clock", "f8"),
        ("start", "f8"),
        *((name, "f4") for name in ("sent", "received", "sent_packets")),
        ("weight", "f4"),  # how much it counts as a call; routine traffic counts less than 1
        ("volume_weight", "f4"),
        *((name, "f4") for name in QUERY_AMOUNTS),
        ("marks", "u4"),  # bits that the summariser sets; see NEW below
        ("direction", "u1"),
        ("is_turned", "?"),  # Zeek logged the server as the originator
        ("is_midstream", "?"),  # Zeek saw no handshake
        ("is_reply", "?"),  # an ICMP error or answer, or a stray answer in TCP
        ("is_failed", "?"),
        ("is_empty", "?"),  # it failed, carried no data, or was a ping
        ("is_download", "?"),  # from outside
        ("is_lookup", "?"),
        ("is_access", "?"),  # a session on a port for remote administration
        ("is_kept_open", "?"),
        ("is_recognised", "?"),  # Zeek knew the protocol
        ("is_by_domain", "?"),  # its peer is a registered domain, and not an address
        ("is_query", "?"),  # a lookup whose peer is the domain that it asks about
        ("is_routine", "?"),  # of a kind that programs make in great numbers
        ("is_unresolved", "?"),
    ],
    align=True,
)

# A call's marks are a bit for each host measure that it added to, and these.
NEW = 1 << 31  # the host did not call that address and port in training
PROBE = 1 << 30
ANSWERED, UNANSWERED = 1 << 29, 1 << 28  # for inbound calls

_HISTORY = FLOW.fields["history"][1]  # type: ignore[index]
_SERVICE = FLOW.fields["service"][1]  # type: ignore[index]
_LETTERS = FLOW["history"].itemsize
_ENDS = [("orig_" + name, "resp_" + name) for name in ("h", "p", "bytes", "pkts", "ip_bytes")]
_NAMED_ENDS = [("orig_" + name, "resp_" + name) for name in ("name", "machine")]
_FLIPPED, _SYN, _SYN_ACK, _OWN_SYN_ACK, _ORIG_DATA, _RESP_DATA = b"^ShHDd"


class Calls(NamedTuple):
    """Flows with the caller as originator and with sizes that can be believed, and a CALL and a NAMING for each."""

    flows: Flows
    calls: Table
    namings: Namings

    def take(self, rows: NDArray[np.integer]) -> Calls:
        return Calls(*(part.take(rows) for part in self))


def read_calls(logged: Flows, locality: Locality, clock: Table) -> Calls:
    """Read each flow as a call. Only the clock depends on other hosts' flows."""
    flows, namings, calls = without_names(logged), namings_of(logged), np.zeros(len(logged), CALL)
    _read_rows(flows, flows.view(np.uint8).reshape(-1, FLOW.itemsize), calls)
    directions = locality.directions(flows)
    calls["is_turned"] &= directions != Direction.MULTICAST
    if len(rows := np.flatnonzero(calls["is_turned"])):
        for table, ends in ((flows, [*_ENDS, ("local_orig", "local_resp")]), (namings, _NAMED_ENDS)):
            before = table[rows]
            for orig, resp in ends:
                table[orig][rows], table[resp][rows] = before[resp], before[orig]
        directions[rows] = locality.directions(flows[rows])
    if not has_names(logged):
        _describe_rows(flows, directions, tick(clock, flows), calls)
        return Calls(flows, calls, namings)
    calls["direction"], keyed = directions, flows.copy() if locality.machines else flows
    weigh_evidence(namings, calls, locality)
    # What is asked of a proxy or a resolver is bound for outside.
    directions[namings["evidence"] >= Evidence.PROXIED] = Direction.OUTBOUND
    if locality.machines:
        at_usual_addresses(keyed, namings, locality)
    _describe_rows(keyed, directions, tick(clock, flows), calls)
    if locality.uses_names:
        key_by_domain(flows, namings, calls)
    return Calls(flows, calls, namings)


def views_of(locality: Locality) -> list[Locality]:
    """Training learns a log by its names and by its addresses, since any flow may later come without a name."""
    return [locality, *[replace(locality, uses_names=False)] * locality.uses_names]


@loop
def _read_rows(flows: Flows, raw: NDArray[np.uint8], calls: Table) -> None:
    for row in range(len(flows)):
        flow, call = flows[row], calls[row]
        flipped = raw[row, _HISTORY] == _FLIPPED
        opening = raw[row, _HISTORY + flipped]
        orig_data = resp_data = opening == 0  # without a history, either side may have sent some
        for place in range(_HISTORY, _HISTORY + _LETTERS):
            if not raw[row, place]:
                break
            orig_data |= raw[row, place] == _ORIG_DATA
            resp_data |= raw[row, place] == _RESP_DATA
        flow["orig_bytes"] = _believed(flow, flow["orig_bytes"], flow["orig_ip_bytes"], flow["orig_pkts"], orig_data)
        flow["resp_bytes"] = _believed(flow, flow["resp_bytes"], flow["resp_ip_bytes"], flow["resp_pkts"], resp_data)
        call["is_recognised"] = raw[row, _SERVICE] != 0
        from_service = flow["orig_p"] < FIRST_USER_PORT
        to_client = flow["resp_p"] >= FIRST_EPHEMERAL_PORT
        if flow["proto"] == Proto.UDP.value:
            call["is_turned"] = from_service and to_client
        elif flow["proto"] == Proto.TCP.value:
            no_handshake = opening != _SYN and opening != _SYN_ACK
            call["is_midstream"] = no_handshake if opening else flow["conn_state"] == State.OTH.value
            swapped = (from_service and flow["resp_p"] >= FIRST_USER_PORT) or (
                to_client and flow["orig_p"] < FIRST_EPHEMERAL_PORT
            )
            is_backwards = (call["is_midstream"] and swapped) or opening == _OWN_SYN_ACK
            # A stray SYN-ACK or RST answers a packet that the sensor never saw, often a forged one.
            call["is_reply"] = (is_backwards or flipped) and flow["orig_bytes"] + flow["resp_bytes"] == 0
            call["is_turned"] = is_backwards and not call["is_reply"]


@inline
def _believed(flow: Record, payload: float, ip_bytes: float, packets: float, has_data: bool) -> float:
    """Return as much of the payload as the packets could have carried.

    Zeek takes it from sequence numbers, which may be wild. IP bytes shrink with offload, loss and shunting.
    """
    if payload == ip_bytes:  # an export that has lost the payload gives IP bytes for it
        headers = _USUAL_HEADERS[flow["proto"]] + 20 * (flow["orig_h"]["high"] != 0)
        payload = has_data * max(ip_bytes - headers * packets, 0.0)
    if flow["proto"] == Proto.UNKNOWN_TRANSPORT.value:
        return max(payload, ip_bytes - 20 * packets)  # Zeek counts no payload for these
    all_packets = flow["orig_pkts"] + flow["resp_pkts"]
    if not all_packets:
        return payload  # the log has no packet counts
    if not packets:  # only the other side was seen, and each of its packets may acknowledge one
        return float(min(payload, all_packets * LARGEST_PACKET))
    carried = has_data * (packets * LARGEST_PACKET + flow["missed_bytes"])
    return float(min(payload, max(ip_bytes - _HEADERS * packets, carried)))


@loop
def _describe_rows(flows: Flows, directions: NDArray[np.uint8], clocks: NDArray[np.float64], calls: Table) -> None:
    for row in range(len(flows)):
        flow, call = flows[row], calls[row]
        call["direction"], call["clock"] = directions[row], clocks[row]
        call["start"] = flow["ts"] if flow["ts"] <= clocks[row] + MAX_STEP else clocks[row]
        _fill_keys(flow, directions[row], call)
        _describe(flow, call)
        _discount(flow, call)


@inline
def _describe(flow: Record, call: Record) -> None:
    tcp, icmp, state = flow["proto"] == Proto.TCP.value, flow["proto"] == Proto.ICMP.value, flow["conn_state"]
    inbound = call["direction"] == Direction.INBOUND.value
    call["sent"] = flow["resp_bytes"] if inbound else flow["orig_bytes"]
    call["received"] = flow["orig_bytes"] if inbound else flow["resp_bytes"]
    call["sent_packets"] = flow["resp_pkts"] if inbound else flow["orig_pkts"]
    call["is_reply"] |= icmp and not ICMP_REQUESTS[flow["orig_p"]]
    unanswered = state in (State.S0.value, State.REJ.value, State.RSTOS0.value, State.SH.value)
    # A caller that goes on sending was answered, though the sensor did not see that half.
    went_on = flow["orig_pkts"] > 2 and flow["orig_bytes"] > (0 if tcp else 2000)
    expects_answer = call["direction"] != Direction.MULTICAST.value and not call["is_reply"]
    call["is_failed"] = (unanswered or (icmp and not flow["resp_pkts"])) and expects_answer and not went_on
    call["is_empty"] = call["is_failed"] or icmp or flow["orig_bytes"] + flow["resp_bytes"] == 0
    call["is_lookup"] = flow["proto"] == Proto.UDP.value and flow["resp_p"] == DNS and not inbound
    is_local = inbound or call["direction"] == Direction.INTERNAL.value
    is_administration = REMOTE_ADMINISTRATION[flow["resp_p"]] and (is_local or flow["resp_p"] != SSH)
    was_answered = flow["resp_bytes"] > 0 or not flow["resp_pkts"]
    got_in = was_answered and call["sent"] + call["received"] >= inbound * KNOCK_BYTES
    call["is_access"] = tcp and is_administration and got_in and not call["is_empty"]
    call["is_kept_open"] = KEPT_OPEN[flow["resp_p"]] and not icmp


@inline
def _discount(flow: Record, call: Record) -> None:
    udp, port, size = flow["proto"] == Proto.UDP.value, flow["resp_p"], call["sent"] + call["received"]
    multicast = call["direction"] == Direction.MULTICAST.value
    housekeeping = False
    if call["direction"] == Direction.INBOUND.value:
        routine = size < KNOCK_BYTES
    elif call["direction"] == Direction.INTERNAL.value:
        # The answer to a multicast search comes from a port of its own, so Zeek logs it as an unanswered call.
        answer = port >= FIRST_EPHEMERAL_PORT and not flow["resp_pkts"] and flow["orig_ip_bytes"] > 100
        housekeeping = not udp and HOUSEKEEPING[port]
        routine = housekeeping or (udp and (DISCOVERY[port] or DISCOVERY[flow["orig_p"]] or answer))
    else:
        call["is_download"] = call["received"] > max(DOWNLOAD_BYTES, 20 * call["sent"])
        routine = multicast
    keeps_time = udp and port == NTP and flow["orig_bytes"] <= _NTP_PACKET * max(flow["orig_pkts"], 1)
    is_chatter = routine or keeps_time or call["is_reply"]
    call["weight"] = CHATTER / 4 if call["is_download"] else CHATTER if is_chatter else 1
    is_free = housekeeping or (udp and _is_conference(flow, call))
    call["volume_weight"] = CONFERENCE_WEIGHT if is_free else CHATTER**2 if multicast else CHATTER if keeps_time else 1


@inline
def _is_conference(flow: Record, call: Record) -> bool:
    """Both ends talk all the time, at a camera's rate. On a port for media, one may do most of it."""
    duration = flow["duration"]
    both_talk = duration >= 20 and min(flow["orig_pkts"], flow["resp_pkts"]) >= 2 * duration
    answered = call["received"] >= call["sent"] / (100 if MEDIA[flow["resp_p"]] else 20)
    return bool(both_talk and answered and call["sent"] < FASTEST_CONFERENCE * duration and flow["resp_p"] != DNS)


@inline
def _fill_keys(flow: Record, direction: int, call: Record) -> None:
    inbound, way = direction == Direction.INBOUND.value, np.uint64(direction)
    originator, responder = _address(way, flow["orig_h"]), _address(way, flow["resp_h"])
    port = np.uint64(flow["resp_p"]) << np.uint64(8) | np.uint64(flow["proto"])
    call["responder_as_host"] = host_key(flow["resp_h"]["high"], flow["resp_h"]["low"])
    call["responder"] = server_key(call["responder_as_host"])
    call["host"] = call["responder_as_host"] if inbound else host_key(flow["orig_h"]["high"], flow["orig_h"]["low"])
    call["side"] = responder if inbound else originator
    call["caller"] = mix(way, _prefix(flow["orig_h"])) if inbound else call["host"]
    call["pair"] = mix(originator, responder)
    call["relation"], call["route"] = mix(call["pair"], port), mix(responder, port)
    is_local = inbound or direction == Direction.INTERNAL.value
    call["shared"] = call["route"] if is_local else mix(mix(way + np.uint64(16), _prefix(flow["resp_h"])), port)
    call["own"] = mix(call["caller"], call["shared"])
    # A service looks the same from inside whether its server is local or not.
    outward = np.uint64(Direction.OUTBOUND.value) if direction == Direction.INTERNAL.value else way
    call["network"] = mix(np.uint64(32), outward)
    call["service"] = mix(call["network"], port)
    call["host_service"] = mix(call["host"], call["service"])


@inline
def host_key(high: Key, low: Key) -> Key:
    return mix(mix(np.uint64(8), high), low)


@inline
def server_key(host: Key) -> Key:
    return mix(host, np.uint64(0))


@inline
def _address(salt: Key, address: Record) -> Key:
    return mix(mix(salt, address["high"]), address["low"])


@inline
def _prefix(address: Record) -> Key:
    """Services move within their provider's range: about a /16 in IPv4 and a /32 in IPv6."""
    return address["low"] >> np.uint64(16) if address["high"] == 0 else address["high"] >> np.uint64(32)
