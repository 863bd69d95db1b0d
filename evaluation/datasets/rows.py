"""What one row of a dataset says."""

import json
import re
from contextlib import suppress
from typing import Any, NamedTuple

from pydantic import ValidationError

from aer.evaluation.row_files import Row
from aer.producers.importers.files.csv_table import REMARKS, Contents, heading_key
from aer.producers.importers.files.json_text import parse
from aer.producers.importers.outcomes import BadRecord
from aer.producers.repair import tool_call_fields
from aer.producers.values import as_text, clean
from aer.schemas.fields import explain
from aer.schemas.parts import ToolCall

MAX_EXPECTED_CHARS = 100_000
MAX_ID_CHARS = 500
# For each field, the first of its names that the row has. Any other is passed on to the scorers.
_NAMES = {
    "id": ("id", "case_id", "case", "test_id", "task_id"),
    "input": ("input", "inputs", "prompt", "question", "query", "request", "instruction", "user_message", "task"),
    "expected": (
        "expected",
        "expected_output",
        "expected_answer",
        "reference",
        "ground_truth",
        "target",
        "ideal",
        "answer",
    ),
    "tools": ("tools", "tool_definitions"),
    "system_prompt": ("system_prompt", "system"),
    **{name: (name,) for name in ("critical", "run_id", "tool_calls", "category", "entities", "tool_budget")},
}
HEADINGS = (*_NAMES["input"], "run_id")
CONTENTS = Contents(
    prose={
        *REMARKS,
        *(heading_key(name) for role in ("input", "expected", "system_prompt") for name in _NAMES[role]),
    },
    numbers={heading_key(name) for name in _NAMES["expected"]},
)
_ALWAYS_TEXT = ("id", "input", "run_id", "system_prompt")
_YES = ("true", "yes", "y", "1", "1.0", "x", "critical", "wahr", "vrai", "verdadero")
_NO = ("false", "no", "n", "0", "0.0", "-", "falsch", "faux", "falso")


class CaseRow(NamedTuple):
    id: str | None
    input: str | None
    run_id: str | None
    critical: bool
    system_prompt: str | None
    tools: list[Any] | None
    tool_calls: list[ToolCall]
    expected: dict[str, Any]


def case_row(row: Row) -> CaseRow:
    """The case that a row describes. Raises ValueError, saying what is wrong."""
    fields = _fields(row)
    case_id, run_id, prompt = (_text(name, fields.pop(name, None)) for name in ("id", "run_id", "system_prompt"))
    asked = fields.pop("input", None)
    if asked is None and run_id is None:
        raise ValueError("it has no input (or prompt, question, task), and no run_id")
    if case_id and (len(case_id) > MAX_ID_CHARS or not case_id.isprintable()):
        raise ValueError(f"an id is one line of at most {MAX_ID_CHARS} characters")
    if (critical := str(fields.pop("critical", False)).casefold()) not in (*_YES, *_NO):
        raise ValueError(f"critical is {critical[:40]!r}; write true or false, or leave it blank")
    tools = _list("tools", fields.pop("tools", None), '[{"name": "df", "parameters": {...}}]')
    calls = _list("tool_calls", fields.pop("tool_calls", None), '[{"tool": "df", "input": {...}, "output": "..."}]')
    if calls and run_id:
        raise ValueError("it has both run_id and tool_calls; a stored run answers from its own calls, so keep one")
    if "tool_budget" in fields:
        fields["tool_budget"] = _budget(str(fields["tool_budget"]))
    if len(as_text(fields)) > MAX_EXPECTED_CHARS:
        raise ValueError(f"its expected fields are over the limit of {MAX_EXPECTED_CHARS:,} characters")
    request = None if asked is None else _request(asked)
    return CaseRow(case_id, request, run_id, critical in _YES, prompt, tools, [*map(_call, calls or ())], fields)


def _fields(row: Row) -> dict[str, Any]:
    """A row's fields by their usual names, without the blank ones."""
    written = {heading_key(name): name for name in row.fields}
    usual = {}
    for name, synonyms in _NAMES.items():
        if found := next((written[key] for key in map(heading_key, synonyms) if key in written), None):
            usual[found] = name
    fields = {}
    for heading, value in row.fields.items():
        name = usual.get(heading) or (heading if row.typed else re.sub(r"[\s-]+", "_", heading.lower()))
        if isinstance(value, str):
            value = clean(value).replace("\r\n", "\n").strip()
            if name in ("tools", "tool_calls") or not (row.typed or name in _ALWAYS_TEXT):
                value = _from_cell(value, numbers=name not in ("expected", "category", "entities"))
        if value is not None and value != "":
            fields[name] = value
    return fields


def _from_cell(cell: str, *, numbers: bool) -> Any:
    """Reads a CSV cell's value.

    It is a number only if written as JSON would write it, so 007 and 1.10 stay as they are.
    """
    if numbers and cell.lower() in ("true", "false"):
        return cell.lower() == "true"
    with suppress(ValueError, BadRecord):
        value = parse(cell)
        if isinstance(value, list | dict) or (numbers and cell[-1].isdigit() and json.dumps(value) == cell):
            return value
    return cell


def _text(name: str, value: Any) -> str | None:
    if isinstance(value, list | dict):
        raise ValueError(f"{name} must be text")
    return None if value is None else str(value)


def _budget(written: str) -> int:
    with suppress(ValueError):
        if (calls := float(written)).is_integer() and 0 <= calls < 10**9:
            return int(calls)
    raise ValueError(f"tool_budget is {written[:40]!r}; write a whole number of calls")


def _request(asked: Any) -> str:
    """A case's input as text.

    Structured input becomes JSON; a conversation is refused, as it would pass for one message.
    """
    if isinstance(asked, list) and any(isinstance(part, dict) and "role" in part for part in asked):
        raise ValueError("its input is a conversation; give the user's text, or `aer import` it and give its run_id")
    return as_text(asked)


def _list(name: str, value: Any, example: str) -> list[Any] | None:
    if value is not None and not (isinstance(value, list) and all(isinstance(item, dict) for item in value)):
        raise ValueError(f"{name} must be a JSON list of objects, such as {example}")
    return value or None


def _call(given: dict[str, Any]) -> ToolCall:
    fields = tool_call_fields(given)
    if fields.get("output") is None and fields.get("error") is None:
        raise ValueError("each of its tool_calls needs an output or an error to answer with")
    try:
        return ToolCall.model_validate({name: as_text(value) for name, value in fields.items() if value is not None})
    except ValidationError as error:
        raise ValueError(f"in tool_calls, {explain(error)}") from None
