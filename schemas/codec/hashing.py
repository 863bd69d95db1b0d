"""The canonical form of an event, version 1, and its hash. docs/reference/formats.md defines it for other languages."""

import hashlib
import json
from typing import Any

from aer.schemas.events import Event

_UNHASHED = ("hash", "backfill")
HOLDERS_OF_RAW_TEXT = ("tool_calls", "results", "spans")
RAW_TEXT = ("input", "output")
canonical_json = json.JSONEncoder(
    sort_keys=True, separators=(",", ":"), ensure_ascii=False, check_circular=False
).encode


def sha256(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def derived_id(*parts: object) -> str:
    """The same for the same parts, so that work which is done again repeats its ids."""
    return sha256(json.dumps(parts))[:32]


def event_hash(event: Event) -> str:
    """What `event.hash` must be if nothing has changed since it was recorded."""
    return datum_hash(event.model_dump())


def datum_hash(datum: dict[str, Any]) -> str:
    form = without_nulls(datum)
    for name in _UNHASHED:
        form.pop(name, None)
    return sha256(canonical_json({**form, "payload": _payload_form(form["payload"])}))


def _payload_form(payload: dict[str, Any]) -> dict[str, Any]:
    for holder in HOLDERS_OF_RAW_TEXT:
        if calls := payload.get(holder):
            payload = {**payload, holder: [*map(_with_digests, calls)]}
    return payload


def _with_digests(call: dict[str, Any]) -> dict[str, Any]:
    """Raw tool text may expire. Hashing its digest instead leaves the chain valid when it does."""
    call = call.copy()
    for name in RAW_TEXT:
        if name in call:
            call[f"{name}_digest"] = sha256(call.pop(name))
    return call


def without_nulls(value: Any) -> Any:
    """A copy of dumped records with their null fields left out."""
    if type(value) is dict:
        return {k: without_nulls(v) if type(v) in (dict, list) else v for k, v in value.items() if v is not None}
    if type(value) is list:
        return [without_nulls(item) for item in value]
    return value
