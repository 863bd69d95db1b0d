"""The canonical form of an event, version 1, and its hash. docs/reference/formats.md defines it for other languages."""

import hashlib
import json
import re
from json.encoder import encode_basestring
from typing import Any

from aer.schemas.events import Event

_UNHASHED = ("hash", "backfill")
_OWN = ("event_id", "payload", "prev_hash", "seq", "time")  # what differs between a run's events
_GAP = re.compile(f',"(?:{"|".join(_OWN)})":null')  # in a text, these quotes would be escaped
_HOLDERS_OF_RAW_TEXT = ("tool_calls", "results", "spans")
_to_json = json.JSONEncoder(sort_keys=True, separators=(",", ":"), ensure_ascii=False, check_circular=False).encode


def sha256(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def event_hash(event: Event) -> str:
    """What `event.hash` must be if nothing has changed since it was recorded."""
    return datum_hash(event.model_dump())


def datum_hash(datum: dict[str, Any]) -> str:
    form = without_nulls(datum)
    for name in _UNHASHED:
        form.pop(name, None)
    return sha256(_to_json({**form, "payload": _payload_form(form["payload"])}))


class RunHasher:
    """`datum_hash` for the events of one run, with the fields that they repeat written only once."""

    def __init__(self, repeated: dict[str, Any]) -> None:
        form = {name: value for name, value in repeated.items() if name not in _UNHASHED}
        self._between = _GAP.split(_to_json(form | dict.fromkeys(_OWN)))

    def hash(self, event_id: str, payload: dict[str, Any], prev_hash: str | None, seq: int, time: int | None) -> str:
        """Neither `payload` nor the repeated fields may hold a null."""
        a, b, c, d, e, f = self._between
        link = "" if prev_hash is None else f',"prev_hash":"{prev_hash}"'
        when = "" if time is None else f',"time":{time}'
        name, body = encode_basestring(event_id), _to_json(_payload_form(payload))
        return sha256(f'{a},"event_id":{name}{b},"payload":{body}{c}{link}{d},"seq":{seq}{e}{when}{f}')


def _payload_form(payload: dict[str, Any]) -> dict[str, Any]:
    for holder in _HOLDERS_OF_RAW_TEXT:
        if calls := payload.get(holder):
            payload = {**payload, holder: [*map(_with_digests, calls)]}
    return payload


def _with_digests(call: dict[str, Any]) -> dict[str, Any]:
    """Raw tool text may expire. Hashing its digest instead leaves the chain valid when it does."""
    call = call.copy()
    if "input" in call:
        call["input_digest"] = sha256(call.pop("input"))
    if "output" in call:
        call["output_digest"] = sha256(call.pop("output"))
    return call


def without_nulls(value: Any) -> Any:
    """A copy of dumped records with their null fields left out."""
    if type(value) is dict:
        return {k: without_nulls(v) if type(v) in (dict, list) else v for k, v in value.items() if v is not None}
    if type(value) is list:
        return [without_nulls(item) for item in value]
    return value
