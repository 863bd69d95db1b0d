"""Redacts JSON where it stands, so that it stays valid and all but its secrets keep their bytes."""

import json
import re
from collections.abc import Callable
from functools import cache

from aer.producers.redaction.assignments import hides_in_pair
from aer.producers.redaction.fields import Field, Fields
from aer.producers.redaction.markers import FIELD
from aer.producers.redaction.names import Kind
from aer.producers.redaction.tables import find_in_rows
from aer.producers.values import clean

_read = json.JSONDecoder(parse_int=float, strict=False).raw_decode  # an int of 5,000 digits would raise
_MAX_KEPT_DEPTH = 4  # each level is read again, so with no limit the time would be quadratic
_OPENING = re.compile(r'\s*+(?=["\[{])')
_NEXT = re.compile(r'["\[{tf]|-?\d[\d.eE+-]*')  # what starts a value; t and f are for true and false
_STRING = r'"(?:[^"\\]|\\.)*+"'
_MEMBERS = rf"(?:{_STRING}\s*+:\s*+(?:{_STRING}|[\w.+-]++)\s*+,\s*+){{0,3}}?"
_COLON = re.compile(r"\s*+:\s*+")
# {"name": "DB_PASSWORD", "value": ...}, as Kubernetes, OTLP and HTTP archives have it, and the same in reverse.
_THEN_VALUE = re.compile(rf'\s*+,\s*+{_MEMBERS}"\w{{0,20}}[vV]alue"\s*+:\s*+')
_THEN_NAME = re.compile(rf'\s*+:\s*+{_STRING}\s*+,\s*+{_MEMBERS}"(?i:name|key)"\s*+:\s*+(?P<name>{_STRING})')
_THEN_ITEM = re.compile(rf"\s*+,\s*+(?={_STRING}\s*+[,\]])")
_KUBERNETES_SECRET = re.compile(r'"kind": ?"Secret"')
_PAIR_OPENS = re.compile(r"(?:\[|\]\s*+,)\s*+\[\s*+\Z")
_PAIR_CLOSES = re.compile(r"\s*+\]")


def is_json(text: str) -> bool:
    """Whether a text is a JSON object, array or string."""
    if not (opening := _OPENING.match(text)):
        return False
    try:
        return not text[_read(text, opening.end())[1] :].strip()
    except (ValueError, RecursionError):
        return False


def quoted(text: str) -> str:
    return clean(json.dumps(text, ensure_ascii=False))


def redact_json(text: str, fields: Fields, redact: Callable[[str], str]) -> str:
    """Redacts JSON text in place of its values.

    `redact` is given each key, string and number, decoded. A number that it changes becomes a string.
    """
    redact, named = cache(redact), cache(fields.named)
    is_manifest = fields.built_in and _KUBERNETES_SECRET.search(text)
    pieces, copied, at = [], 0, 0
    kept: list[int] = []  # the ends of the enclosing values that have a secret's name, and are no secret
    hidden = dict(find_in_rows(text, named))  # where each secret value ahead starts and ends
    while scalar := _NEXT.search(text, at):
        if (start := scalar.start()) in hidden:
            pieces += [text[copied:start], f'"{FIELD}"']
            copied = at = hidden.pop(start)
            continue
        if scalar[0] in "[{tf":
            at = scalar.end()
            continue
        value, at = _read(text, start) if scalar[0] == '"' else (scalar[0], scalar.end())
        if (redacted := redact(value)) != value:
            pieces += [text[copied:start], quoted(redacted)]
            copied = at
        later = _THEN_NAME.match(text, at) if value in ("value", "Value") else None
        field = named(_read(later["name"])[0] if later else value)
        if is_manifest and value in ("data", "stringData"):
            field = Field(value, Kind.OWN)
        if field and (link := _COLON.match(text, at) or _THEN_VALUE.match(text, at) or _THEN_ITEM.match(text, at)):
            kept = [outer for outer in kept if outer > at]
            if len(kept) >= _MAX_KEPT_DEPTH and not field.is_telling and text[link.end()] != '"':
                continue
            held, end = _read(text, link.end())
            if link.re is _THEN_ITEM:
                secret = hides_in_pair(field, held, surely=field.name[0] == "-" or _is_pair(text, start, end))
            else:
                secret = field.hides(held)
            if secret or (len(kept) >= _MAX_KEPT_DEPTH and isinstance(held, dict | list)):
                hidden[link.end()] = end
            elif isinstance(held, dict | list):
                kept.append(end)
    return "".join([*pieces, text[copied:]])


def _is_pair(text: str, start: int, end: int) -> bool:
    """Whether the two items from `start` to `end` are a whole list within a list, as a header and its value are."""
    return bool(_PAIR_OPENS.search(text, max(0, start - 80), start) and _PAIR_CLOSES.match(text, end))
