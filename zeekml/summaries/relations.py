"""A relation's running totals. They fade by the flows' own start times, so the order of rows hardly matters."""

import numpy as np
from numpy.typing import NDArray

from zeekml.compiled import inline
from zeekml.constants import (
    CHATTER,
    KEEP_ALIVE_SECONDS,
    LEAST_MESSAGE_BYTES,
    QUERY_BYTES,
    RELATION_GROWTH,
    REQUEST_BYTES,
    REQUEST_PACKETS,
    RESPONSE_BYTES,
    RETURN_PAUSE,
    STREAM_RATE,
    VISIT_SECONDS,
)
from zeekml.summaries.clock import elapse, fading
from zeekml.summaries.measures import TOTALS
from zeekml.tables import Record, Table, new_table
from zeekml.units import DAY, HOUR

_COUNT = len(TOTALS)
_UNITS = np.array([measure.unit for measure in TOTALS], np.float32)
SPANS, _SPAN_OF = np.unique([measure.span for measure in TOTALS], return_inverse=True)
_SPAN_OF = _SPAN_OF.astype(np.uint8)
_FORGET = 7 * DAY  # after a pause this long, the counts that a notice quotes start again


def new_relations(slots: int) -> Table:
    return new_table(
        slots,
        [
            *((name, "f8") for name in ("latest", "first", "visit", "returned", "hour", "summarised", "marked")),
            *((name, "f8") for name in ("open_since", "open_until")),
            ("totals", "f4", _COUNT),
            ("summarised_totals", "f4", _COUNT),
            *((name, "f4") for name in ("flows", "failed_share", "gap", "period", "size", "earlier_size")),
            # Bits for the totals that grew in this hour and the one before, and for the host measures that it fed.
            *((name, "u4") for name in ("growing", "grew", "fed")),
            ("ports", "u2", 4),  # the caller's latest
        ],
    )


@inline
def count_call(relation: Record, flow: Record, call: Record, is_familiar: bool, added: Record) -> None:
    """Work out what the call adds to each total."""
    start, is_first = call["start"], not relation["flows"]
    # Zeek forgets an idle connection, and logs each later part of it as if it were another.
    ports, is_piece = relation["ports"], False
    for place in range(len(ports) - 1, -1, -1):
        is_piece |= call["is_midstream"] and ports[place] == flow["orig_p"] and not is_first
        ports[place] = ports[place - 1] if place else flow["orig_p"]
    is_retry = is_familiar and call["is_failed"]  # as when a service is down
    weight = min(call["weight"], CHATTER if is_piece or is_retry else 1.0)
    added["burst"] = added["flows_minute"] = CHATTER if is_piece or call["is_reply"] or call["is_routine"] else 1.0
    added["flows_hour"] = CHATTER if call["is_download"] else added["burst"]  # streamed video makes many requests
    added["rush"] = added["calls"] = weight
    added["failures"] = weight * call["is_failed"] + call["failed_names"]
    added["names"], added["name_bytes"], added["odd_records"] = (
        call["new_names"],
        call["name_bytes"],
        call["odd_records"],
    )
    _count_rhythm(relation, start, call["sent"] + call["received"], weight, added)
    _count_volume(relation, flow["duration"], call, added)
    if is_first or abs(start - relation["latest"]) > _FORGET:
        relation["first"], relation["flows"] = start, 0
    relation["first"] = min(relation["first"], start)
    relation["flows"] += not is_piece or not relation["flows"]
    relation["failed_share"] += (call["is_failed"] - relation["failed_share"]) / min(relation["flows"], 16)


@inline
def _count_rhythm(relation: Record, start: float, size: float, weight: float, added: Record) -> None:
    seen, gap = relation["flows"] > 0, abs(start - relation["visit"])
    visit = gap >= VISIT_SECONDS
    # Two sizes are kept, since a beacon often alternates between asking and answering.
    repeat = visit and seen and min(abs(size - relation["size"]), abs(size - relation["earlier_size"])) <= size / 10
    beat = visit and seen and relation["gap"] / 2 <= gap <= 2 * relation["gap"]
    if visit:
        relation["period"] = relation["period"] + (gap - relation["period"]) / 4 if beat else gap * seen
        relation["visit"], relation["gap"] = start, gap * seen
        relation["earlier_size"], relation["size"] = relation["size"], size
    returned, new_hour = abs(start - relation["returned"]) >= RETURN_PAUSE, abs(start - relation["hour"]) >= 0.8 * HOUR
    if returned:
        relation["returned"] = start
    if new_hour:
        relation["hour"] = start
    added["visits"], added["beats"], added["repeats"] = weight * visit, weight * beat, weight * repeat
    added["returns"] = weight * (returned and seen)
    # People too come back to a site day after day, but not with the same request.
    added["steady_hours"] = weight * (new_hour and (repeat or (beat and gap >= 0.4 * HOUR)))


@inline
def _count_volume(relation: Record, duration: float, call: Record, added: Record) -> None:
    weight, sent, received, packets = call["volume_weight"], call["sent"], call["received"], call["sent_packets"]
    connected = max(_newly_connected(relation, call["start"], duration) - received / STREAM_RATE, 0.0)
    # Packets that neither carry bulk data nor acknowledge it: keystrokes, commands and a miner's shares.
    spare = packets - received / 1000 - sent / 1400 - duration / KEEP_ALIVE_SECONDS
    small = max(min(spare, sent / LEAST_MESSAGE_BYTES) - REQUEST_PACKETS, 0.0)
    # Zeek logs a run of ICMP errors as one long flow, though nobody is connected.
    added["seconds"], added["packets"] = weight * connected * (CHATTER if call["is_reply"] else 1), weight * small
    added["busy"] = weight * min(connected, small)
    added["busy_seconds"] = weight * min(duration, max(packets - received / 1000 - duration / 10, 0.0))
    # A lookup's only room for data is its name. Other requests are larger, and a download is acknowledged in kind.
    upload = sent - QUERY_BYTES * packets if call["is_lookup"] else sent - received / 20 - REQUEST_BYTES
    added["sent"], added["sent_hour"] = weight * max(upload, 0.0), weight * max(sent - received / 20, 0.0)
    added["received"] = weight * max(received - RESPONSE_BYTES, 0.0)


@inline
def _newly_connected(relation: Record, start: float, duration: float) -> float:
    """Connections that are open side by side count once. The relation keeps its latest unbroken stretch."""
    since, until, end = relation["open_since"], relation["open_until"], start + duration
    overlap: float = min(end, until) - max(start, since)
    joins = overlap >= 0
    relation["open_since"], relation["open_until"] = (min(since, start), max(until, end)) if joins else (start, end)
    return duration - max(overlap, 0.0)


@inline
def add_call(
    relation: Record, call: Record, added: NDArray[np.float32], fades: NDArray[np.float64]
) -> tuple[float, bool]:
    """Return the time since the relation's last call, and whether a summary is due."""
    elapsed = elapse(relation, call["start"], call["clock"])
    for span in range(len(SPANS)):
        fades[span, 0], fades[span, 1] = fading(elapsed, SPANS[span])
    totals, summarised = relation["totals"], relation["summarised_totals"]
    is_due = abs(relation["latest"] - relation["summarised"]) >= 0.8 * HOUR
    for place in range(_COUNT):
        totals[place] = totals[place] * fades[_SPAN_OF[place], 0] + added[place] * fades[_SPAN_OF[place], 1]
        is_due |= totals[place] + _UNITS[place] > RELATION_GROWTH * (summarised[place] + _UNITS[place])
    return elapsed, is_due


@inline
def read_totals(relation: Record, observed: NDArray[np.float32], fades: NDArray[np.float64]) -> None:
    """Give the totals that are still being added to, so that a later, innocent call does not answer for an old one."""
    now, totals, summarised = relation["latest"], relation["totals"], relation["summarised_totals"]
    since = abs(now - relation["marked"])
    if since >= HOUR:
        relation["grew"], relation["growing"], relation["marked"] = relation["growing"] * (since < 3 * HOUR), 0, now
    for span in range(len(SPANS)):
        fades[span, 0] = fading(abs(now - relation["summarised"]), SPANS[span])[0]
    for place in range(_COUNT):
        # It has made up at least a third of what faded.
        has_grown = 3 * totals[place] > summarised[place] * (1 + 2 * fades[_SPAN_OF[place], 0])
        relation["growing"] |= has_grown << place
        observed[place] = totals[place] * ((relation["growing"] | relation["grew"]) >> place & 1)
        summarised[place] = totals[place]
    relation["summarised"] = now
