"""Finding the secret that a Zeek on this machine has made. zeek_scripts/make-secret.sh writes it."""

import os
from contextlib import suppress
from pathlib import Path

_FIRST_PERSON_UID = 1000  # lower ones are root's and the system's services


def secrets_folder() -> Path:
    return shared if (shared := Path("/dev/shm")).exists() else Path("/tmp")


def find_secret(port: int) -> Path:
    """Return the newest secret. Anyone can write to its folder's parent, so only trusted owners' folders count."""
    found, closed = [], []
    for folder in secrets_folder().glob(f"zeekml-{port}-*"):
        with suppress(FileNotFoundError, NotADirectoryError):  # Zeek is ending
            status = folder.lstat()
            is_ours = status.st_uid == os.geteuid() or status.st_gid in (os.getegid(), *os.getgroups())
            if (is_ours or status.st_uid < _FIRST_PERSON_UID) and os.access(folder, os.R_OK | os.X_OK):
                found += [(path.stat().st_mtime, path) for path in folder.glob("*.pem")]
            else:
                closed.append(folder)
    if found:
        return max(found)[1]  # an older one is from another user's Zeek that crashed
    if closed:
        raise PermissionError(
            f"Zeek's secret in {closed[0]} is not for this user; "
            "run as Zeek's user, or as a member of the group in ZeekML::secret_groups"
        )
    raise FileNotFoundError(f"no Zeek has left a secret in {secrets_folder()}")
