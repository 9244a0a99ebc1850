"""Names in notices."""

from collections.abc import Iterable, Mapping
from typing import Any

from zeekml.logs.named_flows import Evidence
from zeekml.names.domains import registered_domain


def describe_names(evidence: Evidence, name: str, src_name: str, dst_name: str) -> dict[str, str]:
    """Return what a notice's evidence says of these names. It has a `domain` only where the name can be trusted."""
    domain = registered_domain(name) if evidence >= Evidence.RESOLVED else ""
    told = {"name": name, "named_by": evidence.name.lower() * bool(name), "domain": domain}
    return {key: text for key, text in (told | {"src_name": src_name, "dst_name": dst_name}).items() if text}


def label_ends(src: str, dst: str, evidence: Mapping[str, Any], addresses: int) -> tuple[str, str]:
    """Return how a message refers to the originator and the responder, with their names if known."""
    name, named_by = evidence.get("name", ""), evidence.get("named_by")
    src, dst = (
        f"{end} ({evidence[key]})" if key in evidence else end for end, key in ((src, "src_name"), (dst, "dst_name"))
    )
    if named_by == "resolved":
        dst = f"{name} ({dst if addresses <= 1 else f'{addresses:,} addresses'})"
    elif named_by == "proxied":
        dst = f"{name} through the proxy {dst}"
    elif named_by == "queried":
        dst = f"{evidence['domain']} at the resolver {dst}"
    elif named_by == "claimed":
        dst = f"{dst} ({'asking for' if evidence['measures'].get('is_lookup') else 'claimed to be'} {name})"
    return src, dst


def with_domains(names: Iterable[str]) -> list[str]:
    """Return their registered domains, and then the names themselves."""
    names = list(names)
    return list(dict.fromkeys(filter(None, [*map(registered_domain, names), *names])))
