"""Which flows an incident is about."""

from zeekml.alerts.notice import Notice


def flow_fields(notice: Notice) -> dict[str, str | int]:
    """Return the conn.log fields that its flows share. They are addresses, numbers and protocols, never free text."""
    service: dict[str, str | int] = {"id.resp_p": notice.dst_port, "proto": notice.proto}
    if notice.evidence["behaviour"] == "scan":
        return {"id.orig_h": notice.src}
    if notice.evidence["behaviour"] == "inbound_flood" and is_from_many(notice.evidence["measures"]):
        return {"id.resp_h": notice.dst, **service}
    return {"id.orig_h": notice.src, "id.resp_h": notice.dst, **service}


def is_from_many(measures: dict[str, float]) -> bool:
    return measures["route_flows"] > 2 * measures["channel_flows_minute"]


def narrowest_rule(notice: Notice) -> str:
    fields = flow_fields(notice)
    parts = [f"{key}={fields[name]}" for key, name in (("src", "id.orig_h"), ("dst", "id.resp_h")) if name in fields]
    if "proto" in fields:
        parts.append(f"port={notice.dst_port}/{notice.proto}")
    return " ".join([*parts, f"type={notice.kind}"])
