"""A recorded result as the value or exception that the tool gave."""

import builtins
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from pydantic import TypeAdapter

from aer.schemas.parts import ToolCall

_DESCRIBED = re.compile(r"([A-Za-z_]\w*)(?:: (.*))?", re.DOTALL)


class RecordedError(Exception):
    """A tool failed in the record, which does not name an exception that this process has."""


def value_of(call: ToolCall, annotation: Any = Any) -> Any:
    """A call's output, as the tool's return type if it fits. Text that is not JSON, as when cut, stays text."""
    if call.output is None:
        return None
    if call.output_type != "json" and annotation in (Any, str):
        return call.output
    value: Any = call.output
    if call.output_type == "json":
        with suppress(ValueError, RecursionError):
            value = json.loads(call.output)
    if annotation is not Any:
        with suppress(Exception):  # the user's own validators run here
            return TypeAdapter(annotation).validate_python(value)
        with suppress(Exception):  # an imported run does not say which outputs were structured
            return TypeAdapter(annotation).validate_json(call.output)
    return value


def raised(error: str) -> Exception | None:
    """Makes an exception that `except` takes for the class that the text names. It has only the message."""
    described = _DESCRIBED.fullmatch(error)
    if described is None or described[1] == "Error":  # "Error: ..." is how tools word a result
        return None
    name, message = described[1], described[2] or ""
    named = [
        kind for kind in dict.fromkeys(_descendants(Exception)) if kind.__name__ == name and kind.__module__ != __name__
    ]
    named.sort(key=lambda kind: kind is getattr(builtins, name, None))
    leaves = tuple(kind for kind in named if not any(other is not kind and issubclass(other, kind) for other in named))
    # The record does not say which module's class it was, so it is all of them if Python allows.
    for bases in (leaves, *((kind,) for kind in reversed(named))) if named else ():
        with suppress(Exception):
            kind: Any = type(name, bases, {"__str__": lambda _: message, "__module__": __name__})
            made: Exception = kind.__new__(kind, message)
            with suppress(Exception):
                kind.__init__(made, message)
            return made
    return None


def failure_of(call: ToolCall) -> Exception | None:
    """The exception that a plain function raised, if any. With an output beside its error, it may have returned."""
    if call.error is None:
        return None
    return raised(call.error) or (RecordedError(call.error) if call.output is None else None)


def _descendants(kind: type[Exception]) -> Iterator[type[Exception]]:
    yield kind
    for subclass in type.__subclasses__(kind):
        yield from _descendants(subclass)
