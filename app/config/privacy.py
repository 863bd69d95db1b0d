"""Reads the values of the redaction settings."""

import re
from collections.abc import Callable, Iterator, Mapping
from difflib import get_close_matches
from pathlib import Path

from aer.producers.redaction.fields import normal
from aer.producers.redaction.markers import KIND
from aer.producers.user_code import resolve

PRIVACY_SETTINGS = ("redact_secrets", "redact_fields", "redact_patterns", "redact_callback", "capture", "capture_limit")


def is_about_privacy(name: str) -> bool:
    """Whether a name is that of a privacy setting, or may be a misspelling of one."""
    name = name.lower()
    similar = get_close_matches(name, PRIVACY_SETTINGS, cutoff=0.75)
    return bool(similar) or any(word in name for word in ("redact", "capture", "privacy"))


def misplaced(table: object, path: str = "") -> Iterator[str]:
    """Finds privacy settings that are inside a table.

    In TOML, a setting added at the end of the file belongs to the last table, where nothing would read it.
    """
    if isinstance(table, list):
        for item in table:
            yield from misplaced(item, path)
    elif isinstance(table, dict):
        for name, value in table.items():
            if path and name in PRIVACY_SETTINGS and not isinstance(value, dict):
                yield path + name
            yield from misplaced(value, f"{path}{name}.")


def checked_fields(names: tuple[str, ...]) -> tuple[str, ...]:
    if not all(0 < len(normal(name)) <= 100 for name in names):
        raise ValueError("a field's name is 1 to 100 characters, not counting separators")
    return names


def compiled_patterns(given: object) -> tuple[tuple[str, re.Pattern[str]], ...]:
    """Compiles redaction patterns from a list, a table by kind, or text with one expression a line."""
    if isinstance(given, str):
        given = [line for line in given.splitlines() if line]
    if isinstance(given, Mapping):
        pairs = list(given.items())
    elif isinstance(given, list | tuple | set | frozenset):
        pairs = [("pattern", pattern) for pattern in given]
    else:
        pairs = [] if given is None else [("pattern", given)]
    return tuple(_compiled(number, *pair) for number, pair in enumerate(pairs, 1))


def _compiled(number: int, kind: object, pattern: object) -> tuple[str, re.Pattern[str]]:
    """Compiles one pattern. Errors give its number, since the pattern may be the secret itself."""
    if not isinstance(kind, str) or not re.fullmatch(KIND, kind):
        raise ValueError(f"the name of pattern {number} must be 1 to 40 letters, digits, - or _")
    if isinstance(pattern, re.Pattern) and isinstance(pattern.pattern, str):
        return kind, pattern
    if not isinstance(pattern, str) or not pattern:
        raise ValueError(f"pattern {number} must be a regular expression, as text")
    if "\b" in pattern:
        raise ValueError(f"pattern {number} holds a backspace; to mean \\b, write it in '...' in TOML, or r'...'")
    try:
        return kind, re.compile(pattern)
    except (re.error, OverflowError, RecursionError) as error:
        raise ValueError(f"pattern {number} is not a regular expression: {error}") from None


def checked_callback(given: object) -> object:
    if given is None or callable(given) or (isinstance(given, str) and re.fullmatch(r"[\w.]+:\w+", given)):
        return given
    raise ValueError('expected a function, or its name as "module:function"')


def load_callback(name: str, folder: Path) -> Callable[[str], object]:
    """Imports the redaction callback from the installed packages, or else from `folder`.

    Raises whatever importing the module raises.
    """
    found: Callable[[str], object] = resolve(name, folder, "briefly")
    if not callable(found):
        raise TypeError(f"{name.partition(':')[2]} is not a function")
    return found
