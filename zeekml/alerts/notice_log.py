"""Notices as Zeek's own notice.log."""

from collections.abc import Iterable
from datetime import UTC, datetime
from typing import IO

from zeekml.alerts.episodes import QUIET
from zeekml.alerts.notice import Notice
from zeekml.logs.zeek_tsv import EMPTY_FIELD, UNSET_FIELD, escape, footer, header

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


class NoticeLog:
    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        file.write(notice_header().encode())

    def write(self, notices: Iterable[Notice]) -> None:
        self._file.write("".join(map(notice_row, notices)).encode())

    def close(self) -> None:
        self._file.write(footer(datetime.now(UTC)).encode())


def notice_header() -> str:
    return header("notice", _TYPES, datetime.now(UTC))


def notice_row(notice: Notice) -> str:
    fields: dict[str, object] = {
        "ts": f"{notice.ts:.6f}",
        "uid": escape(notice.uid) if notice.uid else UNSET_FIELD,
        "note": notice.note,
        "msg": escape(notice.msg.encode(errors="surrogateescape")),
        "sub": escape(notice.sub.encode()) if notice.sub else UNSET_FIELD,
        "actions": "Notice::ACTION_LOG",
        "email_dest": EMPTY_FIELD,
        "suppress_for": f"{QUIET:.6f}",
    }
    if notice.src:
        fields |= {"id.orig_h": notice.src, "id.orig_p": notice.src_port, "id.resp_h": notice.dst}
        fields |= {"id.resp_p": notice.dst_port, "proto": notice.proto}
        fields |= {"src": notice.src, "dst": notice.dst, "p": notice.dst_port}
    return "\t".join(str(fields.get(name, UNSET_FIELD)) for name in _TYPES) + "\n"
