"""Parsing many files' rows at once. An archive of small files would pay a parse's fixed cost thousands of times."""

import io
import math
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from zeekml.errors import ZeekmlError
from zeekml.logs.columns import Names
from zeekml.logs.damage import Damage
from zeekml.logs.flows import Flows, ends, join
from zeekml.logs.formats import read_flows, read_head
from zeekml.logs.sources import Source, open_file

SMALL = 250_000  # bytes on disk
_MOST_TEXT = 3_000_000  # of one small file, and about that of one parse
_HEAD, _FIRST_ROWS, _HEADS_AT_ONCE = 2**14, 15, 500
# Zeek's header lines, none for JSON, or else a row of column names.
_HEADER = re.compile(rb"(?:#.*\n)+|(?=\{)|.*\n|")
_VARYING = re.compile(rb"#open\t.*\n")
_FOOTER = re.compile(rb"#close\t.*\n\Z")


def start_times(sources: Sequence[Source], names: Names) -> list[float]:
    """Names cannot be trusted for order, so take the end of each file's first rows; infinity if it has none."""
    starts = []
    for first in range(0, len(sources), _HEADS_AT_ONCE):
        group = sources[first : first + _HEADS_AT_ONCE]
        heads = {file: _first_lines(read_head(source.path, _HEAD)) for file, source in enumerate(group)}
        parsed = _parse_together(heads, names)
        for file, source in enumerate(group):
            times = ends(parsed[file] if file in parsed else _first_flows(source, names)).tolist()
            starts.append(sorted(times)[len(times) // 2] if times else math.inf)
    return starts


def read_small_files(sources: Mapping[int, Source], names: Names) -> Iterator[Flows | int]:
    """Yield the flows of files that are entirely sound, and the number of each file that must be read by itself."""
    texts, size = dict[int, bytes](), 0
    for place, (file, source) in enumerate(sources.items(), 1):
        text = read_head(source.path, _MOST_TEXT, whole=True)
        texts[file], size = text, size + len(text)
        if size >= _MOST_TEXT or place == len(sources):
            parsed = _parse_together(texts, names)
            if parsed:
                yield join(list(parsed.values()))
            yield from (file for file in texts if file not in parsed)
            texts, size = {}, 0


def _first_lines(head: bytes) -> bytes:
    header = _HEADER.match(head).end()  # type: ignore[union-attr]
    return head[:header] + b"".join(line + b"\n" for line in head[header:].split(b"\n", _FIRST_ROWS)[:-1])


def _first_flows(source: Source, names: Names) -> Flows:
    try:
        with open_file(source.path) as file:
            return next(read_flows(file, source.name, Damage(), names))[:_FIRST_ROWS]
    except ZeekmlError, OSError:
        return join([])  # reported when its turn comes


def _parse_together(texts: Mapping[int, bytes], names: Names) -> dict[int, Flows]:
    """Join the rows of files that have the same header. If there is anything to report, none of them is returned."""
    by_header = defaultdict[bytes, list[tuple[int, int, bytes]]](list)
    for file, text in texts.items():
        header = _HEADER.match(text)[0]  # type: ignore[index]
        footer = _FOOTER.search(text, max(len(text) - 100, 0))
        body = text[len(header) : footer.start() if footer else None]
        if body.endswith(b"\n") and not body.startswith(b"#") and b"\n#" not in body:
            by_header[_VARYING.sub(b"", header)].append((file, header.count(b"\n"), body))
    parsed = {}
    for header, parts in by_header.items():
        files, header_lines, bodies = zip(*parts, strict=True)
        damage, counts = Damage(), [body.count(b"\n") for body in bodies]
        try:
            flows = join(list(read_flows(io.BufferedReader(io.BytesIO(header + b"".join(bodies))), "", damage, names)))
        except ZeekmlError:
            continue
        if damage == Damage() and len(flows) == sum(counts):
            for file, before, own in zip(files, header_lines, np.split(flows, np.cumsum(counts)[:-1]), strict=True):
                own["file"], own["line"], parsed[file] = file, before + 1 + np.arange(len(own)), own
    return parsed
