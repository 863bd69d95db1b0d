"""The names of fields that hold secrets, and which of their values are secret."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

from aer.producers.redaction.markers import MARKER
from aer.producers.redaction.shapes import is_placeholder

OTHER_CASES = {"i": "\u0130\u0131", "k": "\u212a", "s": "\u017f"}  # which IGNORECASE takes for these letters
_SEPARATORS = " _.-"
_WITHOUT_SEPARATORS = str.maketrans("", "", _SEPARATORS)
_TOKEN_LIKE = re.compile(r"[\w.~+/=:|-]{12}|(?=[a-z_-]{0,10}\d)(?=\d{0,10}[a-z_-])[\w-]{6}", re.IGNORECASE | re.ASCII)
_CURSOR = re.compile(r"(?:page|next|pagination|continuation|sync|idempotency|[be]os|pad)[ _.-]?\Z", re.IGNORECASE)
_SCHEMA_SIGNS = {"type", "$ref", "anyOf", "oneOf", "allOf", "description"}
_SCHEMA_WORDS = _SCHEMA_SIGNS | {
    *("title", "format", "pattern", "minLength", "maxLength", "minimum", "maximum", "nullable", "writeOnly"),
    *("items", "enum", "properties", "required", "additionalProperties", "default"),
}


def normal(name: str) -> str:
    return name.lower().translate(_WITHOUT_SEPARATORS)


@dataclass(frozen=True)
class Field:
    """`certainty` says how far the name alone shows that its value is secret.

    own: the user named it. sure: nearly always. word: it is common in prose too. token: often no secret at all.
    """

    name: str
    certainty: Literal["own", "sure", "word", "token"]

    @cached_property
    def spelling(self) -> str:
        """An expression for the name with any separators. Built-in names match in the plural too."""
        return f"[{_SEPARATORS}]{{0,2}}".join(map(re.escape, self.name)) + ("s?" if self.has_plural else "")

    @property
    def has_plural(self) -> bool:
        return self.certainty not in ("own", "token")

    @cached_property
    def _ending(self) -> re.Pattern[str]:
        return re.compile(rf"{self.spelling}[{_SEPARATORS}]{{0,2}}\Z", re.IGNORECASE)

    def ends(self, key: str) -> bool:
        match = self._ending.search(key, max(0, len(key) - 3 * len(self.name) - 3))
        return match is not None and self.starts_at(key, match.start())

    def starts_at(self, text: str, at: int) -> bool:
        """PGPASSWORD is a password, but a user's `pin` is not the end of `spin`."""
        before = text[max(0, at - 14) : at]
        if self.certainty == "token":
            return not _CURSOR.search(before)
        if self.certainty != "own" or not before[-1:].isalpha() or before[-2:-1] == "\\":
            return True
        return text[at].isupper() and (before[-1].islower() or text[at + 1 : at + 2].islower())

    def hides(self, value: Any) -> bool:
        """`value` is parsed JSON, with its numbers as floats."""
        if value in (None, "", [], {}) or _is_schema(value) or (isinstance(value, str) and MARKER.fullmatch(value)):
            return False
        if self.certainty == "own":
            return True
        if not isinstance(value, str):
            return self.certainty != "token" and not isinstance(value, bool)
        if self.name == "pwd" and value.startswith("/"):  # the shell's working folder
            return False
        return not is_placeholder(value) and (self.certainty != "token" or _TOKEN_LIKE.match(value) is not None)


def _is_schema(value: Any) -> bool:
    """A tool's definition describes its password argument, and holds no password."""
    if not isinstance(value, dict):
        return False
    return value.keys() <= _SCHEMA_WORDS and not _SCHEMA_SIGNS.isdisjoint(value) and not value.get("default")


def _fields(certainty: Literal["sure", "word", "token"], names: str) -> list[Field]:
    return [Field(name, certainty) for name in names.split()]


# By the text to look for first, since one search can then rule out several names.
_BY_SIGN = {
    "pass": _fields("sure", "password passwd passphrase dbpass userpass adminpass smtppass"),
    "pwd": _fields("sure", "pwd"),
    "key": _fields("sure", "apikey secretkey accesskey privatekey signingkey encryptionkey accountkey masterkey"),
    "token": [
        *_fields("sure", "accesstoken refreshtoken authtoken apitoken sessiontoken"),
        *_fields("token", "token"),
    ],
    "secret": [*_fields("word", "secret"), *_fields("sure", "secretstring secretkeybase")],
    "authorization": _fields("word", "authorization"),
    "cookie": _fields("word", "cookie"),
    "credential": _fields("word", "credential"),
}
BUILT_IN = [field for group in _BY_SIGN.values() for field in group]
_LOWER = bytes(range(256)).lower()


def squeeze(text: str) -> str:
    """`normal` for a whole text, right only for ASCII and many times faster."""
    return text.encode(errors="replace").translate(_LOWER, b" _.-").decode("latin-1")


class Fields:
    def __init__(self, own: Iterable[str], *, built_in: bool) -> None:
        self.own = frozenset(map(normal, own))
        groups = [(name if name.isascii() else "", [Field(name, "own")]) for name in sorted(self.own)]
        self._groups = [*groups, *(_BY_SIGN.items() if built_in else ())]

    def likely(self, squeezed: str) -> list[Field]:
        found = []
        for sign, group in self._groups:
            if sign in squeezed:
                found += [field for field in group if not sign or field.name in squeezed]
        return found

    def may_have_own(self, text: str) -> bool:
        return bool(self.own) and any(field.certainty == "own" for field in self.likely(squeeze(text)))

    def hide(self, key: str, value: Any) -> bool:
        return any(field.hides(value) for field in self.named(key))

    def named(self, key: str) -> list[Field]:
        return [field for field in self.likely(squeeze(key)) if field.ends(key)]
