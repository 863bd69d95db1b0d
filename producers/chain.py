"""Turns payloads into finished events: numbered, redacted, cut to size, signed, hashed and encoded."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

from aer.producers.capture import cut
from aer.producers.mould import Mould
from aer.producers.mould import RunHeader as RunHeader
from aer.producers.privacy import UNCHANGED, Privacy
from aer.producers.values import as_text
from aer.schemas.codec import Dumped
from aer.schemas.codec.hashing import datum_hash
from aer.schemas.codec.wire import encode_datum
from aer.schemas.digests import sha256
from aer.schemas.events import Chained, Event, Standalone
from aer.schemas.signing import signature

MAX_EVENT_BYTES = 8 * 2**20
_SHORTEST_CUT = 2_000  # longer than any id or name, which must never be cut
_CUT_NOTE_BYTES = 400


class EventTooLarge(ValueError):
    """The event is over the limit, and has nothing left to cut."""


class Sealed:
    """A finished event with its Kafka key and its bytes. It unpacks as (event, message).

    Recording needs only the bytes, so with `key` it may be given a function that makes the event on first use.
    """

    __slots__ = ("_event", "key", "message")

    def __init__(self, event: Event | Callable[[], Event], message: bytes, key: str | None = None) -> None:
        self._event = event
        self.key: str = key or self.event.key
        self.message = message

    @property
    def event(self) -> Event:
        if callable(self._event):
            self._event = self._event()
        return self._event

    def __iter__(self) -> Iterator[Any]:
        return iter((self.event, self.message))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sealed) and self.message == other.message


class Chain:
    """One run's events in order. Not thread-safe: a run has one writer."""

    def __init__(self, header: RunHeader, privacy: Privacy = UNCHANGED) -> None:
        self.header = header
        self.privacy = privacy
        self.next_seq = 0
        self._last_hash: str | None = None
        self._mould = Mould(header)

    def append(self, payload: Chained | Dumped, time: int | None) -> Sealed:
        """Gives what `seal` would. A dumped payload must have been checked, and is the chain's to change."""
        datum = payload if isinstance(payload, dict) else payload.model_dump(exclude_none=True)
        header, seq, previous, privacy = self.header, self.next_seq, self._last_hash, self.privacy
        if privacy.redactor is not None:
            privacy.redactor.payload(datum)
        if self._mould.header is not header:
            self._mould = Mould(header)
        ordinary = privacy.capture == "full" and not (privacy.signing_key and datum["kind"] == "closed")
        if ordinary and (cast := self._mould.cast(datum, seq, time, previous)) and len(cast[1]) <= MAX_EVENT_BYTES:
            self._last_hash, message = cast
            event = partial(_event, header, datum, seq, time, previous, self._last_hash)
            sealed = Sealed(event, message, header.investigation_id)
        else:
            sealed = seal(_event(header, datum, seq, time, previous, ""), replace(privacy, redactor=None))
            self._last_hash = sealed.event.hash
        self.next_seq = seq + 1
        return sealed


def _event(header: RunHeader, payload: Dumped, seq: int, time: int | None, previous: str | None, hash: str) -> Event:
    place = {"event_id": f"{header.run_id}:{seq}", "seq": seq, "time": time, "prev_hash": previous}
    return Event.model_validate({**vars(header), **place, "hash": hash, "payload": payload})


def standalone(
    payload: Standalone, *, run_id: str, time: int | None, origin: str = "live", privacy: Privacy = UNCHANGED
) -> Sealed:
    """An event about a run, outside its chain. The id comes from the content, so sending it twice stores it once."""
    datum = {"payload": payload.model_dump(), "cuts": []}
    if privacy.apply(datum):  # first, or the id would be a digest of the secret
        payload = payload.model_validate(datum["payload"])
    return seal(standalone_event(payload, run_id=run_id, time=time, origin=origin))


def standalone_event(payload: Standalone, *, run_id: str, time: int | None, origin: str) -> Event:
    identity = sha256(f"{run_id}\n{time}\n{payload.model_dump_json(exclude_none=True)}")[:32]
    return Event(event_id=f"{payload.kind}:{identity}", run_id=run_id, time=time, origin=origin, payload=payload)


def seal(event: Event, privacy: Privacy = UNCHANGED) -> Sealed:
    """Redacts, applies the capture mode, cuts to size, signs and hashes, in that order."""
    datum = event.model_dump()
    changed = privacy.apply(datum)
    message = _finish(datum, privacy)
    if len(message) <= MAX_EVENT_BYTES:
        if changed or "signature" in datum["payload"]:
            return Sealed(Event.model_validate(datum), message)
        return Sealed(event.model_copy(update={"hash": datum["hash"]}), message)
    while not _cut_longest_texts(datum, excess=len(message) - MAX_EVENT_BYTES):
        _halve_largest_collection(datum)
        if len(message := _finish(datum, privacy)) <= MAX_EVENT_BYTES:
            break
    return Sealed(message=_finish(datum, privacy), event=Event.model_validate(datum))


def _finish(datum: dict[str, Any], privacy: Privacy) -> bytes:
    if privacy.signing_key and datum["payload"]["kind"] == "closed":
        datum["payload"]["signature"] = signature(datum, privacy.signing_key)
    datum["hash"] = datum_hash(datum)
    return encode_datum(Event, datum)


def _cut_longest_texts(datum: dict[str, Any], excess: int) -> bool:
    """Cuts every text above one length, the greatest that fits, so short texts stay whole. False if none fits."""
    places = _walk(datum["payload"], "")
    texts = [(holder, key, path, holder[key].encode()) for holder, key, path in places if isinstance(holder[key], str)]
    texts.sort(key=lambda text: len(text[3]), reverse=True)
    sizes = [len(text[3]) for text in texts] + [0]
    total = 0
    for count in range(1, len(texts) + 1):
        total += sizes[count - 1]
        keep = (total - excess) // count - _CUT_NOTE_BYTES
        if keep >= max(sizes[count], _SHORTEST_CUT):
            for holder, key, path, _ in texts[:count]:
                holder[key] = cut(datum, path, holder[key], keep)
            return True
    return False


def _halve_largest_collection(datum: dict[str, Any]) -> None:
    """For an event of very many short parts. The cut's path names the first item left out."""
    found = [(holder, key, path) for holder, key, path in _walk(datum["payload"], "") if _is_collection(holder, key)]
    if not found:
        raise EventTooLarge(f"the {datum['payload']['kind']} does not fit in {MAX_EVENT_BYTES // 2**20} MiB")
    holder, key, path = max(found, key=lambda place: len(as_text(place[0][place[1]])))
    whole = holder[key]
    items = list(whole.items() if isinstance(whole, dict) else whole)
    half = len(items) // 2
    dropped = as_text(items[half:])
    datum["cuts"].append({"path": f"{path[-90:]}.{half}-", "size": len(dropped.encode()), "sha256": sha256(dropped)})
    holder[key] = type(whole)(items[:half])


def _is_collection(holder: Any, key: Any) -> bool:
    return (isinstance(holder[key], list) or key == "labels") and not isinstance(holder[key], str) and bool(holder[key])


def _walk(holder: Any, path: str) -> Iterator[tuple[Any, Any, str]]:
    for key, value in holder.items() if isinstance(holder, dict) else enumerate(holder):
        yield holder, key, f"{path}{key}"
        if isinstance(value, dict | list):
            yield from _walk(value, f"{path}{key}.")
