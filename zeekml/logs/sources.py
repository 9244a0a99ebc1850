"""Finding the conn logs in the files, folders and globs that a user names."""

import glob
import io
import os
import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NoReturn

lazy from upath import UPath

from zeekml.errors import ZeekmlError

# conn.log, conn.13:00:00-14:00:00.log.gz, sensor1_conn.log, Corelight's conn_20250805_… and a second filter's
# conn_internal.log; not conn-summary, conn_long, conn_burst, open_conn or hidden files.
_CONN_NAME = re.compile(
    r"(\w.*[-_. ])?(?<!open_)conn((_red)?(\.|[-_ ]\(?\d)|[-_](?!(summary|long|burst)[-_.]).*\.(log|json))",
    re.IGNORECASE,
)
_URL = re.compile(r"[a-z][a-z0-9+]+://")
_OTHER_NAME = re.compile(r"(\w.*[-_. ])?(dns|ssl|http|dhcp)(_red)?(\.|[-_ ]\(?\d)", re.IGNORECASE)


@dataclass(frozen=True)
class Source:
    path: Path
    name: str  # for messages
    is_copy: bool = False  # in a temporary folder


@dataclass(frozen=True)
class Wanted:
    """Which of a folder's files count."""

    name: re.Pattern[str]
    noun: str
    like: str


CONN_LOGS = Wanted(_CONN_NAME, "conn log", "conn.*")


def find_sources(arguments: Iterable[str], wanted: Wanted = CONN_LOGS) -> list[Source]:
    sources: dict[Path, Source] = {}
    for argument in arguments:
        if argument == "-":
            sources[Path("-")] = Source(Path("/dev/stdin"), "standard input")
            continue
        if _URL.match(argument):
            sources |= {path: Source(path, str(path)) for path in _find_in_store(argument, wanted)}
            continue
        matches = [argument] if Path(argument).exists() else sorted(glob.glob(argument, recursive=True))  # noqa: PTH207
        if not matches:
            raise ZeekmlError(f"{argument}: no such file or folder")
        for match in map(Path, matches):
            for path in _files_in(match, wanted) if match.is_dir() else [match]:
                sources.setdefault(path.resolve(), Source(path.absolute(), str(path)))
    return list(sources.values())


def open_file(path: Path, request_bytes: int = 2**23) -> io.BufferedReader:
    """A store is asked for so many bytes at a time."""
    if isinstance(path, Path):
        return path.open("rb")
    return io.BufferedReader(path.open("rb", block_size=max(request_bytes, 2**16)))


def _find_in_store(url: str, wanted: Wanted) -> list[Path]:
    """They are UPaths, which do all that we ask of a Path."""
    try:
        place = UPath(url)
        matches = [place] if place.exists() else [place.with_segments(each) for each in place.fs.glob(place.path)]
        found = [(match, sorted(place.fs.find(match.path)) if match.is_dir() else None) for match in matches]
    except ImportError as error:
        raise ZeekmlError(f"{url}: {str(error).rstrip('.')}; for S3: pip install 'zeekml[stores]'") from None
    except Exception as error:  # each store's library raises errors of its own
        raise ZeekmlError(f"{url}: {error}") from None
    if not matches:
        raise ZeekmlError(f"{url}: no such file or folder")
    paths = list[Any]()
    for match, files in found:
        inside = [place.with_segments(file) for file in files or () if wanted.name.match(file.rpartition("/")[2])]
        paths += [match] if files is None else inside or _refuse_folder(match, wanted)
    return paths


def _refuse_folder(folder: object, wanted: Wanted) -> NoReturn:
    raise ZeekmlError(
        f"{folder}: no {wanted.noun} in this folder; if not named {wanted.like}, give their paths or a glob"
    )


def other_log_of(name: str) -> tuple[str, str]:
    """Return which of the logs that give names this file is, if any, and its path up to that word."""
    folder, _, base = name.rpartition("/")
    match = None if _CONN_NAME.match(base) else _OTHER_NAME.match(base)
    return (match[2].lower(), f"{folder}/{match[1] or ''}") if match else ("", "")


def others_beside(sources: Iterable[Source]) -> list[Source]:
    """Return the logs that give names, from the folders of these conn logs. Their names must begin alike."""
    beginnings, shown = defaultdict[Path, set[str]](set), dict[Path, str]()
    for source in sources:
        if match := _CONN_NAME.match(source.path.name):
            beginnings[source.path.parent].add(f"/{match[1] or ''}")
            shown[source.path.parent] = source.name.removesuffix(source.path.name)
    return [
        Source(path, shown[folder] + path.name)
        for folder, wanted in beginnings.items()
        for path in sorted(folder.glob("*"), key=str)
        if other_log_of(path.name)[1] in wanted and path.is_file()
    ]


def _files_in(folder: Path, wanted: Wanted) -> list[Path]:
    def refuse(error: OSError) -> None:
        raise error

    paths: list[Path] = []
    walked: set[Path] = set()
    # zeekctl's `current` is a symbolic link, so links are followed, each folder once.
    for parent, folders, files in os.walk(folder, onerror=refuse, followlinks=True):
        if (real := Path(parent).resolve()) in walked:
            folders.clear()
            continue
        walked.add(real)
        folders.sort()
        paths += [Path(parent, file) for file in sorted(files) if wanted.name.match(file)]
    return paths or _refuse_folder(folder, wanted)
