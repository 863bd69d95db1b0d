"""Evaluators in the registry: what a version's file holds, and finding and loading one by name."""

import json
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import count
from pathlib import Path
from typing import Any, Literal, NamedTuple, get_args

from aer.evaluation.evaluators import heuristic
from aer.evaluation.evaluators.judge import model as judge
from aer.evaluation.models.chat import Ask
from aer.evaluation.scoring import Attempt, Scorer
from aer.schemas.errors import BadInput
from aer.sinks import registry

FORMAT = 1
Kind = Literal["learned", "judge", "heuristic"]


class Saved(NamedTuple):
    """One version. `content` is what its kind's `load` takes, and `measured` how it did on held-out pairs."""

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


def check_name(name: str) -> None:
    """Refuses a name that an evaluator cannot be saved under, or that would be misread."""
    registry.check_name("evaluators", name)
    if name.endswith(".json"):
        raise BadInput(f"{name!r:.120} cannot name an evaluator, since it would be taken for a file; leave off .json")
    if name == "correct":
        raise BadInput("an evaluator called correct would be taken for each run's outcome; choose another name")


def save(home: Path, name: str, kind: Kind, content: Mapping[str, Any], measured: Mapping[str, Any] = {}) -> int:
    """Saves a new version, and gives its number. Processes that save at the same time each get one of their own."""
    check_name(name)
    into = registry.entry(home, "evaluators", name)
    about = {"kind": kind, "saved_at": datetime.now(UTC).isoformat(timespec="seconds"), "measured": dict(measured)}
    for version in count(max(into.versions(), default=0) + 1):
        manifest = {"format": FORMAT, "name": name, "version": version, **about, "content": dict(content)}
        if into.add(version, json.dumps(manifest, allow_nan=False).encode()):
            break
    return version


def paths(home: Path) -> list[Path]:
    """The file of every version, by name and then by number."""
    return [each.path(version) for each in registry.entries(home, "evaluators") for version in each.versions()]


def find(home: Path, reference: str | os.PathLike[str]) -> Saved:
    """Reads NAME at its latest version, NAME@3, or the path of a version's file or of an evaluator's folder."""
    named = re.fullmatch(rf"({registry.NAME})(?:@([0-9]{{1,9}}))?", reference) if isinstance(reference, str) else None
    if named and not named[0].endswith(".json"):
        found, wanted = registry.entry(home, "evaluators", named[1]), int(named[2]) if named[2] else None
    elif Path(reference).is_dir():
        found, wanted = registry.Entry(Path(reference)), None
    else:
        return read(Path(reference))
    if not (versions := found.versions()):
        names = ", ".join(dict.fromkeys(path.parent.name for path in paths(home)))
        instead = f"choose from {names}" if names else "make one with `aer evaluator train`"
        raise BadInput(f"there is no evaluator called {found.name!r} in {found.folder.parent}; {instead}")
    if wanted not in (None, *versions):
        raise BadInput(f"{found.name} has no version {wanted}; its latest is {versions[-1]}")
    saved = read(found.path(version := wanted or versions[-1]))
    # A file that was copied in under another name or number must not record its scores as the original's.
    return saved._replace(name=found.name, version=version) if found.folder.parent == home / "evaluators" else saved


def read(path: Path) -> Saved:
    try:
        manifest = json.loads(registry.read(path).decode())
    except OSError as error:
        raise BadInput(f"{path} cannot be read: {error.strerror}; give NAME, NAME@VERSION or a saved file") from None
    except BadInput:
        raise
    except (ValueError, RecursionError) as error:
        raise _damaged(path, f"it is not JSON ({error})") from None
    if not isinstance(manifest, dict) or not isinstance(manifest.get("format"), int):
        raise _damaged(path, "it has no format")
    if manifest["format"] > FORMAT:
        raise BadInput(f"{path} has format {manifest['format']}, and this aer reads up to {FORMAT}; upgrade aer")
    fields = {"name": str, "version": int, "kind": str, "content": dict, "saved_at": str, "measured": dict}
    if wrong := [name for name, kind in fields.items() if not isinstance(manifest.get(name), kind)]:
        raise _damaged(path, f"its {wrong[0]} is missing or wrong")
    marks = manifest["content"].get("trained_on", [])
    if not isinstance(marks, list) or not all(isinstance(mark, str) for mark in marks):
        raise _damaged(path, "its trained_on is not a list of digests")
    if manifest["kind"] not in get_args(Kind):
        raise BadInput(f"{path} is of the kind {manifest['kind']!r:.40}, which this aer does not know; upgrade aer")
    return Saved(**{name: manifest[name] for name in fields}, path=path)


def _damaged(path: Path, why: str) -> BadInput:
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
    saved = find(Path(home).expanduser() if home else registry.default_home(), reference)
    try:
        scorer = _scorer(saved, ask, encoder)
    except BadInput:
        raise
    except (KeyError, TypeError, ValueError, OverflowError) as error:
        raise _damaged(saved.path, f"its content is wrong ({type(error).__name__}: {error!s:.300})") from None
    return Evaluator(saved.name, saved.version, saved.kind, scorer)


def _scorer(saved: Saved, ask: Ask | None, encoder: str | None) -> Scorer:
    if saved.kind == "heuristic":
        return heuristic.load(saved.content)
    if saved.kind == "judge":
        return judge.load(saved.content, ask)
    from aer.evaluation.evaluators.learned import model as learned  # which needs NumPy

    return learned.load(saved.content, encoder)
