"""Times, numbers and identities as other tools write them."""

import hashlib
import json
import math
import re
from collections.abc import Callable, Mapping
from datetime import datetime
from typing import Any

from dateutil import parser

from aer.schemas.fields import to_micros

Warn = Callable[[str], None]

_LATEST = to_micros(datetime.fromisoformat("2149-01-01"))
_RANDOM_ID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}|(?=[a-z]*\d+[a-z]+\d)[a-z\d]{16}", re.IGNORECASE)
_AER_ID = re.compile(r"\d[0-9a-hjkmnp-tv-z]{19}|[0-9a-f]{24}")
_canonical = json.JSONEncoder(sort_keys=True, separators=(",", ":")).encode


def content_id(record: object) -> str:
    """An id from a record's content, whatever its file's name, encoding, spacing or order of keys."""
    return hashlib.sha256(_canonical(record).encode()).hexdigest()[:24]


def unique_id(value: object) -> str | None:
    """An id that holds a UUID or a long random token. One like "17" or "conv-1" may recur in another file."""
    if not isinstance(value, str) or len(value) > 200:
        return None
    return value if _RANDOM_ID.search(value) or _AER_ID.fullmatch(value) else None


def mapping(value: object) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def first(record: Mapping[str, Any], *names: str) -> Any:
    for name in names:
        if (value := record.get(name)) is not None and value != "":
            return value
    return None


def number(value: Any) -> float | None:
    try:
        result = float(value)
    except (TypeError, ValueError, OverflowError):
        return None
    return result if math.isfinite(result) else None


def whole(value: object) -> object:
    """A whole float as an int, since data frames write the id 7 as 7.0."""
    return int(value) if isinstance(value, float) and value.is_integer() else value


def seconds_as_ms(value: object, warn: Warn) -> float | None:
    seconds = number(value)
    if seconds is None and value is not None:
        warn(f"the duration {value!r:.60} is not a number of seconds, so it was left out")
    return None if seconds is None else seconds * 1_000


def instant(value: object, warn: Warn) -> int | None:
    """A date as text, or Unix time in seconds, milliseconds, microseconds or nanoseconds. No zone means UTC."""
    if value is None or value == "":
        return None
    try:
        micros = _micros(value)
    except (ValueError, ArithmeticError):
        micros = -1
    if 0 <= micros < _LATEST:
        return micros
    warn(f"the time {value!r:.60} is unclear or out of range, so it was left out; write it as 2025-01-31T09:30:00Z")
    return None


def _micros(value: object) -> int:
    if (count := number(value)) is not None and count >= 1e8:
        return round(count * next((scale for scale in (1e6, 1e3, 1) if count * scale < _LATEST), 1e-3))
    if not isinstance(value, str) or len(value) > 100:
        raise ValueError
    try:
        return to_micros(datetime.fromisoformat(value))
    except ValueError:
        pass
    # Two readings differ if the text leaves out part of the date, or if day and month could be swapped.
    year_first = bool(re.match(r"\s*\d{4}", value))
    one, other = (
        parser.parse(value, default=datetime.fromisoformat(default), dayfirst=day_first, tzinfos=_zone)
        for default, day_first in (("2000-01-01", False), ("2004-03-03", not year_first))
    )
    if one != other:
        raise ValueError
    return to_micros(one)


def _zone(name: str | None, offset: int | None) -> int:
    if name and offset is None:  # an abbreviation such as CST names several zones
        raise ValueError
    return offset or 0
