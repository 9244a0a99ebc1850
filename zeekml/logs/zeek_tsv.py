"""Writing Zeek's TSV format."""

import re
from collections.abc import Mapping
from datetime import UTC, datetime

UNSET_FIELD, EMPTY_FIELD = "-", "(empty)"
# Control characters, and the stand-ins for bytes that are not UTF-8.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\udc80-\udcff]")


def header(path: str, types: Mapping[str, str], opened: datetime) -> str:
    lines = [
        ("set_separator", ","),
        ("empty_field", EMPTY_FIELD),
        ("unset_field", UNSET_FIELD),
        ("path", path),
        ("open", _stamp(opened)),
        ("fields", *types),
        ("types", *types.values()),
    ]
    return "#separator \\x09\n" + "".join("#" + "\t".join(line) + "\n" for line in lines)


def footer(closed: datetime) -> str:
    return f"#close\t{_stamp(closed)}\n"


def escape(value: bytes) -> str:
    """Return a string field as Zeek writes it."""
    text = value.decode(errors="surrogateescape")
    if text in (UNSET_FIELD, EMPTY_FIELD):
        return _hex(text[0]) + text[1:]
    return _UNPRINTABLE.sub(lambda match: _hex(match[0]), text.replace("\\", "\\\\")) or EMPTY_FIELD


def _hex(character: str) -> str:
    return "".join(f"\\x{byte:02x}" for byte in character.encode(errors="surrogateescape"))


def _stamp(moment: datetime) -> str:
    return moment.astimezone(UTC).strftime("%Y-%m-%d-%H-%M-%S")
