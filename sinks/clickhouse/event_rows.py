"""An event as a row of aer_store.events, and back again without loss."""

import json
from collections.abc import Iterator, Sequence
from itertools import groupby
from operator import attrgetter, itemgetter
from typing import Any

from pydantic_core import to_json

from aer.schemas.events import Event, Step
from aer.schemas.fields import without_nulls
from aer.schemas.parts import ToolCall
from aer.sinks.clickhouse.results import Reader, in_chunks

_RUNS_A_QUERY = 200
_TIMES = ("time", "run_started_at")
_ENVELOPE = (
    *("event_id", "investigation_id", "agent", "agent_version", "model", "prompt_version"),
    *("origin", "backfill", "hash_version", "prev_hash", "hash"),
)
_STEP = (
    *("step_id", "sequence", "plan_version", "intent", "observation", "inference", "reasoning_source"),
    *("user_message", "agent_message", "error"),
)
_AMOUNTS = ("cost", "duration_ms")
_CALL = ("position", "tool", "input", "output", "error", "duration_ms")
_CALLS_OF = {"step": "tool_calls", "progress": "tool_calls", "amended": "results"}
_CALL_COLUMNS = tuple(f"call_{name}" for name in _CALL[1:])
_CALL_REST = tuple(name for name in ToolCall.model_fields if name not in _CALL)
_STEP_REST = tuple(
    n for n in Step.model_fields if n not in (*_STEP, *_AMOUNTS, "kind", "tool_calls", "tokens", "spans")
)
_of_step, _of_call, _extra = attrgetter(*_STEP, *_AMOUNTS), attrgetter(*_CALL[1:]), attrgetter("__pydantic_extra__")
_BLANK: dict[str, Any] = {
    **dict.fromkeys((*_ENVELOPE, *_TIMES, *_STEP, *_AMOUNTS, "tokens_input", "tokens_output")),
    **{f"call_{name}": [] for name in _CALL},  # shared, and never changed
    "said_intent": False,
    "spans": "",
    "body": "{}",
    "envelope": "",
}

# Floats are read as text, because JSON would make 0 of -0.0 and so change the hash.
_SELECT = f"""
SELECT
    kind, run_id, seq, {", ".join(_ENVELOPE + _STEP)}, said_intent, tokens_input, tokens_output, spans, body, envelope,
    expired_output, revision, toUnixTimestamp64Micro(toDateTime64(ingested_at, 6)) AS stored_at,
    {", ".join(f"toUnixTimestamp64Micro(e.{name}) AS {name}" for name in _TIMES)},
    {", ".join(f"toString(e.{name}) AS {name}" for name in _AMOUNTS)},
    {", ".join(f"call_{name}" for name in _CALL[:-1])},
    arrayMap(ms -> toString(ms), e.call_duration_ms) AS call_duration_ms
FROM aer_store.current_events AS e
WHERE run_id IN {{run_ids:Array(String)}}
ORDER BY run_id, seq < 0, seq, e.time NULLS FIRST, event_id
"""


def event_row(event: Event) -> dict[str, Any]:
    payload, kind = event.payload, event.payload.kind
    row = _BLANK | vars(event)
    del row["payload"], row["cuts"]
    row["kind"], row["run_id"], row["seq"] = kind, event.run_id or "", -1 if event.seq is None else event.seq
    if event.cuts or event.__pydantic_extra__:
        rest = event.model_dump(exclude_none=True, exclude={"payload", "run_id", "seq", *_ENVELOPE, *_TIMES})
        if not event.cuts:
            del rest["cuts"]
        row["envelope"] = _json(rest) if rest else ""
    if not (type(payload) is Step and _put_plain_step(row, payload)):
        body = payload.model_dump(exclude_none=True)
        del body["kind"]
        if kind in _CALLS_OF:
            _put_step(row, body)
        else:
            row["body"] = _json(body)
    if row["intent"] is not None and row["intent"] == row["agent_message"]:
        row["said_intent"], row["agent_message"] = True, None
    return row


def _put_step(row: dict[str, Any], step: dict[str, Any]) -> None:
    """Moves what has a column out of a dumped step, progress or amendment. The rest is its body."""
    row |= {name: step.pop(name, None) for name in _STEP + _AMOUNTS}
    tokens = step.get("tokens", {})
    row |= {"tokens_input": tokens.pop("input", None), "tokens_output": tokens.pop("output", None)}
    calls = step.get(_CALLS_OF[row["kind"]], [])
    row |= {f"call_{name}": [call.pop(name, None) for call in calls] for name in _CALL}
    if row["kind"] != "amended":
        row["call_position"] = [step.get("position", 1) + offset for offset in range(len(calls))]
    for name in ("tokens", "tool_calls", "results"):  # what is left of them may be nothing
        if name in step and not any(step[name]):
            del step[name]
    spans = step.pop("spans", None)
    row["spans"], row["body"] = _json(spans) if spans else "", _json(step)


def _put_plain_step(row: dict[str, Any], step: Step) -> bool:
    """What `_put_step` does, without a dump. Declines a step that has a newer producer's fields."""
    calls, tokens, fields = step.tool_calls, step.tokens, vars(step)
    if step.__pydantic_extra__ or (tokens and tokens.__pydantic_extra__):
        return False
    body = {}
    if calls:
        if any(map(_extra, calls)):
            return False
        row["call_position"] = list(range(1, len(calls) + 1))
        row.update(zip(_CALL_COLUMNS, map(list, zip(*map(_of_call, calls), strict=True)), strict=True))
        rests = [{name: value for name in _CALL_REST if (value := vars(call)[name]) is not None} for call in calls]
        if any(rests):
            body["tool_calls"] = rests
    row.update(zip(_STEP + _AMOUNTS, _of_step(step), strict=True))
    if tokens:
        row["tokens_input"], row["tokens_output"] = tokens.input, tokens.output
    if step.spans:
        row["spans"] = _json([span.model_dump(exclude_none=True) for span in step.spans])
    for name in _STEP_REST:
        if fields[name] is not None:
            body[name] = fields[name]
    if body:
        row["body"] = _json(body)
    return True


def stored_rows(store: Reader, run_ids: Sequence[str]) -> Iterator[tuple[str, list[dict[str, Any]]]]:
    """Each run that has events: its chain in order, then the events outside it, oldest first."""
    for first in range(0, len(run_ids), _RUNS_A_QUERY):
        for chunk in in_chunks(run_ids[first : first + _RUNS_A_QUERY]):
            for run_id, rows in groupby(store.query(_SELECT, {"run_ids": chunk}).records(), itemgetter("run_id")):
                yield run_id, list(rows)


def stored_runs(store: Reader, run_ids: Sequence[str]) -> Iterator[tuple[str, list[Event]]]:
    return ((run_id, [row_event(row) for row in rows]) for run_id, rows in stored_rows(store, run_ids))


def stored_events(store: Reader, run_id: str) -> list[Event]:
    return dict(stored_runs(store, [run_id])).get(run_id, [])


def row_event(row: dict[str, Any]) -> Event:
    payload = {"kind": row["kind"], **json.loads(row["body"])}
    if holder := _CALLS_OF.get(row["kind"]):
        payload |= without_nulls({name: row[name] for name in _STEP + _AMOUNTS})
        if row["said_intent"]:
            payload["agent_message"] = row["intent"]
        if row["tokens_input"] is not None:
            payload.setdefault("tokens", {}).update(input=row["tokens_input"], output=row["tokens_output"])
        names = _CALL if row["kind"] == "amended" else _CALL[1:]
        calls = payload.setdefault(holder, [{} for _ in row["call_position"]])
        for index, call in enumerate(calls):
            call |= without_nulls({name: row[f"call_{name}"][index] for name in names})
        for call, digest in zip(calls, row["expired_output"], strict=False):
            call |= without_nulls({"output_digest": digest})
        if row["spans"]:
            payload["spans"] = json.loads(row["spans"])
        for span in payload.get("spans", ()):
            if "expired_output" in span:
                span["output_digest"] = span.pop("expired_output")
    envelope = {name: row[name] for name in _ENVELOPE + _TIMES} | json.loads(row["envelope"] or "{}")
    identity = {"run_id": row["run_id"] or None, "seq": None if row["seq"] < 0 else row["seq"]}
    return Event.model_validate({**envelope, **identity, "payload": payload})


def is_as_written(row: dict[str, Any]) -> bool:
    """False if the row gives its event back, but holds it in a way that the views would read differently."""
    written = event_row(row_event({**row, "expired_output": [], "spans": ""}))
    stored: dict[str, Any] = row | {name: _number(row[name]) for name in _AMOUNTS}
    stored["call_duration_ms"] = [_number(text) for text in row["call_duration_ms"]]
    _parsed(row["spans"])
    return all(
        _parsed(stored[name]) == _parsed(value) if name in ("body", "envelope") else stored[name] == value
        for name, value in written.items()
        if name != "spans" or row["kind"] not in _CALLS_OF
    )


def _number(text: str | None) -> float | None:
    return None if text is None else float(text)


def _parsed(text: str) -> Any:
    """Raises ValueError for a repeated key, of which ClickHouse reads the first and Python the last."""

    def once_each(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if len(table := dict(pairs)) < len(pairs):
            raise ValueError("a key is repeated")
        return table

    return json.loads(text or "{}", object_pairs_hook=once_each)


def _json(value: object) -> str:
    return to_json(value, bytes_mode="base64", inf_nan_mode="strings").decode()
