"""Output files that never cost the user what was there before."""

import os
import secrets
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from xopen import xopen

from zeekml.errors import ZeekmlError
from zeekml.logs.reader import is_conn_log

_COMPRESSED = (".gz", ".bz2", ".xz", ".zst")


def is_stdout(path: Path) -> bool:
    return str(path) in ("-", "/dev/stdout", "/dev/fd/1")


def check_outputs(outputs: list[Path], inputs: list[Path]) -> None:
    taken = {path.resolve() for path in inputs}
    for path in outputs:
        target = Path("-") if is_stdout(path) else path.resolve()
        if target in taken:
            raise ZeekmlError(f"{path} is also an input or another output; choose a file of its own")
        if not path.parent.is_dir():
            raise ZeekmlError(f"cannot write {path}: there is no folder {path.parent}")
        if not is_stdout(path) and is_conn_log(path):  # as when a glob follows the option
            raise ZeekmlError(f"{path} is a conn log, and would be overwritten; choose another file")
        taken.add(target)


@contextmanager
def output_file(path: Path) -> Iterator[IO[bytes]]:
    """The file is replaced only if the run succeeds. It is compressed if its name says so."""
    if is_stdout(path):
        yield sys.stdout.buffer
        return
    if path.is_relative_to("/dev") or (path.exists() and not path.is_file()):  # streams cannot be replaced
        with path.open("wb") as file:
            yield file
        return
    suffix, path = path.suffix if path.suffix in _COMPRESSED else "", path.resolve()
    draft = path.with_name(f".{path.name}.{secrets.token_hex(4)}{suffix}")
    try:
        with xopen(draft, "wb", threads=0) as stream:
            if path.exists():
                shutil.copymode(path, draft)
                with suppress(PermissionError):  # only root may give a file away, and root must not take it
                    os.chown(draft, path.stat().st_uid, path.stat().st_gid)
            yield stream
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
