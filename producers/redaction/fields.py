"""The fields that may hold a secret, built in or the user's own, and which of their values are secret."""

import re
import string
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from aer.producers.redaction.markers import MARKER
from aer.producers.redaction.names import STEM, STEM_BEGINNINGS, Kind, is_about, kind_of
from aer.producers.redaction.prefilter import suspect_stretches
from aer.producers.redaction.values import is_hex, is_mixed, is_ordinary, is_random, is_word

_SEPARATORS = " _.-"
_WITHOUT_SEPARATORS = str.maketrans("", "", _SEPARATORS)
_LONGEST_NAME = 80
_NAME_CHARACTERS = f"{string.ascii_letters}{string.digits}_.-"
_REST_OF_NAME = re.compile(r"(?:[.-]?[A-Za-z0-9_]){0,40}")
_SPACED = re.compile(r"(?:secret )?(?:api|secret|access|private|signing|encryption|account|master|auth|refresh) \Z")
_COUNT = re.compile(r"\d[\d,]{0,10}(?: [a-z ]{1,40})?")
_COUNTED = re.compile(r"(?i:(?<!s)s\Z|(?:\A|[ _.-])(?:failed|num|max|min|total|count)[ _.-])|\A(?:num|max|min)[A-Z]")
_SCHEME = re.compile(r"(?i:bearer|basic|digest|token|bot|negotiate|ntlm|api-?key|key|oauth|ssws|aws\S*) \S")
_UNBROKEN = re.compile(r"[\w.~+/=:|-]{12}", re.ASCII)
_LONG_RUN = re.compile(r"[A-Za-z0-9]{12,}")
_SECRET_WORD = re.compile("secret|token|pass|key", re.IGNORECASE)
_SCHEMA_SIGNS = {"type", "$ref", "anyOf", "oneOf", "allOf", "description"}
_SCHEMA_WORDS = _SCHEMA_SIGNS | {
    *("title", "format", "pattern", "minLength", "maxLength", "minimum", "maximum", "nullable", "writeOnly"),
    *("items", "enum", "properties", "required", "additionalProperties", "default"),
}


def normal(name: str) -> str:
    return name.lower().translate(_WITHOUT_SEPARATORS)


class Field(NamedTuple):
    """A name as it is written, and how far it alone shows that its value is secret."""

    name: str
    kind: Kind

    @property
    def is_telling(self) -> bool:
        return self.kind not in (Kind.TOKEN, Kind.KEY, Kind.HINT)

    def hides(self, value: Any) -> bool:
        """Whether this field's value is a secret. `value` is text or parsed JSON, with its numbers as floats."""
        if value in (None, "", [], {}) or _is_schema(value) or (isinstance(value, str) and MARKER.fullmatch(value)):
            return False
        if self.kind is Kind.OWN or isinstance(value, bool):
            return self.kind is Kind.OWN
        if isinstance(value, list):
            return any(map(self.hides, value))
        if isinstance(value, dict):
            return any(self._hides_member(name, member) for name, member in value.items())
        return self._hides_text(value if isinstance(value, str) else f"{value:.0f}")

    def _hides_member(self, name: str, value: Any) -> bool:
        """Whether a member of this field's object is a secret.

        A password policy is an object under a secret's name, and so is a reference to a secret.
        """
        if name.lower().endswith("value"):
            return self.hides(value)
        return self.is_telling and not (isinstance(value, float) or is_about(name)) and self.hides(value)

    def _hides_text(self, value: str) -> bool:
        if is_ordinary(value) or (value.startswith("/") and self.name.lower() in ("pwd", "oldpwd")):
            return False
        if _COUNT.fullmatch(value) and _COUNTED.search(self.name):
            return False
        if value.isdigit() and len(value) < 12:
            long_enough = len(value) >= 4 or "pass" in self.name.lower()
            return self.kind in (Kind.PASSWORD, Kind.SECRET) and long_enough
        if not value.isalnum() and len(value) > 6 and normal(self.name).endswith(normal(value[:200]) or value):
            return False  # as in API_KEY_HEADER = "api-key"
        match self.kind:
            case Kind.HEADER:
                return bool(_SCHEME.match(value)) or "=" in value or ":" in value or _is_token(value)
            case Kind.TOKEN:
                return _is_token(value) and not value.startswith("0x")
            case Kind.KEY:
                run = _LONG_RUN.search(value[:200])
                return " " not in value and (is_random(value) or (run is not None and is_mixed(run[0])))
            case Kind.HINT:  # ids and digests are far more common here than keys, and are in one case
                plain = value.isascii() and not any(sign in value for sign in " .:") and len(value) >= 16
                return plain and is_random(value) and not (is_hex(value) or value.islower() or value.isupper())
        return True


def _is_token(value: str) -> bool:
    word = value.partition(" ")[0]
    plain = all(map(is_word, re.split("[_-]", word, maxsplit=1))) and not _SECRET_WORD.search(word)
    return is_mixed(word) or (_UNBROKEN.match(word) is not None and not plain)


def _is_schema(value: Any) -> bool:
    """Whether a value is a JSON schema. A tool's definition describes its password argument, and holds no password."""
    if not isinstance(value, dict):
        return False
    return value.keys() <= _SCHEMA_WORDS and not _SCHEMA_SIGNS.isdisjoint(value) and not value.get("default")


class Mention(NamedTuple):
    """Where a field's name stands in a text."""

    start: int
    end: int
    field: Field


class Fields:
    def __init__(self, own: Iterable[str], *, built_in: bool) -> None:
        self.own = frozenset(map(normal, own))
        self.built_in = built_in
        self._spellings = {
            name: re.compile(f"[{_SEPARATORS}]{{0,2}}".join(map(re.escape, name)), re.IGNORECASE)
            for name in sorted(self.own)
        }

    def may_have_own(self, text: str) -> bool:
        return bool(self._likely_own(text))

    def named(self, key: str) -> Field | None:
        key = key[-2 * _LONGEST_NAME :].rstrip(_SEPARATORS)
        if any(found.end == len(key) for found in self.own_in(key)):
            return Field(key, Kind.OWN)
        if self.built_in and key.count(" ") < 4 and STEM.search(key) and (kind := kind_of(key)):
            return Field(key, kind)
        return None

    def own_in(self, text: str) -> Iterator[Mention]:
        for spelling in self._likely_own(text):
            for match in spelling.finditer(text):
                if _starts_a_word(text, match.start()):
                    yield Mention(*match.span(), Field(match[0], Kind.OWN))

    def _likely_own(self, text: str) -> list[re.Pattern[str]]:
        if not self.own:
            return []
        squeezed = text.encode(errors="replace").lower().translate(None, b" _.-").decode("latin-1")
        return [spelling for name, spelling in self._spellings.items() if name in squeezed or not name.isascii()]


def built_in_names(text: str) -> Iterator[Mention]:
    at = 0
    for place in _places_of_stems(text):
        if place < at or not (stem := STEM.match(text, place)):
            continue
        rest = _REST_OF_NAME.match(text, stem.end())
        at = rest.end() if rest else stem.end()
        before = text[max(0, stem.start() - _LONGEST_NAME) : stem.start()]
        earlier = before.rstrip(_NAME_CHARACTERS)
        start = stem.start() - len(before) + len(earlier)
        if earlier.endswith("\\") and start < stem.start():  # the n of an escaped line break
            start += 1
        elif spaced := _SPACED.search(earlier[-20:].lower()):
            start -= len(spaced[0])
        if kind := kind_of(name := text[start:at]):
            yield Mention(start, at, Field(name, kind))


def _places_of_stems(text: str) -> list[int]:
    """Where the stems of secrets' names begin in a text.

    Looking for each by itself is several times faster than one expression for them all.
    """
    places = []
    for start, end in suspect_stretches(text):
        lower = text[start : end + 8].encode("ascii", "replace").lower()
        for beginning in filter(lower.__contains__, STEM_BEGINNINGS):
            at = -1
            while (at := lower.find(beginning, at + 1)) >= 0:
                places.append(start + at)
    return sorted(places)


def _starts_a_word(text: str, at: int) -> bool:
    """Whether a word starts at this place. A user's `pin` ends `cardPin`, and not `spin`."""
    before = text[max(0, at - 2) : at]
    if not before[-1:].isalpha() or before[-2:-1] == "\\":
        return True
    return text[at].isupper() and (before[-1].islower() or text[at + 1 : at + 2].islower())
