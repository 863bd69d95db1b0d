"""Loading a user's code from its name."""

import sys
from functools import reduce
from importlib import import_module, invalidate_caches
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, Literal


def resolve(name: str, folder: Path, place: Literal["first", "last", "briefly"]) -> Any:
    """What `module:attribute` or `module.attribute` names. Raises whatever importing the module raises.

    `place` is where `folder` stands on the import path: before the installed packages, after them, or after them
    for this import only, in a process whose path is the agent's own.
    """
    entry = str(folder.absolute())
    added = entry not in sys.path
    if added:
        sys.path.insert(0 if place == "first" else len(sys.path), entry)
    try:
        invalidate_caches()
        module, colon, attribute = name.rpartition(":")
        # resolve_name refuses a module such as my-agent, which a file may well be called.
        return reduce(getattr, attribute.split("."), import_module(module)) if colon else resolve_name(name)
    finally:
        if added and place == "briefly":
            sys.path.remove(entry)
