"""tar and zip bundles, which are read like folders."""

import tarfile
import zipfile
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from functools import partial
from itertools import count
from pathlib import Path, PurePosixPath
from tempfile import mkdtemp
from typing import Any

from zeekml.errors import ZeekmlError
from zeekml.logs.damage import Damage, Problem
from zeekml.logs.formats import decompressed, is_bundle, read_head
from zeekml.logs.sources import CONN_LOGS, Source, open_file, other_log_of

MAX_MEMBERS = 200_000
MAX_EXPANSION, _ANY_SIZE = 200, 10**8  # it may hold this many times its own size, and so many bytes more

Member = tuple[str, int, Callable[[], Any] | None]  # its name, its size and, for a plain file, what opens it


def unpack(source: Source, scratch: Path, damage: Damage) -> list[Source]:
    """Return the source itself, or the logs in it. They are copied under numbers, so no name leads elsewhere."""
    if not is_bundle(head := read_head(source.path, 512)):
        return [source]
    folder, left = Path(mkdtemp(dir=scratch)), MAX_EXPANSION * source.path.stat().st_size + _ANY_SIZE
    logs, others, files, reported = list[Source](), list[Source](), 0, damage.files.count
    beside = list[Source]()
    members = _zip_members(source.path) if head.startswith(b"PK") else _tar_members(source.path)
    try:
        for number, (name, size, opener) in zip(count(1), members):
            if (left := left - size) < 0 or number > MAX_MEMBERS:
                raise ZeekmlError(
                    f"{source.name}: the bundle is over the limit of {MAX_MEMBERS:,} members, or of {MAX_EXPANSION} "
                    "times its own size; unpack it, and give the folder"
                )
            base = PurePosixPath(name.replace("\\", "/")).name
            if not opener or base.startswith("."):
                continue
            files += 1
            # A lone file is what the user means, whatever its name.
            is_log, gives_names = CONN_LOGS.name.match(base), other_log_of(base)[0]
            if is_log or gives_names or files == 1:
                member = Source(folder / str(number), f"{source.name}/{ascii(name)[1:-1]}", is_copy=True)
                if cause := _extract(opener, member.path):
                    damage.files.add(1, [Problem(member.name, 0, cause)])
                (logs if is_log else beside if gives_names else others).extend(
                    [member] * bool(member.path.stat().st_size or not cause)
                )
    except _DamagedError as error:
        if not logs:
            raise ZeekmlError(f"{source.name}: {error}") from None
        damage.files.add(1, [Problem(source.name, 0, str(error))])
    if not (logs or others) and damage.files.count > reported:
        raise ZeekmlError(str(damage.files.examples[-1]))
    if not logs and (files != 1 or beside):
        raise ZeekmlError(f"{source.name}: no conn log in this bundle; if it is a spreadsheet, save it as CSV")
    return (logs or others) + beside


class _DamagedError(Exception):
    def __str__(self) -> str:
        return f"the bundle is cut short, corrupt or encrypted ({self.args[0]})"


def _reading(step: Callable[[], Any]) -> Any:
    try:
        return step()
    except Exception as error:  # each decompressor raises errors of its own
        raise _DamagedError(error) from None


def _extract(opener: Callable[[], Any], path: Path) -> str:
    """Return why it is not whole, if it is not."""
    with path.open("wb") as copy:
        try:
            with opener() as stream:
                while piece := _reading(partial(stream.read, 2**16)):
                    copy.write(piece)
        except _DamagedError as error:
            return str(error)
    return ""


def _zip_members(path: Path) -> Iterator[Member]:
    with open_file(path) as file, _reading(partial(zipfile.ZipFile, file)) as bundle:
        for entry in bundle.infolist():
            opener = partial(_reading, partial(bundle.open, entry))
            yield entry.filename, entry.file_size, None if entry.is_dir() else opener


def _tar_members(path: Path) -> Iterator[Member]:
    with open_file(path) as file, decompressed(file) as stream:
        bundle = _reading(partial(tarfile.open, fileobj=stream, mode="r|", ignore_zeros=True))
        end, has_gap = 0, False
        while entry := _reading(bundle.next):
            has_gap |= entry.offset > end  # tarfile passes over a bad header in silence
            end = bundle.offset
            yield entry.name, entry.size, partial(nullcontext, bundle.extractfile(entry)) if entry.isfile() else None
        if has_gap or not tarfile.BLOCKSIZE <= bundle.offset - end <= 2 * tarfile.RECORDSIZE:
            raise _DamagedError("members may be missing")
