"""Saved state: the used slots of the engine's tables, field by field, and a JSON record."""

import fcntl
import json
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import load_file, save_file

from zeekml.errors import ZeekmlError
from zeekml.migrations import upgrade_state
from zeekml.tables import Table

FORMAT_VERSION, _FIRST_RELEASED = 3, 2


@contextmanager
def own_folder(folder: Path) -> Iterator[None]:
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    with (folder / "lock").open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise ZeekmlError(f"another zeekml daemon is using {folder}; stop it, or give this one --state") from None
        yield


def save_state(path: Path, tables: Mapping[str, Table], record: dict[str, Any]) -> None:
    """A crash or a full disk leaves the last state as it was."""
    tensors = {}
    for name, table in tables.items():
        fields = table.dtype.names or ()
        tensors[name] = slots = np.flatnonzero(table[fields[0]])
        used = table.take(slots)
        tensors |= {f"{name}.{field}": values for field in fields if (values := used[field].copy()).any()}
    draft = path.with_suffix(".draft")
    try:
        save_file(tensors, draft, {"record": json.dumps({"format_version": FORMAT_VERSION, **record})})
        with draft.open("rb") as file:
            os.fsync(file.fileno())
        draft.replace(path)
    except SafetensorError as error:
        raise OSError(str(error)) from None
    finally:
        draft.unlink(missing_ok=True)


def read_record(path: Path) -> dict[str, Any]:
    if not path.exists():
        return {}
    try:
        with safe_open(path, "numpy") as file:
            record: dict[str, Any] = json.loads(file.metadata()["record"])
    except SafetensorError, ValueError, LookupError, TypeError:
        raise ZeekmlError(f"{path} is damaged; remove it to start afresh") from None
    if record["format_version"] > FORMAT_VERSION:
        raise ZeekmlError(f"{path} is from a newer zeekml; upgrade, or remove it to start afresh")
    if record["format_version"] < _FIRST_RELEASED:
        raise ZeekmlError(f"{path} has a format that no release reads; remove it to start afresh")
    return record


def restore_tables(path: Path, tables: Mapping[str, Table]) -> None:
    if path.exists():
        tensors = upgrade_state(read_record(path)["format_version"], load_file(path))
        for name in tables.keys() & tensors.keys():
            for field in tables[name].dtype.names or ():
                tables[name][field][tensors[name]] = tensors.get(f"{name}.{field}", 0)
