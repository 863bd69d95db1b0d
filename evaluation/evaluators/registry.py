"""Saved evaluators: HOME/evaluators/NAME/VERSION.json. A version is plain JSON, and is never changed."""

import json
import os
import re
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from importlib import import_module
from itertools import count
from pathlib import Path
from typing import Any, Literal, NamedTuple, get_args

from aer.evaluation.models.chat import Ask
from aer.evaluation.scoring import Attempt, Scorer
from aer.producers.private_files import make_folder
from aer.producers.sdk.recorder import recorder
from aer.schemas.errors import BadInput

FORMAT = 1
MAX_BYTES = 64 * 2**20
Kind = Literal["learned", "judge", "heuristic"]
_NAME = r"[A-Za-z0-9][A-Za-z0-9_.-]{0,99}"
_VERSION = r"[1-9][0-9]{0,8}"

_MODULES = {"heuristic": "heuristic", "judge": "judge.model", "learned": "learned.model"}


class Saved(NamedTuple):
    """`content` is what the kind's own `load` takes. `measured` is how it did on held-out pairs, if that is known."""

    name: str
    version: int
    kind: Kind
    content: dict[str, Any]
    saved_at: str
    measured: dict[str, Any]
    path: Path


@dataclass(frozen=True)
class Evaluator:
    """A saved evaluator, as a scorer."""

    name: str
    version: int
    kind: Kind
    scorer: Scorer

    def __call__(self, attempt: Attempt) -> Any:
        return self.scorer(attempt)


def checked_name(name: str) -> str:
    if not re.fullmatch(_NAME, name) or name.endswith(".json"):
        raise BadInput(
            f"{name!r:.120} cannot name an evaluator; use up to 100 letters, digits, '-', '_' and '.', beginning"
            " with a letter or a digit and not ending in .json"
        )
    if name == "correct":
        raise BadInput("an evaluator called correct would be taken for each run's outcome; choose another name")
    return name


def save(home: Path, name: str, kind: Kind, content: Mapping[str, Any], measured: Mapping[str, Any] = {}) -> int:
    """Gives the new version. Processes that save at the same time each get one of their own."""
    folder = home / "evaluators" / checked_name(name)
    make_folder(folder)
    about = {"kind": kind, "saved_at": datetime.now(UTC).isoformat(timespec="seconds"), "measured": dict(measured)}
    for version in count(max(_versions(folder), default=0) + 1):
        manifest = {"format": FORMAT, "name": name, "version": version, **about, "content": dict(content)}
        if len(data := json.dumps(manifest, allow_nan=False).encode()) > MAX_BYTES:
            raise BadInput(f"the evaluator {name} is over the limit of {MAX_BYTES // 2**20} MiB, and was not saved")
        with tempfile.NamedTemporaryFile(dir=folder, prefix=".saving-") as draft:
            draft.write(data)
            draft.flush()
            os.fsync(draft.fileno())
            try:
                os.link(draft.name, folder / f"{version}.json")  # unlike a rename, this never replaces a file
            except FileExistsError:
                continue
        break
    return version


def shelved(home: Path) -> list[Path]:
    """The file of every version, by name and then by number."""
    folders = sorted(folder for folder in (home / "evaluators").glob("*") if re.fullmatch(_NAME, folder.name))
    return [folder / f"{version}.json" for folder in folders for version in _versions(folder)]


def find(home: Path, reference: str | os.PathLike[str]) -> Saved:
    """NAME for its latest version, NAME@3, or the path of a version's file or of an evaluator's folder."""
    named = re.fullmatch(rf"({_NAME})(?:@([0-9]{{1,9}}))?", reference) if isinstance(reference, str) else None
    if named and not named[0].endswith(".json"):
        folder, wanted = home / "evaluators" / named[1], int(named[2]) if named[2] else None
    elif (folder := Path(reference)).is_dir():
        wanted = None
    else:
        return read(folder)
    if not (versions := _versions(folder)):
        names = ", ".join(dict.fromkeys(path.parent.name for path in shelved(home)))
        instead = f"choose from {names}" if names else "make one with `aer evaluator train`"
        raise BadInput(f"there is no evaluator called {folder.name!r} in {folder.parent}; {instead}")
    if wanted not in (None, *versions):
        raise BadInput(f"{folder.name} has no version {wanted}; its latest is {versions[-1]}")
    saved = read(folder / f"{wanted or versions[-1]}.json")
    # A file that was copied in under another name or number must not record its scores as the original's.
    return (
        saved._replace(name=folder.name, version=int(saved.path.stem))
        if folder.parent == home / "evaluators"
        else saved
    )


def read(path: Path) -> Saved:
    try:
        with path.open("rb") as source:
            manifest = json.loads(source.read(MAX_BYTES).decode("utf-8-sig"))
    except OSError as error:
        raise BadInput(f"{path} cannot be read: {error.strerror}; give NAME, NAME@VERSION or a saved file") from None
    except (ValueError, RecursionError) as error:
        raise damaged(path, f"it is not JSON ({error})") from None
    if not isinstance(manifest, dict) or not isinstance(manifest.get("format"), int):
        raise damaged(path, "it has no format")
    if manifest["format"] > FORMAT:
        raise BadInput(f"{path} has format {manifest['format']}, and this aer reads up to {FORMAT}; upgrade aer")
    fields = {"name": str, "version": int, "kind": str, "content": dict, "saved_at": str, "measured": dict}
    if wrong := [name for name, kind in fields.items() if not isinstance(manifest.get(name), kind)]:
        raise damaged(path, f"its {wrong[0]} is missing or wrong")
    marks = manifest["content"].get("trained_on", [])
    if not isinstance(marks, list) or not all(isinstance(mark, str) for mark in marks):
        raise damaged(path, "its trained_on is not a list of digests")
    if manifest["kind"] not in get_args(Kind):
        raise BadInput(f"{path} is of the kind {manifest['kind']!r:.40}, which this aer does not know; upgrade aer")
    return Saved(**{name: manifest[name] for name in fields}, path=path)


def damaged(path: Path, why: str) -> BadInput:
    return BadInput(f"{path} is not a usable evaluator: {why}. Copy it again, or use another version.")


def load_evaluator(
    reference: str | os.PathLike[str],
    *,
    home: str | os.PathLike[str] | None = None,
    ask: Ask | None = None,
    encoder: str | None = None,
) -> Evaluator:
    """The evaluator "NAME" at its latest version, "NAME@3", or the one at a path. Raises `BadInput`.

    `home` defaults to the one that the SDK records in. A judge asks its model through `ask`, if given. `encoder` says
    where a learned evaluator's encoder is, if it has moved.
    """
    saved = find(Path(home).expanduser() if home else _recording_home(), reference)
    module = import_module(f"aer.evaluation.evaluators.{_MODULES[saved.kind]}")
    extra: dict[str, dict[str, Any]] = {"judge": {"ask": ask}, "learned": {"encoder": encoder}, "heuristic": {}}
    try:
        scorer = module.load(saved.content, **extra[saved.kind])
    except BadInput:
        raise
    except (KeyError, TypeError, ValueError, OverflowError) as error:
        raise damaged(saved.path, f"its content is wrong ({type(error).__name__}: {error!s:.300})") from None
    return Evaluator(saved.name, saved.version, saved.kind, scorer)


def _recording_home() -> Path:
    recorder.ready()  # reads the settings, if nothing has yet
    return recorder.home or Path(os.environ.get("AER_HOME") or "~/.aer").expanduser()


def _versions(folder: Path) -> list[int]:
    return sorted(int(path.stem) for path in folder.glob("*.json") if re.fullmatch(_VERSION, path.stem))
