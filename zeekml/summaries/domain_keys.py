"""Keys by name: a peer is its registered domain, where that can be trusted, and a host is its machine."""

import numpy as np

from zeekml.compiled import loop
from zeekml.constants import CHATTER
from zeekml.logs.flows import Direction, Flows
from zeekml.logs.locality import Locality, own_address
from zeekml.logs.named_flows import Evidence, Namings
from zeekml.tables import Table, mix

_SALT = 64  # added to the evidence, to keep these keys apart from all others


def weigh_evidence(namings: Namings, calls: Table, locality: Locality) -> None:
    """Take a name for no more than a claim wherever the flow does not fit its evidence."""
    evidence, direction = namings["evidence"], calls["direction"]
    # Anyone may ask their own server for a tunnel to a familiar name, so a proxy must be a local one.
    fits = {
        Evidence.RESOLVED: direction == Direction.OUTBOUND,
        Evidence.PROXIED: (direction == Direction.INTERNAL) & locality.uses_names,
        Evidence.QUERIED: (direction <= Direction.INTERNAL) & locality.uses_names,
    }
    for kind, fit in fits.items():
        evidence[(evidence == kind) & ~(fit & ~calls["is_turned"])] = Evidence.CLAIMED
    # The name of an ordinary lookup, or of a local server, says nothing of a peer.
    evidence[(evidence == Evidence.CLAIMED) & (namings["domain"] == 0) & (direction != Direction.OUTBOUND)] = (
        Evidence.NONE
    )
    evidence[direction >= Direction.INBOUND] = Evidence.NONE
    for name in ("name", "domain"):
        namings[name][evidence == Evidence.NONE] = 0


def at_usual_addresses(flows: Flows, namings: Namings, locality: Locality) -> None:
    """Give each machine the address that it had in training, so that its past outlives a new lease."""
    usual, taken = dict(locality.machines), {address for _, address in locality.machines}
    for end in ("orig", "resp"):
        addresses, rows = flows[f"{end}_h"], np.flatnonzero(namings[f"{end}_machine"])
        leases = np.column_stack([namings[f"{end}_machine"][rows], addresses["high"][rows], addresses["low"][rows]])
        distinct, places = np.unique(leases.view("V24").ravel(), return_inverse=True)
        known = [
            usual.get(machine) or (own_address(machine) if (high, low) in taken else (high, low))
            for machine, high, low in distinct.view(np.uint64).reshape(-1, 3).tolist()
        ]
        addresses[rows] = np.array(known, addresses.dtype).take(places)


@loop
def key_by_domain(flows: Flows, namings: Namings, calls: Table) -> None:
    for row in range(len(flows)):
        flow, naming, call = flows[row], namings[row], calls[row]
        call["dead_domains"] = naming["dead_domains"]
        call["is_unresolved"] = naming["is_unresolved"] and call["direction"] == Direction.OUTBOUND.value
        call["is_unresolved"] &= not call["is_lookup"]
        if naming["evidence"] < Evidence.RESOLVED.value:
            continue
        peer = mix(np.uint64(_SALT + naming["evidence"]), naming["domain"])
        if naming["evidence"] == Evidence.PROXIED.value:
            peer = mix(peer, call["responder"])
        port = np.uint64(flow["resp_p"]) << np.uint64(8) | np.uint64(flow["proto"])
        call["is_by_domain"], call["pair"] = True, mix(call["side"], peer)
        call["relation"], call["route"] = mix(call["pair"], port), mix(peer, port)
        call["shared"], call["own"] = call["route"], mix(call["caller"], call["route"])
        if naming["evidence"] == Evidence.QUERIED.value:
            call["is_query"], call["is_routine"] = True, naming["is_routine"]
            call["new_names"], call["name_bytes"] = naming["new_names"], naming["name_bytes"]
            call["odd_records"], call["failed_names"] = naming["odd_records"], naming["failed_names"]
            # A resolver answers a repeated name from its cache, so that carries nothing to the domain.
            call["weight"] = call["volume_weight"] = min(max(naming["new_names"], CHATTER**2), 1)
            call["is_failed"] = call["is_empty"] = False
