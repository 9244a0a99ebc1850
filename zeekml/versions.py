"""The model folder. Each training adds a version, and the file `current` names the one in use."""

import hashlib
import json
import os
import re
import secrets
import shutil
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from zeekml.errors import ZeekmlError
from zeekml.homes import nearest_existing

FORMAT, FORMAT_VERSION = "zeekml-model", 3
_FIRST_RELEASED = 2
_MANIFEST, _TENSORS = "model.json", "tensors.safetensors"


@dataclass(frozen=True)
class Stored:
    manifest: dict[str, Any]
    tensors: bytes
    path: Path
    checksum: str

    @property
    def name(self) -> str:
        """How evidence and messages refer to it."""
        return f"{self.path.absolute()} ({self.checksum[:8]})"


def check_folder(folder: Path) -> None:
    """Called before training too, so that a wrong path does not cost the user the wait."""
    if folder.exists() and not (folder / "versions").is_dir() and (not folder.is_dir() or any(folder.iterdir())):
        raise ZeekmlError(f"{folder} is not a zeekml model folder and is not empty; choose another with --model")
    existing = nearest_existing(folder)
    if not (existing.is_dir() and os.access(existing, os.W_OK)):
        raise ZeekmlError(f"cannot write a model to {folder}: {existing} is not a folder that you may write to")


def list_versions(folder: Path) -> list[int]:
    for place in (folder, folder / "versions"):
        if place.is_dir() and not os.access(place, os.R_OK | os.X_OK):
            raise ZeekmlError(f"the model in {folder} is closed to this user; run as the user who trained it")
    return sorted(int(path.name) for path in (folder / "versions").glob("*") if path.name.isdecimal())


def current_version(folder: Path) -> int:
    versions = list_versions(folder)
    if (folder / "current").is_file():
        if not re.fullmatch(rb"[0-9]{1,9}", version := (folder / "current").read_bytes().strip()):
            raise ZeekmlError(f"the model in {folder} is damaged: the file `current` does not hold a version number")
        return int(version)
    if versions:
        raise ZeekmlError(
            f"the model in {folder} is damaged: the file `current`, with a version's number, is missing; "
            "choose one with: zeekml model use"
        )
    if folder.exists() and not (folder / "versions").is_dir():
        raise ZeekmlError(f"{folder} does not hold a zeekml model; give --model the folder that `zeekml train` wrote")
    raise ZeekmlError(f"no model in {folder}; learn one first with: zeekml train conn.log")


def add_version(folder: Path, manifest: dict[str, Any], tensors: bytes) -> int:
    """Write a new version atomically, and return its number. It is not yet in use."""
    manifest = {"format": FORMAT, "format_version": FORMAT_VERSION, **manifest}
    check_folder(folder)
    draft = folder / "versions" / f".draft-{secrets.token_hex(8)}"
    owner = nearest_existing(folder)
    missing = [place for place in (folder, *folder.absolute().parents) if not place.exists()]
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    draft.parent.mkdir(mode=0o700, exist_ok=True)
    for place in missing:
        _copy_owner(place, owner)
    _make_private(draft.parent, folder)
    draft.mkdir(mode=0o700)
    try:
        _write(draft / _TENSORS, tensors)
        _write(draft / _MANIFEST, json.dumps(manifest | {"sha256": _checksum(manifest, tensors)}, indent=1).encode())
        for place in (*draft.iterdir(), draft):
            _make_private(place, folder)
        version = 1 + max(list_versions(folder), default=0)
        draft.rename(draft.with_name(str(version)))
    finally:
        shutil.rmtree(draft, ignore_errors=True)
    return version


def use_version(folder: Path, version: int) -> None:
    read_version(folder, version)  # a damaged one is never put in use
    _put_in_use(folder, [*(earlier for earlier in _history(folder) if earlier != version), version])


def roll_back(folder: Path) -> int:
    """Return to the version that was in use before this one."""
    current = current_version(folder)
    if not (earlier := [version for version in _history(folder) if version != current]):
        raise ZeekmlError(f"no version was in use before version {current}; see: zeekml model list")
    read_version(folder, earlier[-1])
    _put_in_use(folder, earlier)
    return earlier[-1]


def read_version(folder: Path, version: int | None = None) -> Stored:
    """`folder` is a model folder, or one of its versions."""
    if version is not None and version not in list_versions(folder):
        raise ZeekmlError(f"{folder} has no version {version}; see: zeekml model list")
    path = folder if (folder / _MANIFEST).is_file() else folder / "versions" / str(version or current_version(folder))

    def damaged(cause: str) -> ZeekmlError:
        return ZeekmlError(f"the model in {path} is damaged: {cause}; train again, or run: zeekml model rollback")

    try:
        manifest = json.loads((path / _MANIFEST).read_bytes())
        if not isinstance(manifest, dict) or manifest.get("format") != FORMAT:
            raise ZeekmlError(f"{path} does not hold a zeekml model: its {_MANIFEST} is another program's")
        if isinstance(found := manifest.get("format_version"), int) and found > FORMAT_VERSION:
            raise ZeekmlError(
                f"the model in {path} has format version {found}, from a newer zeekml; "
                f"this one reads up to {FORMAT_VERSION}, so upgrade it or train again"
            )
        if isinstance(found, int) and found < _FIRST_RELEASED:
            raise ZeekmlError(f"the model in {path} has format version {found}, which no release reads; train again")
        tensors = (path / _TENSORS).read_bytes()
    except FileNotFoundError as error:
        raise damaged(f"{Path(error.filename).name} is missing") from None
    except ValueError, RecursionError:
        raise damaged(f"{_MANIFEST} is not valid JSON") from None
    if (checksum := manifest.pop("sha256", None)) != _checksum(manifest, tensors):
        raise damaged("its files do not match their checksum")
    return Stored(manifest, tensors, path, checksum)


def version_marks(folder: Path) -> set[str]:
    """Return the start of each version's checksum, which identifies it even if the folder is moved."""
    marks = set()
    for version in list_versions(folder):
        with suppress(OSError, ValueError, LookupError, TypeError, RecursionError):  # a damaged one raised nothing
            manifest = json.loads((folder / "versions" / str(version) / _MANIFEST).read_bytes())
            marks.add(manifest["sha256"][:8])
    return marks


def _history(folder: Path) -> list[int]:
    """The versions that have been in use, the latest last. Without a `history` file, assume all were, in order."""
    versions = list_versions(folder)
    if not (folder / "history").is_file():
        return versions
    return [
        version
        for version in map(int, re.findall(rb"\d{1,9}", (folder / "history").read_bytes()))
        if version in versions
    ]


def _put_in_use(folder: Path, history: list[int]) -> None:
    for name, versions in (("history", history), ("current", history[-1:])):
        draft = folder / f".{name}-{secrets.token_hex(8)}"
        try:
            _write(draft, "".join(f"{version}\n" for version in versions).encode())
            _make_private(draft, folder)
            draft.replace(folder / name)
        finally:
            draft.unlink(missing_ok=True)


def _make_private(path: Path, folder: Path) -> None:
    """Make the path private, since a model shows who talks to whom.

    The folder's group keeps its access, unless the folder is open to everyone.
    """
    mode = folder.stat().st_mode
    group = 0 if mode & 0o007 else mode & 0o2070
    with suppress(OSError):  # another member of the group made it, or the file system has no modes
        path.chmod(0o700 | group if path.is_dir() else 0o600 | group & 0o060)
    _copy_owner(path, folder)


def _copy_owner(path: Path, like: Path) -> None:
    """What root writes in a user's folder must stay open to that user's daemon."""
    with suppress(OSError):
        os.chown(path, like.stat().st_uid, like.stat().st_gid, follow_symlinks=False)


def _checksum(manifest: dict[str, Any], data: bytes) -> str:
    return hashlib.sha256(json.dumps(manifest, sort_keys=True).encode() + data).hexdigest()


def _write(path: Path, data: bytes) -> None:
    with path.open("wb") as file:
        file.write(data)
        file.flush()
        os.fsync(file.fileno())
