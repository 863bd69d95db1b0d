"""Files and folders that only their owner can use, whatever the umask of the process that makes them."""

import os
import stat
from contextlib import suppress
from pathlib import Path

_OTHERS = stat.S_IRWXG | stat.S_IRWXO


def make_folder(folder: Path) -> None:
    """Makes a private folder, and its missing parents likewise. One that exists is left as it is."""
    if not folder.parent.exists():
        make_folder(folder.parent)
    folder.mkdir(mode=0o700, exist_ok=True)


def private(path: str | Path, flags: int) -> int:
    """Opens a file, which is private if it is new. It is an `opener` for `open`."""
    return os.open(path, flags, 0o600)


def make_file(path: Path) -> Path:
    """Makes an empty private file and its folder, unless the file exists. SQLite gives its logs the same mode."""
    make_folder(path.parent)
    # An existing file is never opened, since closing it would release this process's SQLite locks on it.
    with suppress(FileExistsError):
        os.close(private(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL))
    return path


def is_exposed(path: Path) -> bool:
    """Whether the group or other users have any right to a path."""
    try:
        return bool(path.stat().st_mode & _OTHERS)
    except OSError:
        return False


def tighten(path: Path, *, recursive: bool = True) -> None:
    """Takes away the rights of the group and other users. Links, and what another user owns, are left alone."""
    with suppress(OSError):  # it has just been removed, or its file system is read-only or has no modes
        found = path.lstat()
        if found.st_uid != os.geteuid() or stat.S_ISLNK(found.st_mode):
            return
        if found.st_mode & _OTHERS:
            path.chmod(stat.S_IMODE(found.st_mode) & ~_OTHERS)
        if recursive and stat.S_ISDIR(found.st_mode):
            for entry in path.iterdir():
                tighten(entry)
