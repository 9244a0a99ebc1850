"""Recognising rows that tell of a connection already read: copies, and other sensors' records of it."""

import numpy as np
from numpy.typing import NDArray

from zeekml.compiled import inline, loop, prefetch_row
from zeekml.logs.flows import FLOW, Flows, Proto
from zeekml.tables import AHEAD, Key, Record, Table, claim, expect, hash_weights, mix, new_table, weigh, weigh_row

COPY, OTHER_SENSOR = 1, 2
CAUSES = {COPY: "a copy of an earlier row", OTHER_SENSOR: "another sensor's record of the same connection"}
_SKEW, _JITTER = 0.9, 0.0005  # seconds between two sensors' clocks, and between the durations that they measure
_MOST_SENSORS = 4  # more rows than this in a row are a client that keeps one port
_OFTEN, _SOME = 0.01, 5
_UID = FLOW.fields["uid"][1] // 4  # type: ignore[index]
_WEIGHTS = hash_weights(FLOW.itemsize // 4 - 2, seed=0)


def fingerprints(flows: Flows) -> NDArray[np.uint64]:
    """Return a hash of each flow's content, without its place. Saved runs hold these, so it cannot change."""
    return weigh(_as_numbers(flows), _WEIGHTS)


def _as_numbers(flows: Flows) -> NDArray[np.uint32]:
    return flows.view(np.uint32).reshape(len(flows), flows.itemsize // 4)


class Repeats:
    """It remembers about the last 100,000 rows, which is ample when they come in time order."""

    def __init__(self) -> None:
        self._rows = new_table(2**18, [])
        sighting = [("ts", "f8"), ("end", "f8"), ("size", "f8"), ("file", "u4"), ("count", "u4")]
        self._connections, self._read = new_table(2**16, sighting), 0

    def find(self, flows: Flows) -> NDArray[np.uint8]:
        """Return a key of CAUSES for each row, or 0."""
        causes, earlier, is_certain = _find(flows, _as_numbers(flows), self._rows, self._connections, self._read)
        self._read += len(flows)
        if not earlier.any():
            return causes
        # One Zeek logs each refused attempt from one port as a connection. So rows without data are taken for other
        # sensors' only in the proportion that the rest show, and so are likenesses that may be chance.
        is_plain = (flows["proto"] != Proto.TCP) | (flows["orig_bytes"] + flows["resp_bytes"] > 0)
        counts = np.bincount(earlier[is_plain].clip(0, _MOST_SENSORS), minlength=_MOST_SENSORS + 1)[:_MOST_SENSORS]
        sensors = max(int(np.count_nonzero(counts > _OFTEN * counts[0])), 1)
        is_repeat = (earlier > 0) & ((earlier < _MOST_SENSORS) | ~is_plain) & (is_certain | (sensors > 1))
        if np.count_nonzero(is_plain & is_repeat) >= _SOME:  # as from a sensor that sees only a few hosts
            is_repeat &= is_plain | (earlier % (earlier[is_plain & is_repeat].max() + 1) > 0)
        else:
            is_repeat &= is_plain
        causes[np.where(is_plain | (sensors == 1), is_repeat, earlier % sensors > 0)] = OTHER_SENSOR
        return causes


@loop
def _find(
    flows: Flows, numbers: NDArray[np.uint32], rows: Table, connections: Table, read: int
) -> tuple[NDArray[np.uint8], NDArray[np.int64], NDArray[np.bool_]]:
    """Return the copies, how many like rows came just before each row, and whether another file has its double."""
    causes, earlier, seed = np.zeros(len(flows), np.uint8), np.zeros(len(flows), np.int64), np.uint64(0)
    is_certain = np.zeros(len(flows), np.bool_)
    prints, keys = np.empty(len(flows), np.uint64), np.empty(len(flows), np.uint64)
    for later in range(len(flows) + AHEAD):
        if later < len(flows):
            prefetch_row(flows, later + AHEAD, flows.itemsize)
            prints[later], keys[later] = weigh_row(numbers, later, _WEIGHTS), _connection_key(flows[later])
            expect(rows, prints[later], prints[later], seed)
            expect(connections, keys[later], keys[later], seed)
        row = later - AHEAD
        # Without a uid, equal rows may be separate connections.
        if row < 0 or not numbers[row, _UID] or flows[row]["interim"]:
            continue
        flow = flows[row]
        entry = rows[claim(rows, prints[row], seed, False)]
        causes[row], entry["worth"] = COPY * (entry["worth"] > 0), read + row + 1
        if causes[row] or not (flow["orig_p"] or flow["proto"] not in (Proto.TCP.value, Proto.UDP.value)):
            continue
        last = connections[claim(connections, keys[row], seed, False)]
        end, size = flow["ts"] + flow["duration"], flow["orig_bytes"] + flow["resp_bytes"]
        is_alike = max(abs(flow["ts"] - last["ts"]), abs(end - last["end"])) <= _SKEW and last["worth"] > 0
        # Two sensors never agree to the microsecond, but one Zeek can log the same packets as several connections.
        is_own = flow["ts"] == last["ts"] and end == last["end"] and flow["file"] == last["file"]
        is_exact = size == last["size"] and abs(flow["duration"] - last["end"] + last["ts"]) <= _JITTER
        is_certain[row] = is_exact and flow["file"] != last["file"]
        is_same = is_alike and not is_own and abs(size - last["size"]) <= size / 10
        earlier[row] = last["count"] = (last["count"] + 1) * is_same
        last["ts"], last["end"], last["size"], last["file"] = flow["ts"], end, size, flow["file"]
        last["worth"] = read + row + 1
    return causes, earlier, is_certain


@inline
def _connection_key(flow: Record) -> Key:
    key = np.uint64(flow["orig_p"]) << np.uint64(24) | np.uint64(flow["resp_p"]) << np.uint64(8) | flow["proto"]
    for address in (flow["orig_h"], flow["resp_h"]):
        key = mix(mix(key, address["high"]), address["low"])
    return key
