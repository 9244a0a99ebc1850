"""Every number that describes a flow. Models list their inputs by name, so a changed definition needs a new name."""

import numpy as np

# "Sent" and "received" are from the local host's side.
FLOW_FEATURES = (
    "duration",
    "sent_bytes",
    "received_bytes",
    "sent_packets",
    "received_packets",
    "is_tcp",
    "is_udp",
    "is_icmp",
    "is_internal",
    "is_inbound",
    "is_multicast",
    "is_refused",
    "is_reset",
    "is_unanswered",
    "is_recognised",  # Zeek knew the protocol
    "is_system_port",
)

CONTEXT_FEATURES = (
    "host_flows_minute",
    "host_flows_hour",
    "host_failures_minute",
    "host_failures_hour",
    "channel_flows_minute",
    "channel_flows_hour",
    "channel_sent_hour",
    "channel_gap",
    "gap_regularity",
    "size_regularity",
    "is_new_route",
    "is_new_area",
    "is_new_service",
)

# A flow is odd by these. A long gap is no part of a streak, and calls to a new address are a beacon's business.
STREAK_FEATURES = tuple(name for name in CONTEXT_FEATURES if name != "channel_gap" and not name.startswith("is_new"))

# How many times over the most that training saw, less one; so 0 for all that is familiar. Notices rest on these.
EXCESS_FEATURES = (
    "excess_probed_hosts",
    "excess_probed_ports",
    "excess_new_services",
    "excess_burst",
    "excess_flows_minute",
    "excess_flows_hour",
    "excess_route_flows",
    "excess_route_failures",
    "excess_visits",
    "excess_beats",
    "excess_repeats",
    "excess_spells",
    "excess_busy_seconds",
    "excess_sent_hour",
)

FEATURES = FLOW_FEATURES + CONTEXT_FEATURES + EXCESS_FEATURES

# What training remembers the highest value of, for each host, route, area and service.
PEAKS = (
    "probed_hosts",
    "probed_ports",
    "new_services",
    "burst",
    "channel_flows_minute",
    "channel_flows_hour",
    "route_flows",
    "route_failures",
    "visits",
    "beats",
    "repeats",
    "spells",
    "busy_seconds",
    "channel_sent_hour",
)

# Not inputs: these decide allowances and the wording of notices.
_FACTS = (
    "is_failing",
    "is_new_host",
    "channel_flows",
    "channel_age",
    "period",
    "usual_probed_hosts",
    "usual_probed_ports",
    "usual_new_services",
    "usual_burst",
    "usual_flows_minute",
    "usual_flows_hour",
    "usual_route_flows",
    "usual_route_failures",
    "usual_visits",
    "usual_beats",
    "usual_repeats",
    "usual_spells",
    "usual_busy_seconds",
    "usual_sent_hour",
)

COLUMNS = tuple(dict.fromkeys(FEATURES + PEAKS + _FACTS))
MEASURES = np.dtype([(name, "f4") for name in COLUMNS])
