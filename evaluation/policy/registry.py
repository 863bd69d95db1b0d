"""A policy's files: HOME/policies/NAME/definition.json, and N.json for each version, which is never changed."""

import os
import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import TypeVar

from pydantic import ValidationError

from aer.evaluation.policy.versions import NAME, Definition, Version
from aer.producers.private_files import make_folder, private
from aer.schemas.errors import BadInput

MAX_BYTES = 64 * 2**20
_Stored = TypeVar("_Stored", Definition, Version)


@dataclass(frozen=True)
class Shelf:
    home: Path
    name: str

    @property
    def folder(self) -> Path:
        if not re.fullmatch(NAME, self.name):
            raise BadInput(f"{self.name!r:.120} cannot name a policy; use up to 100 letters, digits, '-', '_' or '.'")
        return self.home / "policies" / self.name

    def definition(self) -> Definition:
        if not (path := self.folder / "definition.json").exists():
            others = ", ".join(shelf.name for shelf in shelves(self.home))
            advice = f"there are {others}" if others else "one is saved there when an agent first chooses with it"
            raise BadInput(f"there is no policy called {self.name!r} in {self.folder.parent}; {advice}")
        if (definition := _read(path, Definition)).name != self.name:  # or it would learn from the other's log
            raise BadInput(f"{path} is of the policy {definition.name}; keep it in a folder of that name")
        return definition

    def define(self, definition: Definition) -> None:
        """Leaves the code's definition where a command can find it."""
        path, text = self.folder / "definition.json", definition.model_dump_json(indent=2).encode()
        with suppress(FileNotFoundError):
            if path.read_bytes() == text:
                return
        with self._draft(text) as draft:
            draft.replace(path)

    def numbers(self) -> list[int]:
        found = (re.fullmatch(r"([1-9][0-9]{0,8})\.json", path.name) for path in self.folder.glob("*.json"))
        return sorted(int(match[1]) for match in found if match)

    def version(self, number: int) -> Version:
        if not (path := self.folder / f"{number}.json").exists():
            raise BadInput(f"the policy {self.name} has no version {number}; `aer policy ls {self.name}` lists them")
        return _read(path, Version).model_copy(update={"number": number})

    def latest(self, definition: Definition) -> Version:
        numbers = self.numbers()
        return self.version(numbers[-1]) if numbers else Version(definition=definition)

    def add(self, version: Version, after: Version) -> Version:
        """Refuses if `after` is no longer the latest, so that slow learning cannot undo a freeze."""
        now = datetime.now(UTC).isoformat(timespec="seconds")
        version = version.model_copy(update={"number": after.number + 1, "saved_at": now})
        with self._draft(version.model_dump_json().encode()) as draft:
            try:
                os.link(draft, self.folder / f"{version.number}.json")  # unlike a rename, this never replaces a file
            except FileExistsError:
                raise BadInput(f"another process changed the policy {self.name} meanwhile; try again") from None
        return version

    @contextmanager
    def _draft(self, text: bytes) -> Iterator[Path]:
        make_folder(self.folder)
        with tempfile.TemporaryDirectory(dir=self.folder, prefix=".saving-") as folder:
            with open(draft := Path(folder, "draft"), "wb", opener=private) as file:
                file.write(text)
                file.flush()
                os.fsync(file.fileno())
            yield draft


def shelves(home: Path) -> list[Shelf]:
    names = sorted(path.parent.name for path in (home / "policies").glob("*/definition.json"))
    return [Shelf(home, name) for name in names if re.fullmatch(NAME, name)]


def first_fault(error: ValidationError) -> str:
    fault = error.errors()[0]
    if fault["loc"][-1:] == ("format",):
        return "it is in a format that this release of aer does not know"
    place = ".".join(map(str, fault["loc"]))
    return f"{place:.120}{': ' * bool(place)}{fault['msg'].removeprefix('Value error, ')}"


def _read(path: Path, kind: type[_Stored]) -> _Stored:
    if not path.is_file() or path.stat().st_size > MAX_BYTES:
        raise BadInput(f"{path} is not a file of at most {MAX_BYTES // 2**20} MiB; restore or delete it")
    try:
        return kind.model_validate_json(path.read_bytes().removeprefix(b"\xef\xbb\xbf"))
    except ValidationError as error:
        raise BadInput(f"{path} cannot be used ({first_fault(error)}); restore or delete it") from None
