"""What the daemon and the Zeek scripts say to each other. docs/architecture.md lists the messages."""

from typing import NamedTuple

from zeekml.incidents.notice import Notice
from zeekml.logs.columns import INTERIM
from zeekml.logs.zeek_tsv import escape

VERSION = "3"
DAEMON_TOPIC, DAEMON_EVENT = "zeekml/to-daemon/", "ZeekML::to_daemon"
ZEEK_TOPIC, ZEEK_EVENT = "zeekml/to-zeek/", "ZeekML::to_zeek"

# In the order of zeek_scripts/rows.zeek.
_COLUMNS = (
    "ts uid id.orig_h id.orig_p id.resp_h id.resp_p proto service duration orig_bytes resp_bytes conn_state "
    f"local_orig local_resp missed_bytes history orig_pkts orig_ip_bytes resp_pkts resp_ip_bytes {INTERIM}"
)
HEADER = "#separator \\x09\n#path\tconn\n#fields\t" + _COLUMNS.replace(" ", "\t") + "\n"


class Shard(NamedTuple):
    number: int = 1
    of: int = 1

    @property
    def topic(self) -> str:
        return DAEMON_TOPIC if self.number == 1 else f"zeekml/to-shard-{self.number}/"

    @property
    def word(self) -> str:
        """The " I/N" that ends a sharded daemon's `hello` and `ack` messages."""
        return f" {self.number}/{self.of}" * (self.of > 1)


class Message(NamedTuple):
    head: str  # words, of which the first is the kind
    body: str = ""


def log_rows(batch: str) -> str:
    """Turn a batch into conn.log rows. Zeek sends ports as 443/tcp, to save its own time; keep only the number."""
    for proto in ("tcp", "udp", "icmp", "unknown"):
        batch = batch.replace(f"/{proto}\t", "\t")
    return f"{batch}\n"


def finding(notice: Notice) -> Message:
    fields = [notice.note, f"{notice.ts:.6f}", _text(notice.msg.encode()), _text(notice.sub.encode())]
    if notice.has_flow:
        proto = notice.proto.removesuffix("_transport")
        fields += [
            _text(notice.uid),
            notice.src,
            f"{notice.src_port}/{proto}",
            notice.dst,
            f"{notice.dst_port}/{proto}",
        ]
    lines = ["\t".join(fields), *[_log_row(notice)] * bool(notice.record.flows)]
    return Message(f"finding {notice.identifier}", "\n".join(lines))


def revision(notice: Notice) -> Message:
    """A finding without a notice: only a row for zeekml.log."""
    return Message(
        f"finding {notice.incident}.at-{notice.record.flows}-{notice.record.severity}", f"-\n{_log_row(notice)}"
    )


def _log_row(notice: Notice) -> str:
    """Return a row of zeekml.log, with its fields in the order of zeek_scripts/log.zeek."""
    record = notice.record
    numbers = (record.flows, record.failed_flows, record.bytes_sent, record.bytes_received)
    lists = (record.peers, record.ports, record.techniques, record.names, record.hosts, record.incidents)
    fields = [notice.incident, notice.note, record.host, record.severity]
    fields += [f"{value:.6f}" for value in (record.score, record.began, record.ended)]
    fields += map(str, (*numbers, record.peer_count, record.port_count))
    fields += [_text(" ".join(items).encode()) for items in lists]
    return "\t".join([*fields, _text(notice.msg.encode())])


def _text(value: bytes) -> str:
    # ASCII only, since Zeek 7.0 rejects JSON's escapes for the rest.
    return escape(value).encode("ascii", "backslashreplace").decode() if value else "-"
