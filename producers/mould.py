"""What a run's events have in common: checked once, and written once for the hash and once for the wire.

This spells out Event's own fields, sorted for the hash and in the schema's order for Avro. A test compares it with the
general writers, so a field that is added to Event must be added here.
"""

import hashlib
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple, get_args

from pydantic_core import to_json

from aer.producers.values import without_none
from aer.schemas.codec import Dumped, current_schema, well_formed
from aer.schemas.codec.avro_writer import long, size, string
from aer.schemas.codec.payload_writer import UnknownField, write_payload
from aer.schemas.codec.wire import SINGLE_OBJECT
from aer.schemas.events import Chained, Event
from aer.schemas.fields import YEAR_2149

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


_REQUIRED = {"agent", "origin"}
_KNOWN = {*RunHeader.__annotations__, "backfill"}  # an import's header adds that


class _Agent(NamedTuple):
    """The parts of a header that run after run repeats."""

    agent_json: bytes
    model_json: bytes
    prompt_json: bytes
    avro: bytes


@lru_cache(maxsize=256, typed=True)
def _agent(**fields: Any) -> _Agent | None:
    """None if they may be invalid."""
    given = without_none(**fields)
    if not _REQUIRED <= given.keys() <= _KNOWN or well_formed(Event, {**given, "event_id": "-"}) is None:
        return None
    names = (_optional(given.get(name)) for name in ("agent", "agent_version", "model", "prompt_version"))
    return _Agent(
        _members(given, "agent", "agent_version"),
        _members(given, "model", "origin"),
        _members(given, "prompt_version"),
        b"".join((*names, string(given["origin"]), bytes([given.get("backfill", False)]), _NO_CUTS, _HASH_VERSION)),
    )


class Mould:
    def __init__(self, header: RunHeader) -> None:
        self.header = header
        shared = vars(header).copy()
        case, run_id, began = shared.pop("investigation_id"), shared.pop("run_id"), shared.pop("run_started_at")
        own = without_none(event_id="-", investigation_id=case, run_id=run_id, run_started_at=began)
        agent = _agent(**shared) if case and run_id and well_formed(Event, own) else None
        self._valid = agent is not None
        if agent is None:
            return
        run_json, began_json = to_json(run_id), b"" if began is None else b',"run_started_at":%d' % began
        self._json = (
            b'{%b"cuts":[],"event_id":%b:' % (agent.agent_json, run_json[:-1]),
            b'","hash_version":1,"investigation_id":%b,%b"payload":' % (to_json(case), agent.model_json),
            b',%b"run_id":%b%b,"seq":' % (agent.prompt_json, run_json, began_json),
        )
        self._avro = (
            SINGLE_OBJECT + current_schema(Event).fingerprint,
            run_id.encode() + b":",
            _optional(case) + _optional(run_id) + _SOME,
            (_NULL if began is None else _SOME + long(began)) + agent.avro,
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
        number = b"%d" % seq

        a, b, c = self._json
        form = b"".join((a, number, b, payload_json, link_json, c, number, time_json, b"}"))
        digest = hashlib.sha256(form).hexdigest()

        a, run, b, c = self._avro
        place = (size(len(run) + len(number)), run, number, b, size(seq), time_avro)
        return digest, b"".join((a, *place, c, link_avro, _HASH_SIZE, digest.encode(), payload_avro))


def _members(given: dict[str, Any], *names: str) -> bytes:
    """Each with its comma."""
    return b"".join(b'"%b":%b,' % (name.encode(), to_json(given[name])) for name in names if name in given)


def _optional(text: str | None) -> bytes:
    return _NULL if text is None else _SOME + string(text)
