"""Commands that pick an incident's flows out of a log. They hold addresses, domains and numbers, never free text."""

import json
import math
from typing import NamedTuple

from zeekml.incidents.notice import Notice
from zeekml.incidents.scope import scope_of

_TURNED = {"id.orig_h": "id.resp_h", "id.resp_h": "id.orig_h", "id.resp_p": "id.orig_p"}
_AWK_COLUMNS = "/^#fields/ {for (i = 2; i <= NF; i++) c[$i] = i - 1} /^#/ {next}"
# Zeek writes a time in seconds, in milliseconds or in ISO 8601.
_JQ_TIME = '.ts | if type == "string" then .[:19] + "Z" | fromdate elif . > 1e11 then . / 1000 else . end'


class Filters(NamedTuple):
    tsv: str
    json: str


def flow_filters(notice: Notice) -> Filters:
    wanted, record = _wanted_values(notice), notice.record
    in_tsv = [_any(" || ", [f'$c["{name}"] == "{value}"' for value in values]) for name, values in wanted.items()]
    in_json = [f"({_jq_field(name)} | IN({json.dumps(values)[1:-1]}))" for name, values in wanted.items()]
    if record.flows:  # an earlier release kept no count, and no end
        first, last = math.floor(record.began), math.ceil(record.ended)
        in_tsv.append(f'$c["ts"] >= {first} && $c["ts"] <= {last}')
        in_json.append(f"({_JQ_TIME} | . >= {first} and . <= {last})")
    # conn.log has no names, so a domain's flows are found in the logs that have, which give their uids.
    logs, domain = "conn.log", scope_of(notice).domain if notice.evidence["measures"].get("is_by_domain") else None
    if domain:
        logs = "dns.log ssl.log http.log"
        in_tsv = [in_tsv[0], f'index($0, "{domain}")']
        in_json = [in_json[0], f'(tostring | contains("{domain}"))']
    elif record.flows == record.failed_flows > 0:
        in_tsv.append('$c["conn_state"] != "SF"')
        in_json.append('.conn_state != "SF"')
    return Filters(
        f"awk -F'\\t' '{_AWK_COLUMNS} {' && '.join(in_tsv)}' {logs}",
        f"jq -c 'select({' and '.join(in_json)})' {logs}",
    )


def _wanted_values(notice: Notice) -> dict[str, list[str] | list[int]]:
    scope, record = scope_of(notice), notice.record
    peers = record.peers if record.peer_count == len(record.peers) else []
    ports = [port.lower().rpartition("/") for port in record.ports] if record.port_count == len(record.ports) else []
    wanted: dict[str, list[str] | list[int]] = {
        "id.orig_h": [scope.src] if scope.src else peers,
        "id.resp_h": [scope.dst] if scope.dst else peers,
        "id.resp_p": [int(number) for number, _, _ in ports] if all(number for number, _, _ in ports) else [],
        "proto": sorted({proto for _, _, proto in ports}),
    }
    if scope.port is not None and scope.proto and not record.flows:
        wanted |= {"id.resp_p": [scope.port], "proto": [scope.proto]}
    is_turned = notice.evidence["measures"]["is_turned"]  # the log has its ends the other way round
    return {_TURNED.get(name, name) if is_turned else name: values for name, values in wanted.items() if values}


def _any(operator: str, tests: list[str]) -> str:
    return tests[0] if len(tests) == 1 else f"({operator.join(tests)})"


def _jq_field(name: str) -> str:
    """A site may set Zeek's separator to an underscore, and log shippers nest the keys."""
    return f'."{name}" // .{name.replace(".", "_")} // .{name}?' if "." in name else f".{name}"
