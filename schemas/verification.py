"""Checks a run's events against their hashes, their chain and their signature."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from aer.schemas.codec import event_hash
from aer.schemas.events import Closed, Event
from aer.schemas.signing import check_signature

Kind = Literal["changed", "missing", "reordered", "bad signature", "unsigned", "wrong row", "unreadable"]


class Fault(NamedTuple):
    fault: Kind
    event_id: str | None
    seq: int | None
    detail: str


class Unreadable(NamedTuple):
    """Stands in the place of an event that is no longer a valid one."""

    event_id: str | None
    seq: int | None
    reason: str


class Keys(NamedTuple):
    known: Sequence[str] = ()
    allow_unsigned: bool = False


class Checked(NamedTuple):
    """The result of verifying one run. `where` is the folder, for a run that was read from one."""

    run_id: str | None
    events: int
    closed: bool
    signed: bool
    fault: Fault | None
    where: str | None = None


def check_run(run_id: str | None, events: Sequence[Event | Unreadable], keys: Keys) -> Checked:
    """Names the first fault: along the chain, then in its signature, then among the events outside it."""
    chain = sorted((event for event in events if event.seq is not None), key=lambda event: event.seq or 0)
    last = chain[-1] if chain else None
    closing = last if isinstance(last, Event) and isinstance(last.payload, Closed) else None
    faults = [
        _first_in_chain(run_id, chain),
        _in_signature(closing, keys) if closing else None,
        *(_in_itself(event) for event in events if event.seq is None),
    ]
    fault = next(filter(None, faults), None)
    signed = closing is not None and check_signature(closing, keys.known) == "valid"
    return Checked(run_id, len(events), closing is not None, signed and fault is None, fault)


def _first_in_chain(run_id: str | None, chain: Sequence[Event | Unreadable]) -> Fault | None:
    followers = {event.prev_hash: event for event in chain if isinstance(event, Event)}
    previous: Event | None = None
    for seq, event in enumerate(chain):
        due = followers.get(previous.hash if previous else None)
        if due is not None and due is not event and due.seq != seq and _is_moved(due, seq):
            return Fault("reordered", f"{run_id}:{seq}", seq, f"it was recorded at seq {seq}, and is now at {due.seq}")
        if (event.seq or 0) > seq:
            return Fault("missing", f"{run_id}:{seq}", seq, f"the next event that is there has seq {event.seq}")
        if (event.seq or 0) < seq:
            return Fault("changed", event.event_id, event.seq, "two events have this seq")
        if (fault := _in_itself(event)) or not isinstance(event, Event):
            return fault
        if event.prev_hash != (previous.hash if previous else None):
            blamed = previous or event
            detail = f"seq {seq} does not follow from it, so one of the two was rewritten along with its hash"
            return Fault("changed", blamed.event_id, blamed.seq, detail)
        if previous and (isinstance(previous.payload, Closed) or event.writer != previous.writer):
            return Fault("changed", event.event_id, seq, "it comes after the run closed, or from another writer")
        if isinstance(event.payload, Closed) and event.payload.last_seq != seq:
            return Fault("changed", event.event_id, seq, f"it says that the run ended at seq {event.payload.last_seq}")
        previous = event
    return None


def _is_moved(event: Event, seq: int) -> bool:
    """Whether the event would match its hash at `seq`."""
    places = ({"seq": seq}, {"seq": seq, "event_id": f"{event.run_id}:{seq}"})
    return any(event_hash(event.model_copy(update=place)) == event.hash for place in places)


def _in_itself(event: Event | Unreadable) -> Fault | None:
    if isinstance(event, Unreadable):
        return Fault("changed", event.event_id, event.seq, event.reason)
    if event.hash_version != 1:
        detail = f"it has hash version {event.hash_version}, so it was changed, or recorded by a newer aer"
        return Fault("changed", event.event_id, event.seq, detail)
    if event_hash(event) != event.hash:
        return Fault("changed", event.event_id, event.seq, f"the {event.payload.kind} does not match its hash")
    return None


def _in_signature(closing: Event, keys: Keys) -> Fault | None:
    finding = check_signature(closing, keys.known) if keys.known else "valid"
    if finding == "valid" or (finding == "absent" and keys.allow_unsigned):
        return None
    details = {
        "absent": "it was recorded without a key, or its signature was removed; --allow-unsigned passes such runs",
        "invalid": "the chain was rewritten by someone without the key",
        "other key": "it is signed with a key that is neither AER_SIGNING_KEY nor in AER_OLD_SIGNING_KEYS",
    }
    return Fault(
        "unsigned" if finding == "absent" else "bad signature", closing.event_id, closing.seq, details[finding]
    )
