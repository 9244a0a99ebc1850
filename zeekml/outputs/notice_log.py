"""Notices as Zeek's own notice.log, in TSV or as JSON lines."""

import json
from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Any

from zeekml.constants import QUIET
from zeekml.incidents.notice import Notice
from zeekml.logs.zeek_tsv import UNSET_FIELD, escape, footer, header

_TYPES = {
    "ts": "time",
    "uid": "string",
    "id.orig_h": "addr",
    "id.orig_p": "port",
    "id.resp_h": "addr",
    "id.resp_p": "port",
    "fuid": "string",
    "file_mime_type": "string",
    "file_desc": "string",
    "proto": "enum",
    "note": "enum",
    "msg": "string",
    "sub": "string",
    "src": "addr",
    "dst": "addr",
    "p": "port",
    "n": "count",
    "peer_descr": "string",
    "actions": "set[enum]",
    "email_dest": "set[string]",
    "suppress_for": "interval",
    "remote_location.country_code": "string",
    "remote_location.region": "string",
    "remote_location.city": "string",
    "remote_location.latitude": "double",
    "remote_location.longitude": "double",
}


class NoticeFormat:
    def __init__(self, as_json: bool) -> None:
        self._as_json = as_json

    def header(self) -> str:
        return "" if self._as_json else header("notice", _TYPES, datetime.now(UTC))

    def rows(self, notices: Iterable[Notice]) -> str:
        return "".join(f"{(json.dumps if self._as_json else _tsv)(_record(notice))}\n" for notice in notices)

    def footer(self) -> str:
        return "" if self._as_json else footer(datetime.now(UTC))


def _record(notice: Notice) -> dict[str, Any]:
    """As in Zeek's JSON, it lacks the fields that are unset."""
    fields: dict[str, Any] = {"ts": round(notice.ts, 6), "note": notice.note, "msg": notice.msg}
    fields |= {name: text for name, text in (("uid", notice.uid.decode(errors="replace")), ("sub", notice.sub)) if text}
    fields |= {"actions": ["Notice::ACTION_LOG"], "email_dest": [], "suppress_for": QUIET}
    if notice.has_flow:
        fields |= {"id.orig_h": notice.src, "id.orig_p": notice.src_port, "id.resp_h": notice.dst}
        fields |= {"id.resp_p": notice.dst_port, "proto": notice.proto}
        fields |= {"src": notice.src, "dst": notice.dst, "p": notice.dst_port}
    elif notice.record.host:
        fields["src"] = notice.record.host
    return {name: fields[name] for name in _TYPES if name in fields}


def _tsv(record: dict[str, Any]) -> str:
    def cell(value: Any) -> str:
        text = (
            f"{value:.6f}" if isinstance(value, float) else ",".join(value) if isinstance(value, list) else str(value)
        )
        return escape(text.encode(errors="surrogateescape"))

    return "\t".join(cell(record[name]) if name in record else UNSET_FIELD for name in _TYPES)
