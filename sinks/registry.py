"""The registry of saved evaluators and policies: JSON files in the home, as KIND/NAME/VERSION.json.

A file appears whole or not at all, and a version's number is never given twice.
"""

import os
import re
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import Literal, NamedTuple, get_args

from aer.producers.private_files import make_folder, private
from aer.producers.sdk.recorder import recorder
from aer.schemas.errors import BadInput

Kind = Literal["evaluators", "policies"]
NAME = r"[A-Za-z0-9][A-Za-z0-9_.-]{0,99}"
FILE_NAME = re.compile(r"(evaluators|policies)/[A-Za-z0-9][A-Za-z0-9_.-]*/([0-9]+|definition)\.json")
_VERSION = r"[1-9][0-9]{0,8}"
_MAX_MIB = 64


@dataclass(frozen=True)
class Entry:
    """The versions that are saved under one name. Its folder need not exist yet."""

    folder: Path

    @property
    def name(self) -> str:
        return self.folder.name

    def versions(self) -> list[int]:
        return sorted(int(path.stem) for path in self.folder.glob("*.json") if re.fullmatch(_VERSION, path.stem))

    def path(self, version: int) -> Path:
        return self.folder / f"{version}.json"

    def add(self, version: int, data: bytes) -> bool:
        """Saves a version. Returns False if that number is taken, as by another process."""
        if len(data) > _MAX_MIB * 2**20:
            raise BadInput(f"{self.name} is over the limit of {_MAX_MIB} MiB, and was not saved")
        return _create(self.path(version), data)


class Restored(NamedTuple):
    """The entries that a restore added to and those that it left alone, as folders such as evaluators/tone."""

    added: list[str]
    clashing: list[str]


def default_home() -> Path:
    """The home that the SDK records in."""
    recorder.ready()  # reads the settings, if nothing has yet
    return recorder.home or Path(os.environ.get("AER_HOME") or "~/.aer").expanduser()


def check_name(kind: Kind, name: str) -> None:
    if not re.fullmatch(NAME, name):
        raise BadInput(
            f"{name!r:.120} cannot name {'a policy' if kind == 'policies' else 'an evaluator'}; use up to 100 letters,"
            " digits, '-', '_' and '.', beginning with a letter or a digit"
        )


def entry(home: Path, kind: Kind, name: str) -> Entry:
    check_name(kind, name)
    return Entry(home / kind / name)


def entries(home: Path, kind: Kind) -> list[Entry]:
    return [Entry(folder) for folder in sorted((home / kind).glob("*")) if re.fullmatch(NAME, folder.name)]


def read(path: Path) -> bytes:
    """A file's JSON, without the byte order mark that an editor may have added."""
    with path.open("rb") as file:
        data = file.read(_MAX_MIB * 2**20 + 1)
    if len(data) > _MAX_MIB * 2**20:
        raise BadInput(f"{path} is over the limit of {_MAX_MIB} MiB; restore or delete it")
    return data.removeprefix(b"\xef\xbb\xbf")


def overwrite(path: Path, data: bytes) -> None:
    """Writes a file in place of any that is there. Only erasure may do so to a version."""
    with _draft(path, data) as draft:
        draft.replace(path)


def file_names(home: Path) -> list[str]:
    """Every file of the registry, relative to the home."""
    paths = (path for kind in get_args(Kind) for path in home.glob(f"{kind}/*/*.json") if path.is_file())
    return sorted(filter(FILE_NAME.fullmatch, (path.relative_to(home).as_posix() for path in paths)))


def restore(home: Path, backup: Path, names: Iterable[str], edited: Callable[[bytes], bytes]) -> Restored:
    """Adds the files of a backup that the home lacks, each as `edited` gives it.

    An entry with a version that differs is left as it is, or its latest version would be of something else.
    """
    restored = Restored([], [])
    for folder, group in groupby(sorted(names), lambda name: name.rpartition("/")[0]):
        files = {home / name: edited((backup / name).read_bytes()) for name in group}
        missing = [path for path in files if not path.exists()]
        versions = (path for path in files if path not in missing and path.stem.isdecimal())
        if any(path.read_bytes() != files[path] for path in versions):
            restored.clashing.append(folder)
        elif missing:
            # The latest goes first, so that a running agent never takes up an older one.
            for path in sorted(missing, key=lambda path: (len(path.name), path.name), reverse=True):
                _create(path, files[path])
            restored.added.append(folder)
    return restored


def _create(path: Path, data: bytes) -> bool:
    with _draft(path, data) as draft, suppress(FileExistsError):
        os.link(draft, path)  # unlike a rename, this never replaces a file
        return True
    return False


@contextmanager
def _draft(path: Path, data: bytes) -> Iterator[Path]:
    """A private file beside `path`, which holds `data` on disk until the block ends."""
    make_folder(path.parent)
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".saving-") as folder:
        with open(draft := Path(folder, "draft"), "wb", opener=private) as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        yield draft
