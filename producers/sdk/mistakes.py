"""The one guard that keeps the SDK from raising into the agent."""

import inspect
import logging
from collections.abc import Callable
from functools import wraps
from typing import Any, ParamSpec, TypeVar, cast

from aer.producers.values import describe

log = logging.getLogger("aer")

P = ParamSpec("P")
T = TypeVar("T")
_MAX_DISTINCT_WARNINGS = 200


class RecordingError(Exception):
    """Something could not be recorded as given. Raised only in strict mode; otherwise it is a logged warning."""


class Mistakes:
    """Counts mistakes, and warns of each kind the 1st, 10th, 100th... time, so a hot loop cannot flood the log."""

    def __init__(self) -> None:
        self.strict = False
        self.lost = 0  # since the last flush
        self._counts: dict[str, int] = {}

    def lose(self, message: str, cause: BaseException | None = None) -> None:
        """Reports a mistake that cost a whole event, so that the next flush says so."""
        self.lost += 1
        self.report(message, cause)

    def report(self, message: str, cause: BaseException | None = None) -> None:
        if self.strict:
            raise RecordingError(message) from cause
        kind = message if message in self._counts or len(self._counts) < _MAX_DISTINCT_WARNINGS else "others"
        count = self._counts[kind] = self._counts.get(kind, 0) + 1
        if str(count).rstrip("0") == "1":
            log.warning("aer: %s%s", message, f" ({count} times so far)" if count > 1 else "")


mistakes = Mistakes()


def never_raises(fallback: Any) -> Callable[[Callable[P, T]], Callable[P, T]]:
    """Reports what the function raises and returns `fallback`. A misspelt argument costs only that argument."""

    def decorate(function: Callable[P, T]) -> Callable[P, T]:
        parameters = inspect.signature(function).parameters
        known = frozenset(parameters)
        takes_any = any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values())

        @wraps(function)
        def guarded(*args: P.args, **kwargs: P.kwargs) -> T:
            try:
                if not known.issuperset(kwargs) and not takes_any:
                    _move_unknown_to_attributes(function.__name__, known, kwargs)
                return function(*args, **kwargs)
            except RecordingError:
                raise
            except Exception as error:
                mistakes.lose(f"{function.__name__.lstrip('_')}() recorded nothing: {describe(error)}", error)
                return cast(T, fallback() if callable(fallback) else fallback)

        return guarded

    return decorate


def _move_unknown_to_attributes(function: str, known: frozenset[str], kwargs: dict[str, Any]) -> None:
    unknown = {name: kwargs.pop(name) for name in list(kwargs) if name not in known}
    kept = "attributes" in known
    mistakes.report(f"{function}() has no argument {', '.join(unknown)}{'; it is in attributes' if kept else ''}")
    if kept:
        kwargs["attributes"] = {**(kwargs.get("attributes") or {}), **unknown}
