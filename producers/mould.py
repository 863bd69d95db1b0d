"""What a run's events have in common: checked once, and written once for the hash and once for the wire.

This spells out Event's own fields, sorted for the hash and in the schema's order for Avro. A test compares it with the
general writers, so a field that is added to Event must be added here.
"""

import hashlib
from dataclasses import dataclass
from typing import Any, get_args

from pydantic_core import to_json

from aer.schemas.avro_writer import long, size, string
from aer.schemas.events import Chained, Event
from aer.schemas.fields import YEAR_2149
from aer.schemas.payload_writer import UnknownField, write_payload
from aer.schemas.well_formed import Dumped, well_formed
from aer.schemas.wire import SINGLE_OBJECT, current_schema

_FOLLOWING = {model.model_fields["kind"].default for model in get_args(Chained)} - {"started"}
_NULL, _SOME = long(0), long(1)  # the branches of a field that may be null
_NO_CUTS, _HASH_VERSION = long(0), long(1)
_HASH_SIZE = long(64)


@dataclass(frozen=True)
class RunHeader:
    """What every event of a run repeats, so that each can be stored without the others."""

    investigation_id: str
    run_id: str
    agent: str
    agent_version: str | None = None
    model: str | None = None
    prompt_version: str | None = None
    run_started_at: int | None = None
    origin: str = "live"


_REQUIRED = {"investigation_id", "run_id", "agent", "origin"}
_KNOWN = {*RunHeader.__annotations__, "backfill"}  # an import's header adds that


class Mould:
    def __init__(self, header: RunHeader) -> None:
        self.header = header
        given = {name: value for name, value in vars(header).items() if value is not None}
        self._valid = _REQUIRED <= given.keys() <= _KNOWN and well_formed(Event, {**given, "event_id": "-"}) is not None
        if not self._valid:
            return
        self._json = (
            b'{%b,"cuts":[],"event_id":' % _members(given, "agent", "agent_version"),
            b',"hash_version":1,%b,"payload":' % _members(given, "investigation_id", "model", "origin"),
            _members(given, "prompt_version", "run_id", "run_started_at"),
        )
        began = _NULL if header.run_started_at is None else _SOME + long(header.run_started_at)
        backfill = bytes([given.get("backfill", False)])
        names = map(_optional, (header.agent, header.agent_version, header.model, header.prompt_version))
        self._avro = (
            SINGLE_OBJECT + current_schema(Event).fingerprint,
            _optional(header.investigation_id) + _optional(header.run_id) + _SOME,
            b"".join((began, *names, string(header.origin), backfill, _NO_CUTS, _HASH_VERSION)),
        )

    def cast(self, payload: Dumped, seq: int, time: int | None, prev_hash: str | None) -> tuple[str, bytes] | None:
        """The event's hash and its message. None if it may be invalid, or is unusual."""
        if not self._valid or payload["kind"] not in (_FOLLOWING if seq else ("started",)):
            return None
        if time is None:
            time_avro, time_json = _NULL, b""
        elif type(time) is int and 0 <= time < YEAR_2149:
            time_avro, time_json = _SOME + long(time), b',"time":%d' % time
        else:
            return None
        if prev_hash is None:
            link_avro, link_json = _NULL, b""
        else:
            link = prev_hash.encode()
            link_avro, link_json = _SOME + _HASH_SIZE + link, b',"prev_hash":"%b"' % link
        try:
            payload_avro, payload_json = write_payload(payload)
        except UnknownField:
            return None
        event_id = f"{self.header.run_id}:{seq}"

        a, b, c = self._json
        form = b'%b%b%b%b%b,%b,"seq":%d%b}' % (a, to_json(event_id), b, payload_json, link_json, c, seq, time_json)
        digest = hashlib.sha256(form).hexdigest()

        a, b, c = self._avro
        parts = (a, string(event_id), b, size(seq), time_avro, c, link_avro, _HASH_SIZE, digest.encode(), payload_avro)
        return digest, b"".join(parts)


def _members(given: dict[str, Any], *names: str) -> bytes:
    return to_json({name: given[name] for name in names if name in given})[1:-1]


def _optional(text: str | None) -> bytes:
    return _NULL if text is None else _SOME + string(text)
