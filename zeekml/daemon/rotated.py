"""Finding the files that a followed log was rotated to."""

import hashlib
import math
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from zeekml.logs.columns import Names
from zeekml.logs.formats import read_head
from zeekml.logs.small_files import start_times
from zeekml.logs.sources import Source
from zeekml.units import DAY

MARK_BYTES = 4096  # a file is known by how it begins, since inodes are reused and archives are compressed
_EMPTY = 64  # bytes of an empty file, once compressed
_COMPRESSED = (".gz", ".bz2", ".xz", ".zst")


class Rotated(NamedTuple):
    same: Path | None  # the file that a position is in
    later: list[Path]  # those that came after it, the oldest first
    unreadable: list[Path]


def mark(start: bytes) -> str:
    return hashlib.sha256(start).hexdigest()[:16]


def find_rotated(log: Path, position: dict[str, Any], names: Names) -> Rotated:
    """Zeek renames a log within its folder, and zeekctl then moves it to a dated folder beside `current`."""
    changed, folders = position.get("changed", position["time"]), [log.parent]
    folders += log.absolute().parent.parent.glob("[0-9][0-9][0-9][0-9]-[0-9][0-9]-[0-9][0-9]")
    files: dict[Path, float] = {}
    for path in (path for folder in folders for path in folder.iterdir() if _is_rotation_of(log, path.name)):
        with suppress(OSError):  # it may be on its way to the archive
            status = path.stat()
            is_wanted = status.st_size > _EMPTY and status.st_mtime >= changed - DAY
            if is_wanted and not (log.exists() and path.samefile(log)):
                files[path] = status.st_mtime
    heads = {
        path: read_head(path, MARK_BYTES) for path in sorted(files, key=lambda path: path.suffix not in _COMPRESSED)
    }
    # While a file is being compressed there are two of it, and only the plain one is whole.
    by_head = {head: path for path, head in heads.items() if head}
    unreadable = [
        path for path, head in heads.items() if not head and path.suffix in _COMPRESSED and files[path] > changed
    ]
    by_head.pop(read_head(log, MARK_BYTES), None)
    paths = list(by_head.values())
    starts = dict(zip(paths, start_times([Source(path, "") for path in paths], names), strict=True))
    same = next((path for head, path in by_head.items() if mark(head[: position["offset"]]) == position["mark"]), None)
    if same and starts[same] < math.inf:
        later = [path for path in paths if starts[same] < starts[path] < math.inf]
    else:
        later = [path for path in paths if path != same and files[path] > changed and starts[path] < math.inf]
    return Rotated(same, sorted(later, key=starts.__getitem__), unreadable)


def _is_rotation_of(log: Path, name: str) -> bool:
    """As conn.09:00:00-10:00:00.log.gz, conn-25-08-05_09.00.00.log and conn.log.1 are, but not conn-summary."""
    rest = name.removeprefix(log.stem).removeprefix(log.suffix)
    return name.startswith(log.stem) and (rest in _COMPRESSED or (rest[:1] in (".", "-", "_") and rest[1:2].isdigit()))
