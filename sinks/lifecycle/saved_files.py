"""The files of saved evaluators and policies, as a backup carries them."""

import os
import re
import tempfile
from collections.abc import Callable, Iterable
from contextlib import suppress
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

NAME = re.compile(r"(evaluators|policies)/[A-Za-z0-9][A-Za-z0-9_.-]*/([0-9]+|definition)\.json")


class Restored(NamedTuple):
    """Folders, such as evaluators/tone."""

    added: list[str]
    clashing: list[str]


def names(home: Path) -> list[str]:
    paths = (path for kind in ("evaluators", "policies") for path in home.glob(f"{kind}/*/*.json") if path.is_file())
    return sorted(filter(NAME.fullmatch, (path.relative_to(home).as_posix() for path in paths)))


def put_back(home: Path, backup: Path, saved: Iterable[str], edited: Callable[[bytes], bytes]) -> Restored:
    """Never replaces a file. A folder with a version that differs is left whole, or its latest would be a stranger."""
    restored = Restored([], [])
    for folder, group in groupby(sorted(saved), lambda name: name.rpartition("/")[0]):
        files = {home / name: edited((backup / name).read_bytes()) for name in group}
        missing = [path for path in files if not path.exists()]
        versions = (path for path in files if path not in missing and path.stem.isdecimal())
        if any(path.read_bytes() != files[path] for path in versions):
            restored.clashing.append(folder)
        elif missing:
            (home / folder).mkdir(parents=True, exist_ok=True)
            # The latest goes first, so that a running agent never takes up an older one.
            for path in sorted(missing, key=lambda path: (len(path.name), path.name), reverse=True):
                _add(path, files[path])
            restored.added.append(folder)
    return restored


def _add(path: Path, data: bytes) -> None:
    with tempfile.NamedTemporaryFile(dir=path.parent, prefix=".saving-") as draft:
        draft.write(data)
        draft.flush()
        os.fsync(draft.fileno())
        with suppress(FileExistsError):
            os.link(draft.name, path)
