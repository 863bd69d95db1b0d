"""The SQL that makes of Avro events the rows that `event_row` would, and tells which of them it can vouch for.

A row that is not `plain` may still be valid: Python decides.
"""

import re
from collections.abc import Collection
from functools import cache, reduce

from aer.sinks.clickhouse.staging.column_types import column_type, faults, fields_of, float_names, record_type

SETTINGS = {
    "compile_expressions": 0,
    "enable_nullable_tuple_type": 1,
    "max_block_size": 2_000,  # so that what each step of the query makes is still in the cache for the next
    "max_threads": 1,  # more would cost more in all, and take the core on which Python runs
    "output_format_json_escape_forward_slashes": 0,
    "output_format_json_named_tuples_as_objects": 1,
    "output_format_json_quote_64bit_integers": 0,
    "output_format_json_skip_null_value_in_named_tuples": 1,
    "query_plan_enable_optimizations": 0,  # they take longer than they save
    "short_circuit_function_evaluation_for_nulls": 0,
    "storage_file_read_method": "mmap",
}
_CHAINED = ("started", "plan", "step", "progress", "verdict", "amended", "closed")
_KINDS = (*_CHAINED, "assessment", "span")  # the others are rare, or bear on erasure
_OF_EVERY_RUN = ("started", "step", "closed")
_NAMES = ("event_id", "investigation_id", "agent", "agent_version", "model", "prompt_version", "origin")
_AS_THEY_ARE = (*_NAMES, "prev_hash", "hash", "backfill", "hash_version", "kind")
_REASONING = ("intent", "observation", "inference")
_OF_STEP = (
    *("step_id", "sequence", "plan_version", *_REASONING, "reasoning_source"),
    *("user_message", "agent_message", "error", "cost", "duration_ms"),
)
_OF_CALL = ("position", "tool", "input", "output", "error", "duration_ms")
_TEXTS = (
    *_NAMES,
    "step_id",
    *_REASONING,
    "prev_hash",
    "hash",
    "run_id",
    "user_message",
    "agent_message",
    "error",
    "spans",
    "body",
)
_LACKS_IDENTITY = f"""
if(kind IN {_CHAINED},
    investigation_id IS NULL OR run_id IS NULL OR agent IS NULL OR seq IS NULL OR (seq = 0) != (kind = 'started'),
    seq IS NOT NULL OR (kind = 'assessment' AND run_id IS NULL))
"""
_ESCAPED_OTHERWISE = r"'\\\\u(00[01][A-F]|202[89])'"  # by ClickHouse than by Python
_CHECKS = {
    "isValidUTF8({})": _TEXTS,
    "NOT arrayExists(x -> NOT isValidUTF8(x), {})": ("call_tool", "call_input", "call_output", "call_error"),
    f"NOT match({{}}, {_ESCAPED_OTHERWISE})": ("spans", "body"),
}
_CALLS = {
    "step": ("tool_calls", "ToolCall"),
    "progress": ("tool_calls", "ToolCall"),
    "amended": ("results", "ToolResult"),
}


Kinds = tuple[str, ...]


def kinds_for(seen: Collection[str]) -> Kinds:
    """Those to read from a batch in which these were seen. Each takes time to plan, and a little for every row."""
    has_runs = any(kind in _CHAINED for kind in seen)
    return tuple(kind for kind in _KINDS if kind in seen or (has_runs and kind in _OF_EVERY_RUN))


@cache
def structure(kinds: Kinds) -> str:
    """The columns that are read from the Avro data."""
    types = {name: column_type(field) for name, field in fields_of("Event").items()}
    types |= {f"payload.{kind.capitalize()}": f"Nullable({record_type(kind.capitalize())})" for kind in kinds}
    return ", ".join(f"`{name}` {type_name}" for name, type_name in types.items())


@cache
def columns(kinds: Kinds) -> dict[str, str]:
    """The expression for each column of aer_store.events that these kinds fill."""
    bodies = {kind: _rest(kind) if kind in _CALLS else _json(kind, kind.capitalize()) for kind in kinds}
    return {
        **{name: name for name in _AS_THEY_ARE},
        "run_id": "ifNull(run_id, '')",
        "seq": "ifNull(seq, -1)",
        **{name: f"fromUnixTimestamp64Micro({name}, 'UTC')" for name in ("time", "run_started_at")},
        "body": _by_kind(bodies),
        **(_step_columns([kind for kind in kinds if kind in _CALLS]) if "step" in kinds else {}),
    }


def _step_columns(kinds: list[str]) -> dict[str, str]:
    """Each column from whichever of these kinds a row is. The fields of the others are null or empty."""

    def of_any(function: str, path: str) -> str:
        having = [kind for kind in kinds if path.partition(".")[0] in fields_of(kind.capitalize())]
        return _joined(function, [f"{kind}.{path}" for kind in having])

    own = {name: of_any("coalesce", name) for name in _OF_STEP}
    spans = of_any("arrayConcat", "spans")
    return {
        **own,
        "said_intent": f"ifNull({own['intent']} = {own['agent_message']}, 0)",
        "agent_message": f"nullIf({own['agent_message']}, {own['intent']})",
        **{f"tokens_{side}": of_any("coalesce", f"tokens.{side}") for side in ("input", "output")},
        **{f"call_{name}": _joined("arrayConcat", [_of_calls(kind, name) for kind in kinds]) for name in _OF_CALL},
        "spans": f"if(empty({spans}), '', {_json(spans, 'NestedSpan')})",
    }


def _of_calls(kind: str, name: str) -> str:
    holder, model = _CALLS[kind]
    calls = f"{kind}.{holder}"
    if name in fields_of(model):
        return f"{calls}.{name}"
    if name != "position":
        return f"arrayWithConstant(length({calls}), NULL)"
    first = "ifNull(progress.position, 1)" if kind == "progress" else "1"
    return f"arrayMap(nth -> toInt64(nth + {first} - 1), arrayEnumerate({calls}))"


def _joined(function: str, values: list[str]) -> str:
    return f"{function}({', '.join(values)})" if len(values) > 1 else values[0]


@cache
def rows_of(kinds: Kinds) -> str:
    """From `source`, which has the `structure` and `whole`, it selects the `columns`, `position` and `plain`."""
    envelope, filled = fields_of("Event"), columns(kinds)
    payloads = {kind: f"`payload.{kind.capitalize()}`" for kind in kinds}
    kind = ", ".join(f"{payload} IS NOT NULL, '{name}'" for name, payload in payloads.items())
    named = ", ".join([*envelope, *(f"{payload} AS {name}" for name, payload in payloads.items())])
    decoded = f"SELECT whole, {named}, multiIf({kind}, '') AS kind FROM source"

    limited = {name: field for name, field in envelope.items() if name != "cuts"}
    limited |= {name: {"$ref": name.capitalize()} for name in kinds}
    invalid = ", ".join(["NOT whole", "kind = ''", "notEmpty(cuts)", _LACKS_IDENTITY, *faults(limited)])
    made = ", ".join(f"{expression} AS _{name}" for name, expression in filled.items())
    rows = _undotted(f"SELECT {made}, greatest({invalid}) AS invalid") + f" FROM ({decoded})"

    plain = ["NOT invalid"]  # least passes over nulls
    plain += [check.format(f"_{name}") for check, names in _CHECKS.items() for name in names if name in filled]
    return f"SELECT * EXCEPT invalid, rowNumberInAllBlocks(), least({', '.join(plain)}) FROM ({rows})"


def _undotted(sql: str) -> str:
    """ClickHouse takes a millisecond to resolve each dotted name in a wide tuple, and no time for tupleElement."""

    def elements(path: re.Match[str]) -> str:
        return reduce("tupleElement({}, '{}')".format, path[0].split("."))

    return re.sub(rf"\b({'|'.join(_KINDS)})(\.\w+)+", elements, sql)


def _by_kind(texts: dict[str, str]) -> str:
    return f"multiIf({', '.join(f'kind = {kind!r}, {text}' for kind, text in texts.items())}, '')"


def _json(value: str, model: str) -> str:
    """Python writes a whole float as 1.0, and ClickHouse as 1. A quote within a text is escaped, so none matches."""
    if floats := "|".join(float_names(model)):
        return rf"""replaceRegexpAll(toJSONString({value}), '([{{,]"(?:{floats})":-?\\d+)([,}}])', '\\1.0\\2')"""
    return f"toJSONString({value})"


def _rest(kind: str) -> str:
    """The body of a step, a progress or an amendment: what it and its calls have no column for."""
    calls, call_model = _CALLS[kind]
    own_values, own_types = _others(kind, kind.capitalize(), (*_OF_STEP, "tokens", "spans", calls))
    call_values, call_types = _others(f"{kind}.{calls}", call_model, _OF_CALL)
    return f"""if(arrayCount(x -> x IS NOT NULL, arrayConcat({call_values})) > 0,
        toJSONString((arrayZip({call_values}), {own_values})::Tuple({calls} Array(Tuple({call_types})), {own_types})),
        toJSONString(tuple({own_values})::Tuple({own_types})))"""


def _others(record: str, model: str, but: Collection[str]) -> tuple[str, str]:
    """The values and the types of a record's other fields."""
    nullable = {name: {"anyOf": [field], **field} for name, field in fields_of(model).items() if name not in but}
    types = {name: column_type(field) for name, field in nullable.items()}
    return ", ".join(f"{record}.{name}" for name in types), ", ".join(map(" ".join, types.items()))
