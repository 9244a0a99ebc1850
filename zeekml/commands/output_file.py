"""Output files that never cost the user what was there before."""

import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from zeekml.errors import ZeekmlError


def check_outputs(outputs: list[Path], inputs: list[Path]) -> None:
    taken = {path.resolve() for path in inputs}
    for path in outputs:
        if path.resolve() in taken:
            raise ZeekmlError(f"{path} is also an input or another output; choose a file of its own")
        if not path.parent.is_dir():
            raise ZeekmlError(f"cannot write {path}: there is no folder {path.parent}")
        taken.add(path.resolve())


@contextmanager
def output_file(path: Path) -> Iterator[IO[bytes]]:
    """The file is replaced only if the run succeeds."""
    if path.is_relative_to("/dev") or (path.exists() and not path.is_file()):  # streams cannot be replaced
        with path.open("wb") as file:
            yield file
        return
    path = path.resolve()
    draft = path.with_name(f".{path.name}.{secrets.token_hex(4)}")
    try:
        with draft.open("xb") as file:
            if path.exists():
                shutil.copymode(path, draft)
            yield file
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
