"""LangSmith's runs as spans: from its ingest form, where a run is a post and patches, or from an export."""

from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

from aer.producers.attributes.reading import amount, fields_of, items_of
from aer.producers.importers.scalars import first, mapping
from aer.producers.importers.spans.fields import converted, nanos
from aer.producers.otlp.spans import Rejected, make_span
from aer.producers.values import as_text
from aer.schemas.events import Span

Record = dict[str, Any]

_LISTS = ("post", "patch", "runs")
_SEARCHED = ("generations", "message", "kwargs", "llm_output", "response_metadata", "output", "metadata")
_USAGE = ("usage_metadata", "token_usage", "tokenUsage", "usage")


class RunPart(NamedTuple):
    """What one record says of one run. trace_id is None if only its ancestors can tell."""

    run_id: str
    parent_id: str | None
    trace_id: str | None
    is_patch: bool
    fields: Record


def is_langsmith(record: Record) -> bool:
    listed = (record[name] for name in _LISTS if isinstance(record.get(name), list))
    return is_run(record) or any(is_run(run) for runs in listed for run in runs)


def is_run(record: object) -> bool:
    fields = mapping(record)
    marked = "run_type" in fields or "dotted_order" in fields or fields.get("operation") in ("post", "patch")
    return marked and ("id" in fields or "run_id" in fields) and "messages" not in fields


def read_langsmith(record: Record) -> Iterator[RunPart | Rejected]:
    listed = [(name, run) for name in _LISTS for run in items_of(record.get(name))]
    waiting: list[tuple[object, object, RunPart | None]] = [
        (name, run, None) for name, run in ([(record.get("operation"), record)] if is_run(record) else listed)
    ]
    while waiting:
        operation, run, parent = waiting.pop()
        fields = mapping(run)
        trace_id = _id(fields.get("trace_id")) or _root_of(fields.get("dotted_order")) or (parent and parent.trace_id)
        if (run_id := _id(first(fields, "id", "run_id"))) is None:
            yield Rejected("a run has no id", trace_id or None)
            continue
        parent_id = _id(fields.get("parent_run_id")) or (parent.run_id if parent else None)
        own = {name: value for name, value in fields.items() if name != "child_runs" and value is not None}
        own |= {"parent_run_id": parent_id} if parent_id else {}
        part = RunPart(run_id, parent_id, trace_id or None, operation == "patch", own)
        yield part
        waiting += [(None, child, part) for child in items_of(fields.get("child_runs"))]


def _id(value: object) -> str | None:
    return None if value in (None, "") else as_text(value)


def _root_of(dotted_order: object) -> str | None:
    return _id(dotted_order.partition(".")[0].partition("Z")[2]) if isinstance(dotted_order, str) else None


def span_of(trace_id: str, parts: list[Record]) -> Span | Rejected:
    """Merges the parts of one run, the post first, into a span."""
    run: Record = {}
    for part in parts:
        extra = fields_of(run.get("extra")) | fields_of(part.get("extra"))
        run |= {name: value for name, value in part.items() if value not in ({}, "")} | {"extra": extra}
    return converted(partial(_span, trace_id), run, trace_id)


def _span(trace_id: str, run: Record) -> Span:
    kind, extra = str(run.get("run_type")).lower(), run["extra"]
    metadata = fields_of(run.get("metadata")) | fields_of(extra.get("metadata"))
    parameters = fields_of(extra.get("invocation_params"))
    outputs = run.get("outputs")
    if kind == "tool" and fields_of(outputs).keys() == {"output"}:
        outputs = fields_of(outputs)["output"]
    # An export repeats the tokens of a run's descendants on it, and a chain's output holds those of earlier turns.
    usage = _usage(run) or (kind == "llm" and (_usage_within(outputs) or _usage_within(metadata))) or {}
    attributes = {
        "langsmith.span.kind": kind,
        "input.value": run.get("inputs"),
        "output.value": outputs,
        "llm.model_name": metadata.get("ls_model_name") or first(parameters, "model", "model_name"),
        "llm.invocation_parameters": parameters or None,
        "gen_ai.agent.name": metadata.get("lc_agent_name"),
        "gen_ai.tool.call.id": extra.get("tool_call_id"),
        "gen_ai.usage.cost": run.get("total_cost"),
        "session.id": first(metadata, "session_id", "thread_id", "conversation_id"),
        "langsmith.tags": run.get("tags") or None,
        **usage,
        **{f"metadata.{name}": value for name, value in metadata.items()},
    }
    return make_span(
        trace_id=trace_id,
        span_id=as_text(first(run, "id", "run_id")),
        parent_span_id=run.get("parent_run_id"),
        name=run.get("name"),
        start_ns=nanos(run.get("start_time")),
        end_ns=nanos(run.get("end_time")),
        status_code="error" if run.get("error") or run.get("status") == "error" else None,
        status_message=run.get("error"),
        attributes={name: value for name, value in attributes.items() if value is not None},
    )


def _usage(counts: Record) -> Record:
    read = amount(first(counts, "input_tokens", "prompt_tokens", "promptTokens")) or 0
    written = amount(first(counts, "output_tokens", "completion_tokens", "completionTokens")) or 0
    if "input_tokens" in counts:  # Anthropic counts cached input apart
        read += sum(amount(counts.get(f"cache_{use}_input_tokens")) or 0 for use in ("read", "creation"))
    return (
        {"gen_ai.usage.input_tokens": int(read), "gen_ai.usage.output_tokens": int(written)} if read or written else {}
    )


def _usage_within(value: object) -> Record:
    """Finds the usage in a run's outputs. A reply states its usage in up to three places, of which the first counts."""
    if isinstance(value, list):
        return next(filter(None, map(_usage_within, value)), {})
    fields = mapping(value)
    stated = (_usage(mapping(fields.get(name))) for name in _USAGE)
    return next(filter(None, stated), None) or _usage_within([fields[name] for name in _SEARCHED if name in fields])
