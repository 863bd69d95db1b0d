"""The canonical form of an event, version 1, and its hash. docs/reference/formats.md defines it for other languages."""

import json
from typing import Any

from aer.schemas.digests import sha256
from aer.schemas.events import Event
from aer.schemas.fields import without_nulls

_UNHASHED = ("hash", "backfill")
HOLDERS_OF_RAW_TEXT = ("tool_calls", "results", "spans")
RAW_TEXT = ("input", "output")
canonical_json = json.JSONEncoder(
    sort_keys=True, separators=(",", ":"), ensure_ascii=False, check_circular=False
).encode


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
