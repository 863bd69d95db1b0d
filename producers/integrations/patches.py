"""Wrapping a framework's functions where it has no hook for the whole process, in a way that can be undone."""

from collections.abc import Callable
from functools import wraps
from typing import Any

from aer.producers.sdk.mistakes import mistakes

Function = Callable[..., Any]


class Patches:
    def __init__(self) -> None:
        self._made: list[tuple[object, str, Function, Function]] = []

    def wrap(self, owner: object, name: str, wrapper: Callable[[Function], Function], needed_for: str) -> None:
        """Wraps `owner.name` once. The wrapper must do nothing after `undo`, which cannot always take it off."""
        if any(made[:2] == (owner, name) for made in self._made):
            return
        if (original := getattr(owner, name, None)) is None:
            place = getattr(owner, "__name__", owner)
            mistakes.report(f"this version of {place} has no {name}, so {needed_for} will not be recorded")
            return
        wrapped = wraps(original)(wrapper(original))
        setattr(owner, name, wrapped)
        self._made.append((owner, name, original, wrapped))

    def undo(self) -> None:
        """Takes the wrappers off, except one that another library has since wrapped in its turn."""
        for made in list(self._made):
            owner, name, original, wrapped = made
            if getattr(owner, name) is wrapped:
                setattr(owner, name, original)
                self._made.remove(made)
