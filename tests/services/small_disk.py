"""A small disk that a test can fill: a tmpfs in a mount namespace of its own, which needs no root."""

import errno
import os
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest


class SmallDisk:
    """Programs started with `run` find it at `folder`. The test itself sees it at `outside`."""

    def __init__(self, folder, holder):
        self.folder = folder
        self.outside = Path(f"/proc/{holder}/root{folder}")
        self.python = ["nsenter", f"--target={holder}", "--user", "--mount", "--preserve-credentials"]
        self.python += [f"--wd={Path.cwd()}", sys.executable]

    def run(self, *arguments, status=0):
        done = subprocess.run([*self.python, *map(str, arguments)], capture_output=True, text=True, timeout=240)
        assert done.returncode == status, done.stderr
        return done

    def free(self):
        found = os.statvfs(self.outside)
        return found.f_bavail * found.f_frsize

    def fill(self):
        with (self.outside / "other-files").open("ab", buffering=0) as file, pytest.raises(OSError) as full:  # noqa: PT011, PT012
            while True:
                file.write(bytes(2**20))
        assert (full.value.errno, self.free()) == (errno.ENOSPC, 0)


@contextmanager
def small_disk(folder, megabytes):
    folder.mkdir()
    script = f'mount -t tmpfs -o size={megabytes}m tmpfs "$0" && echo mounted && exec cat'
    command = ["unshare", "--user", "--map-root-user", "--mount", "sh", "-c", script, folder]
    if not (shutil.which("unshare") and shutil.which("nsenter")):
        pytest.skip("a small disk needs Linux's unshare and nsenter")
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        if not holder.stdout.readline():
            pytest.skip("a small disk needs a user namespace, and this machine does not allow one")
        yield SmallDisk(folder, holder.pid)
