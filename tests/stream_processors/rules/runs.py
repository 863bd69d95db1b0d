"""Builds the events of one run, and reads them as a host does."""

import json
from collections.abc import Iterable, Sequence
from typing import Any

from pydantic import TypeAdapter

from aer.schemas.events import Event
from aer.schemas.monitoring import Alert
from aer.schemas.received import Received
from aer.stream_processors.rules import Rules, RuleSettings, Watch

Fields = dict[str, Any]
ARRIVED_AT = 1_700_000_000_000_000
CLOSED: Fields = {"kind": "closed", "status": "completed"}
HEADER = {"investigation_id": "INC-7", "run_id": "run-1", "agent": "rca", "model": "m1"}


def call(tool: str, arguments: object = None, **more: Any) -> Fields:
    return {"tool": tool, "input": arguments if isinstance(arguments, str) else json.dumps(arguments or {}), **more}


def step(*calls: str | Fields, **more: Any) -> Fields:
    return {"kind": "step", "tool_calls": [call(one) if isinstance(one, str) else one for one in calls], **more}


def plan(*intended: str, **more: Any) -> Fields:
    return {"kind": "plan", "plan_version": 1, "steps_intended": list(intended), **more}


def verdict(**fields: Any) -> Fields:
    return {"kind": "verdict", **fields}


def events(*payloads: Fields, started: Fields | None = None, **header: Any) -> list[Received[Event]]:
    """A payload's `at` is its event's time, in seconds."""
    made, steps = [], 0
    for seq, given in enumerate([{"kind": "started", **(started or {})}, *payloads]):
        payload = dict(given)
        if payload["kind"] == "step":
            steps += 1
            payload = {"step_id": f"step_{steps:03d}", "sequence": steps, **payload}
        elif payload["kind"] == "closed":
            payload["last_seq"] = seq
        time = payload.pop("at") * 1_000_000 if "at" in payload else None
        fields = {**HEADER, **header, "event_id": f"run-1:{seq}", "seq": seq, "time": time, "payload": payload}
        made.append(Received(Event.model_validate(fields), ARRIVED_AT + seq))
    return made


def rules(*custom: Any, **settings: Any) -> Rules:
    return Rules(RuleSettings.model_validate(settings), custom)


_WATCH = TypeAdapter(Watch)


def saved(watch: Watch) -> str:
    return _WATCH.dump_json(watch, exclude_defaults=True).decode()


def read(using: Rules, batches: Iterable[Sequence[Received[Event]]]) -> tuple[Watch, list[Alert]]:
    """Saves and parses the state around each batch, and checks that the state passed in is left as it was."""
    watch, alerts = Watch(), []
    for batch in batches:
        before = saved(watch)
        after, raised = using.read(watch, batch)
        assert saved(watch) == before
        watch, alerts = _WATCH.validate_json(saved(after)), alerts + raised
    return watch, alerts


def alerts_of(run: Sequence[Received[Event]], *custom: Any, **settings: Any) -> list[Alert]:
    return read(rules(*custom, **settings), ([event] for event in run))[1]


def fired(run: Sequence[Received[Event]], *custom: Any, **settings: Any) -> list[str]:
    return [alert.rule for alert in alerts_of(run, *custom, **settings)]
