"""The embedded engine's folder, and what a full disk can do to it."""

import errno
import os
import shutil
from pathlib import Path

from aer.producers.private_files import make_folder


def prepare(folder: Path) -> None:
    """Makes the folder, or removes the empty definitions that a full disk left, with which the engine cannot start."""
    make_folder(folder)
    for definition in (*folder.glob("metadata/*.sql"), *folder.glob("metadata/*/*.sql")):
        if not definition.stat().st_size:
            definition.unlink()


def free_bytes(path: Path) -> int:
    """The free bytes on the disk that has `path`, or would have it."""
    return shutil.disk_usage(next(each for each in (path, *path.parents) if each.exists())).free


def require_room(folder: Path, size: int) -> None:
    """Raises the error of a write to a full disk, unless that many bytes are free."""
    if free_bytes(folder) < size:
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), str(folder))
