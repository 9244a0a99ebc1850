"""How far a flow's counts exceed the most that training saw in the same place."""

from numba import njit

from zeekml.features.tables import Record

_PAST, _STREAK_FROM = 1.5, 20
_SAMPLE = 128  # flows of a flood's present count that the detectors see
_ESTABLISHED = 20  # flows before a service's own peaks are a better guide than the whole network's


@njit(cache=True)
def _excess(value: float, usual: float, allowance: float) -> float:
    """The allowance is an amount too small to matter, so that 5 against a usual 1 is not five times over."""
    return max(0.0, (value + allowance) / (usual + allowance) - 1)


@njit(cache=True)
def fill_excess(host: Record, route: Record, area: Record, service: Record, network: Record, out: Record) -> None:
    out["usual_probed_hosts"], out["usual_probed_ports"] = host["probed_hosts"], host["probed_ports"]
    out["usual_new_services"] = host["new_services"]
    out["excess_probed_hosts"] = _excess(out["probed_hosts"], host["probed_hosts"], 2)
    out["excess_probed_ports"] = _excess(out["probed_ports"], host["probed_ports"], 2)
    out["excess_new_services"] = _excess(out["new_services"], host["new_services"], 2)

    # Rates are held against the busiest channel to the same prefix and port, so that a service may move.
    out["usual_flows_minute"], out["usual_flows_hour"] = area["channel_flows_minute"], area["channel_flows_hour"]
    out["usual_route_flows"], out["usual_route_failures"] = area["route_flows"], area["route_failures"]
    out["usual_burst"] = area["burst"]
    # Failed calls from outside are mostly the internet's routine scanning, and those to a familiar service are retries.
    routine = out["is_failing"] and (out["is_inbound"] or route["flows"])
    allowance = 50 if routine else 5
    out["excess_burst"] = _excess(out["burst"], area["burst"], allowance)
    out["excess_flows_minute"] = _excess(out["channel_flows_minute"], area["channel_flows_minute"], allowance)
    out["excess_flows_hour"] = _excess(out["channel_flows_hour"], area["channel_flows_hour"], 2 * allowance)
    out["excess_route_flows"] = _excess(out["route_flows"], area["route_flows"], 50)
    out["excess_route_failures"] = _excess(out["route_failures"], area["route_failures"], 50)

    # Calling a familiar service over and over is polling or retrying, not beaconing.
    if not route["flows"]:
        out["usual_visits"], out["usual_beats"] = area["visits"], area["beats"]
        out["usual_repeats"], out["usual_spells"] = area["repeats"], area["spells"]
        out["excess_visits"] = _excess(out["visits"], area["visits"], 3)
        out["excess_beats"] = _excess(out["beats"], area["beats"], 3)
        out["excess_repeats"] = _excess(out["repeats"], area["repeats"], 3)
        out["excess_spells"] = _excess(out["spells"], area["spells"], 3)

    kind = service if service["flows"] >= _ESTABLISHED else network
    out["usual_busy_seconds"], out["usual_sent_hour"] = kind["busy_seconds"], kind["channel_sent_hour"]
    out["excess_busy_seconds"] = _excess(out["busy_seconds"], kind["busy_seconds"], 60)
    out["excess_sent_hour"] = _excess(out["channel_sent_hour"], kind["channel_sent_hour"], 20_000)


@njit(cache=True)
def is_past_peak(area: Record, out: Record) -> bool:
    """A detector may rebuild a rare but familiar channel badly, so its error counts only past what training saw."""
    past: bool = out["channel_flows_hour"] > _STREAK_FROM and (
        out["channel_flows_hour"] > _PAST * area["channel_flows_hour"]
        or out["channel_sent_hour"] > _PAST * area["channel_sent_hour"]
    )
    return past


@njit(cache=True)
def stride(out: Record) -> int:
    """A flood's counts grow slowly from flow to flow, so a sample shows the same. A long or large flow stands alone."""
    large = out["excess_sent_hour"] > 0 and out["sent_bytes"] > out["channel_sent_hour"] / 8
    if large or out["excess_busy_seconds"] > 0:
        return 1
    if out["is_inbound"]:
        count = out["channel_flows_hour"] if out["excess_sent_hour"] > 0 else out["route_flows"]
    else:
        count = max(out["channel_flows_hour"], out["probed_hosts"] + out["probed_ports"])
    return int(min(max(count / _SAMPLE, 1), 2**16 - 1))


@njit(cache=True)
def highest_excess(out: Record) -> float:
    probing = max(out["excess_probed_hosts"], out["excess_probed_ports"], out["excess_new_services"])
    rates = max(out["excess_burst"], out["excess_flows_minute"], out["excess_flows_hour"])
    inbound = max(out["excess_route_flows"], out["excess_route_failures"])
    rhythm = max(out["excess_visits"], out["excess_beats"], out["excess_repeats"], out["excess_spells"])
    return float(max(probing, rates, inbound, rhythm, out["excess_busy_seconds"], out["excess_sent_hour"]))
