"""Signatures on closing events. docs/reference/verify.md says what they prove."""

import hmac
from collections.abc import Iterable
from typing import Any, Literal

from aer.schemas.codec import event_hash
from aer.schemas.events import Event

_SCHEME = "hmac-sha256"

Finding = Literal["valid", "invalid", "absent", "other key"]


def signature(datum: dict[str, Any], key: str) -> str:
    """Signs a closing event's hash as it would be unsigned, and through prev_hash the whole chain."""
    unsigned = event_hash({**datum, "payload": {**datum["payload"], "signature": None}})
    return f"{_prefix(key)}{_mac(key, unsigned)}"


def check_signature(closing: Event, keys: Iterable[str]) -> Finding:
    datum = closing.model_dump()
    if (given := datum["payload"].get("signature")) is None:
        return "absent"
    for key in keys:
        if given.startswith(_prefix(key)):
            return "valid" if hmac.compare_digest(given.encode(), signature(datum, key).encode()) else "invalid"
    return "other key"


def _prefix(key: str) -> str:
    return f"{_SCHEME}:{_mac(key, 'key id')[:8]}:"


def _mac(key: str, text: str) -> str:
    return hmac.digest(key.encode(errors="surrogateescape"), text.encode(), "sha256").hex()
