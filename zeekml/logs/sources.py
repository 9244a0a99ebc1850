"""Finding the conn logs in the files, folders and globs that a user names."""

import glob
import os
import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from zeekml.errors import ZeekmlError

# conn.log, conn.13:00:00-14:00:00.log.gz, sensor1_conn.log, Corelight's conn_20250805_… and a second filter's
# conn_internal.log; not conn-summary, conn_long, conn_burst, open_conn or hidden files.
_CONN_NAME = re.compile(
    r"(\w.*[-_. ])?(?<!open_)conn((_red)?(\.|[-_ ]\(?\d)|[-_](?!(summary|long|burst)[-_.]).*\.(log|json))",
    re.IGNORECASE,
)
_OTHER_NAME = re.compile(r"(\w.*[-_. ])?(dns|ssl|http|dhcp)(_red)?(\.|[-_ ]\(?\d)", re.IGNORECASE)


@dataclass(frozen=True)
class Source:
    path: Path
    name: str  # for messages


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
        matches = [argument] if Path(argument).exists() else sorted(glob.glob(argument, recursive=True))  # noqa: PTH207
        if not matches:
            raise ZeekmlError(f"{argument}: no such file or folder")
        for match in map(Path, matches):
            for path in _files_in(match, wanted) if match.is_dir() else [match]:
                sources.setdefault(path.resolve(), Source(path, str(path)))
    return list(sources.values())


def other_log_of(name: str) -> tuple[str, str]:
    """Return which of the logs that give names this file is, if any, and its path up to that word."""
    folder, _, base = name.rpartition("/")
    match = None if _CONN_NAME.match(base) else _OTHER_NAME.match(base)
    return (match[2].lower(), f"{folder}/{match[1] or ''}") if match else ("", "")


def others_beside(sources: Iterable[Source]) -> list[Source]:
    """Return the logs that give names, from the folders of these conn logs. Their names must begin alike."""
    beginnings = defaultdict[Path, set[str]](set)
    for source in sources:
        if match := _CONN_NAME.match(source.path.name):
            beginnings[source.path.parent].add(f"{source.path.parent}/{match[1] or ''}")
    return [
        Source(path, str(path))
        for folder, wanted in beginnings.items()
        for path in sorted(folder.glob("*"))
        if other_log_of(f"{folder}/{path.name}")[1] in wanted and path.is_file()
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
    if not paths:
        raise ZeekmlError(
            f"{folder}: no {wanted.noun} in this folder; if not named {wanted.like}, give their paths or a glob"
        )
    return paths
