"""The SQL that makes of Avro events the rows that `event_row` would, and tells which of them it can vouch for.

A row that is not `plain` may still be valid: Python decides.
"""

import re
from collections.abc import Collection, Mapping
from functools import cache, reduce
from typing import get_args

from aer.schemas.codec import Shape, kind_of, shapes_of
from aer.schemas.events import Chained, Event
from aer.schemas.fields import Record
from aer.schemas.parts import NestedSpan, Tokens
from aer.sinks.clickhouse.event_columns import (
    AMOUNTS,
    CALL,
    CALLS_OF,
    ENVELOPE,
    KEYS,
    PAYLOADS,
    STEP,
    TIMES,
    TOKENS,
    WITHOUT_COLUMN,
)
from aer.sinks.clickhouse.staging.column_types import column_type, faults, float_names, members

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
_CHAINED = tuple(str(kind_of(model)) for model in get_args(Chained))
# The others are rare, or bear on erasure.
_KINDS = ("started", "plan", "step", "progress", "verdict", "amended", "closed", "assessment", "span")
_OF_EVERY_RUN = ("started", "step", "closed")
_OF_EVENT = {name: shape for name, shape in shapes_of(Event).items() if name != "payload"}
_OF_STEP = shapes_of(PAYLOADS["step"])
_TEXTS = (
    *(name for name in (*KEYS, *ENVELOPE) if _OF_EVENT[name].type is str),
    *(name for name in STEP if _OF_STEP[name].type is str),
    *("spans", "body"),
)
_LACKS_IDENTITY = f"""
if(kind IN {_CHAINED},
    investigation_id IS NULL OR run_id IS NULL OR agent IS NULL OR seq IS NULL OR (seq = 0) != (kind = 'started'),
    seq IS NOT NULL OR (kind = 'assessment' AND run_id IS NULL))
"""
_ESCAPED_OTHERWISE = r"'\\\\u(00[01][A-F]|202[89])'"  # by ClickHouse than by Python
_CHECKS = {
    "isValidUTF8({})": _TEXTS,
    "NOT arrayExists(x -> NOT isValidUTF8(x), {})": [CALL[name] for name in CALL if name not in ("position", *AMOUNTS)],
    f"NOT match({{}}, {_ESCAPED_OTHERWISE})": ("spans", "body"),
}


Kinds = tuple[str, ...]


def kinds_for(seen: Collection[str]) -> Kinds:
    """The kinds to read from a batch in which these were seen. Each takes time to plan, and a little for every row."""
    has_runs = any(kind in _CHAINED and kind in _KINDS for kind in seen)
    return tuple(kind for kind in _KINDS if kind in seen or (has_runs and kind in _OF_EVERY_RUN))


@cache
def structure(kinds: Kinds) -> str:
    """The columns that are read from the Avro data."""
    types = {name: column_type(shape) for name, shape in _OF_EVENT.items()}
    types |= {f"payload.{kind.capitalize()}": column_type(Shape(PAYLOADS[kind], nullable=True)) for kind in kinds}
    return ", ".join(f"`{name}` {type_name}" for name, type_name in types.items())


@cache
def columns(kinds: Kinds) -> dict[str, str]:
    """The expression for each column of aer_store.events that these kinds fill."""
    bodies = {kind: _rest(kind) if kind in CALLS_OF else _json(kind, shapes_of(PAYLOADS[kind])) for kind in kinds}
    return {
        **{name: name for name in (*ENVELOPE, "kind")},
        **{name: f"ifNull({name}, {null!r})" for name, null in KEYS.items()},
        **{name: f"fromUnixTimestamp64Micro({name}, 'UTC')" for name in TIMES},
        "body": _by_kind(bodies),
        **(_step_columns([kind for kind in kinds if kind in CALLS_OF]) if "step" in kinds else {}),
    }


def _step_columns(kinds: list[str]) -> dict[str, str]:
    """Each column from whichever of these kinds a row is. The fields of the others are null or empty."""

    def of_any(function: str, path: str) -> str:
        having = [kind for kind in kinds if path.partition(".")[0] in shapes_of(PAYLOADS[kind])]
        return _joined(function, [f"{kind}.{path}" for kind in having])

    own = {name: of_any("coalesce", name) for name in STEP + AMOUNTS}
    spans = of_any("arrayConcat", "spans")
    return {
        **own,
        "said_intent": f"ifNull({own['intent']} = {own['agent_message']}, 0)",
        "agent_message": f"nullIf({own['agent_message']}, {own['intent']})",
        **{column: of_any("coalesce", f"tokens.{name}") for name, column in TOKENS.items()},
        **{column: _joined("arrayConcat", [_of_calls(kind, name) for kind in kinds]) for name, column in CALL.items()},
        "spans": f"if(empty({spans}), '', {_json(spans, shapes_of(NestedSpan))})",
    }


def _calls(kind: str) -> tuple[str, type[Record]]:
    """The expression for a kind's calls, and their model."""
    return f"{kind}.{CALLS_OF[kind]}", shapes_of(PAYLOADS[kind])[CALLS_OF[kind]].parts[0].type


def _of_calls(kind: str, name: str) -> str:
    calls, model = _calls(kind)
    if name in shapes_of(model):
        return f"{calls}.{name}"
    if name != "position":
        return f"arrayWithConstant(length({calls}), NULL)"
    first = "ifNull(progress.position, 1)" if kind == "progress" else "1"
    return f"arrayMap(nth -> toInt64(nth + {first} - 1), arrayEnumerate({calls}))"


def _joined(function: str, values: list[str]) -> str:
    return f"{function}({', '.join(values)})" if len(values) > 1 else values[0]


@cache
def rows_of(kinds: Kinds) -> str:
    """The query that makes rows of a batch.

    From `source`, which has the `structure` and `whole`, it selects the `columns`, `position` and `plain`.
    """
    filled = columns(kinds)
    payloads = {kind: f"`payload.{kind.capitalize()}`" for kind in kinds}
    kind = ", ".join(f"{payload} IS NOT NULL, '{name}'" for name, payload in payloads.items())
    named = ", ".join([*_OF_EVENT, *(f"{payload} AS {name}" for name, payload in payloads.items())])
    decoded = f"SELECT whole, {named}, multiIf({kind}, '') AS kind FROM source"

    limited = {name: shape for name, shape in _OF_EVENT.items() if name not in WITHOUT_COLUMN}
    limited |= {name: Shape(PAYLOADS[name]) for name in kinds}
    invalid = ", ".join(["NOT whole", "kind = ''", *_left_out(kinds), _LACKS_IDENTITY, *faults(limited)])
    made = ", ".join(f"{expression} AS _{name}" for name, expression in filled.items())
    rows = _undotted(f"SELECT {made}, greatest({invalid}) AS invalid") + f" FROM ({decoded})"

    plain = ["NOT invalid"]  # least passes over nulls
    plain += [check.format(f"_{name}") for check, names in _CHECKS.items() for name in names if name in filled]
    return f"SELECT * EXCEPT invalid, rowNumberInAllBlocks(), least({', '.join(plain)}) FROM ({rows})"


def _left_out(kinds: Kinds) -> list[str]:
    """Conditions, of which one is true if an event has a field that this SQL stores nowhere."""
    fields = {name: _OF_EVENT[name] for name in WITHOUT_COLUMN}
    for kind in kinds:
        if kind in CALLS_OF and "tokens" in shapes_of(PAYLOADS[kind]):
            fields |= {f"{kind}.tokens.{name}": shape for name, shape in _others(Tokens, TOKENS).items()}
    return [f"notEmpty({name})" if shape.parts else f"{name} IS NOT NULL" for name, shape in fields.items()]


def _undotted(sql: str) -> str:
    """Writes dotted names as tupleElement calls.

    ClickHouse takes a millisecond to resolve each dotted name in a wide tuple, and no time for tupleElement.
    """

    def elements(path: re.Match[str]) -> str:
        return reduce("tupleElement({}, '{}')".format, path[0].split("."))

    return re.sub(rf"\b({'|'.join(_KINDS)})(\.\w+)+", elements, sql)


def _by_kind(texts: dict[str, str]) -> str:
    return f"multiIf({', '.join(f'kind = {kind!r}, {text}' for kind, text in texts.items())}, '')"


def _json(value: str, fields: Mapping[str, Shape]) -> str:
    """A value that has these fields as JSON.

    Python writes a whole float as 1.0, and ClickHouse as 1. A quote within a text is escaped, so none is mistaken.
    """
    if floats := "|".join(dict.fromkeys(float_names(fields.items()))):
        return rf"""replaceRegexpAll(toJSONString({value}), '([{{,]"(?:{floats})":-?\\d+)([,}}])', '\\1.0\\2')"""
    return f"toJSONString({value})"


def _rest(kind: str) -> str:
    """The body of a step, a progress or an amendment: what it and its calls have no column for."""
    (calls, model), holder = _calls(kind), CALLS_OF[kind]
    own, of_calls = _others(PAYLOADS[kind], (*STEP, *AMOUNTS, "tokens", "spans", holder)), _others(model, CALL)
    values, call_values = ", ".join(f"{kind}.{name}" for name in own), ", ".join(f"{calls}.{name}" for name in of_calls)
    with_calls = (
        f"(arrayZip({call_values}), {values})::Tuple({holder} Array(Tuple({members(of_calls)})), {members(own)})"
    )
    given = " + ".join(f"arrayCount(x -> x IS NOT NULL, {calls}.{name})" for name in of_calls)
    without = f"tuple({values})::Tuple({members(own)})"
    return f"if({given} > 0, {_json(with_calls, own | of_calls)}, {_json(without, own)})"


def _others(model: type[Record], but: Collection[str]) -> dict[str, Shape]:
    """A model's other fields. Any may be null, as they are in a row of another kind."""
    return {name: shape._replace(nullable=True) for name, shape in shapes_of(model).items() if name not in but}
