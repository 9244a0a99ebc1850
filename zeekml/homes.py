"""Folders in the user's home, which a service's user may lack or be unable to write to."""

import atexit
import os
import shutil
import stat
import sys
from contextlib import suppress
from pathlib import Path
lazy import tempfile

from zeekml.errors import ZeekmlError


def expand_home(path: str | os.PathLike[str]) -> Path:
    try:
        return Path(path).expanduser()
    except RuntimeError:
        raise ZeekmlError(f"{path}: that user has no home folder; give the whole path") from None


def user_folder(variable: str, default: str) -> Path:
    return Path(os.environ.get(variable) or expand_home(default), "zeekml")


def nearest_existing(path: Path) -> Path:
    return next(each for each in (path, *path.absolute().parents) if each.exists())


def provide_numba_cache() -> None:
    """numba fails on import of our modules if it can write its cache nowhere."""
    usual = "~/Library/Caches" if sys.platform == "darwin" else os.environ.get("XDG_CACHE_HOME") or "~/.cache"
    for place in (os.environ.get("NUMBA_CACHE_DIR"), f"{usual}/numba"):
        with suppress(ZeekmlError):
            if place and (found := nearest_existing(expand_home(place))).is_dir() and os.access(found, os.W_OK):
                return
    with suppress(OSError):  # numba may yet be able to write beside the source
        os.environ["NUMBA_CACHE_DIR"] = _private_temporary_folder()
        if config := sys.modules.get("numba.core.config"):
            config.reload_config()


def _private_temporary_folder() -> str:
    folder = Path(tempfile.gettempdir(), f"zeekml-cache-{os.geteuid()}")
    with suppress(FileExistsError):
        folder.mkdir(mode=0o700)
    if (status := folder.lstat()).st_uid == os.geteuid() and status.st_mode == stat.S_IFDIR | 0o700:
        return str(folder)
    # The cache is code, so a folder that another user could have filled is never used.
    atexit.register(shutil.rmtree, fresh := tempfile.mkdtemp(prefix="zeekml-"), ignore_errors=True)
    return fresh
