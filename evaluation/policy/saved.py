"""A policy in the registry: its numbered versions, and beside them the code's definition, in definition.json."""

from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import TypeVar

from pydantic import ValidationError

from aer.evaluation.policy.versions import Definition, Version
from aer.schemas.errors import BadInput
from aer.sinks import registry

_DEFINITION = "definition.json"
_Stored = TypeVar("_Stored", Definition, Version)


class SavedPolicy:
    """Reads and adds to the files of one policy."""

    def __init__(self, home: Path, name: str) -> None:
        self.name = name
        self._home = home
        self._entry = registry.entry(home, "policies", name)

    def definition(self) -> Definition:
        if not (path := self._entry.folder / _DEFINITION).exists():
            others = ", ".join(each.name for each in saved_policies(self._home))
            advice = f"there are {others}" if others else "one is saved there when an agent first chooses with it"
            raise BadInput(f"there is no policy called {self.name!r} in {self._entry.folder.parent}; {advice}")
        if (definition := _read(path, Definition)).name != self.name:  # or it would learn from the other's log
            raise BadInput(f"{path} is of the policy {definition.name}; keep it in a folder of that name")
        return definition

    def define(self, definition: Definition) -> None:
        """Leaves the code's definition where a command can find it."""
        path, text = self._entry.folder / _DEFINITION, definition.model_dump_json(indent=2).encode()
        with suppress(FileNotFoundError):
            if path.read_bytes() == text:
                return
        registry.overwrite(path, text)

    def numbers(self) -> list[int]:
        return self._entry.versions()

    def version(self, number: int) -> Version:
        if not (path := self._entry.path(number)).exists():
            raise BadInput(f"the policy {self.name} has no version {number}; `aer policy ls {self.name}` lists them")
        return _read(path, Version).model_copy(update={"number": number})

    def latest(self, definition: Definition) -> Version:
        numbers = self.numbers()
        return self.version(numbers[-1]) if numbers else Version(definition=definition)

    def add(self, version: Version, after: Version) -> Version:
        """Saves the next version. Refuses if `after` is not the latest, so that slow learning cannot undo a freeze."""
        now = datetime.now(UTC).isoformat(timespec="seconds")
        version = version.model_copy(update={"number": after.number + 1, "saved_at": now})
        if not self._entry.add(version.number, version.model_dump_json().encode()):
            raise BadInput(f"another process changed the policy {self.name} meanwhile; try again")
        return version


def saved_policies(home: Path) -> list[SavedPolicy]:
    entries = registry.entries(home, "policies")
    return [SavedPolicy(home, entry.name) for entry in entries if any(entry.folder.glob(_DEFINITION))]


def first_fault(error: ValidationError) -> str:
    fault = error.errors()[0]
    if fault["loc"][-1:] == ("format",):
        return "it is in a format that this release of aer does not know"
    place = ".".join(map(str, fault["loc"]))
    return f"{place:.120}{': ' * bool(place)}{fault['msg'].removeprefix('Value error, ')}"


def _read(path: Path, kind: type[_Stored]) -> _Stored:
    if not path.is_file():
        raise BadInput(f"{path} is not a file; restore or delete it")
    try:
        return kind.model_validate_json(registry.read(path))
    except ValidationError as error:
        raise BadInput(f"{path} cannot be used ({first_fault(error)}); restore or delete it") from None
