"""The record of an incident, which is behind every view of it."""

from dataclasses import asdict, dataclass, field, replace
from enum import StrEnum
from typing import Any

from zeekml.constants import STRONG, VERY_STRONG
from zeekml.incidents.naming import Type

# These come after a host has been taken, so they matter more at the same score.
_LATE_STAGES = (Type.Lateral_Movement, Type.Collection, Type.Unusual_Transfer, Type.Inbound_Session)


class Severity(StrEnum):
    LOW = "low"
    MEDIUM = "medium"
    HIGH = "high"
    CRITICAL = "critical"  # only a story can be

    @property
    def rank(self) -> int:
        return list(Severity).index(self)


@dataclass(frozen=True)
class Incident:
    """What its own flows add up to so far. A story has one too, and so does a notice that has no flows."""

    began: float
    ended: float
    severity: Severity = Severity.MEDIUM
    score: float = 0.0  # its highest, where 1 is the threshold
    host: str = ""  # the local host that it is about
    host_name: str = ""  # from DHCP
    flows: int = 0
    failed_flows: int = 0
    bytes_sent: int = 0  # by the host
    bytes_received: int = 0
    peers: list[str] = field(default_factory=list)  # the first few
    peer_count: int = 0
    ports: list[str] = field(default_factory=list)  # the first few, such as 443/tcp
    port_count: int = 0
    techniques: list[str] = field(default_factory=list)
    names: list[str] = field(default_factory=list)  # of its peers: the first few, after their registered domains
    name_count: int = 0
    # A story's, in order.
    hosts: list[str] = field(default_factory=list)
    incidents: list[str] = field(default_factory=list)

    def as_json(self) -> dict[str, Any]:
        return asdict(self) | {"severity": self.severity.value}

    @staticmethod
    def from_json(fields: dict[str, Any]) -> Incident:
        return replace(Incident(**fields), severity=Severity(fields["severity"]))


def listed(first: list[str], count: int) -> str:
    return ", ".join(first) + f" and {count - len(first):,} more" * (count > len(first))


def severity_of(kind: Type, score: float) -> Severity:
    steps = (score >= STRONG) + (score >= VERY_STRONG) + (kind in _LATE_STAGES)
    return list(Severity)[min(steps, Severity.HIGH.rank)]


# From MITRE ATT&CK for Enterprise.
_TECHNIQUES = {
    "T1018": "Remote System Discovery",
    "T1021": "Remote Services",
    "T1039": "Data from Network Shared Drive",
    "T1041": "Exfiltration Over C2 Channel",
    "T1046": "Network Service Discovery",
    "T1048": "Exfiltration Over Alternative Protocol",
    "T1071": "Application Layer Protocol",
    "T1071.004": "Application Layer Protocol: DNS",
    "T1074": "Data Staged",
    "T1110": "Brute Force",
    "T1133": "External Remote Services",
    "T1499": "Endpoint Denial of Service",
    "T1568": "Dynamic Resolution",
    "T1568.002": "Dynamic Resolution: Domain Generation Algorithms",
    "T1570": "Lateral Tool Transfer",
    "T1572": "Protocol Tunneling",
    "T1595": "Active Scanning",
}


def describe_techniques(techniques: list[str]) -> str:
    return ", ".join(f"{technique} {_TECHNIQUES[technique]}" for technique in techniques) or "none is suggested"


def techniques_of(kind: Type, *, is_spread: bool, is_internal: bool, is_login: bool, is_lookup: bool) -> list[str]:
    """Return those that its type suggests. Traffic alone proves none of them."""
    dns = ["T1071.004"] * is_lookup
    return {
        Type.Scan: ["T1046", "T1018"] if is_internal else ["T1595"],
        Type.Beacon: (dns or ["T1071"]) + ["T1568"] * is_spread,
        Type.Flood: dns or (["T1110"] if is_login else ["T1499", "T1110"]),
        Type.Unusual_Transfer: dns + (["T1570", "T1074"] if is_internal else ["T1041", "T1048"]),
        Type.Long_Connection: [*(dns or ["T1071"]), "T1572"],
        Type.Collection: ["T1039"],
        Type.Lateral_Movement: ["T1021"],
        Type.Inbound_Session: ["T1133"],
        Type.Other: ["T1568.002"] if is_lookup and is_spread else dns,
    }[kind]
