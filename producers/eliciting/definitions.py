"""Tool definitions as Chat Completions, the Responses API and Anthropic's Messages API take them."""

from collections.abc import Iterable, Mapping
from typing import Any

from pydantic import BaseModel

from aer.producers.eliciting.questions import Added, OwnTool, added_to, with_questions

Definition = dict[str, Any]


def as_dict(value: Any) -> Any:
    """A provider's SDK object as the JSON that it stands for."""
    return value.model_dump(by_alias=True, exclude_none=True, warnings=False) if isinstance(value, BaseModel) else value


def offered(definitions: Iterable[object]) -> dict[str, Added]:
    """What was added to each function tool, by name. Tools of other kinds, and in other forms, are left out."""
    functions = filter(None, map(_function, definitions))
    return {it["name"]: added_to(it.get("description"), it.get(_schema_key(it))) for it in functions}


def asking(definition: Mapping[str, Any]) -> Definition:
    """A copy that asks for reasoning, if it is a function tool."""
    if (function := _function(definition)) is None:
        return dict(definition)
    key = _schema_key(function)
    changed = {**function, key: with_questions(function.get(key))}
    if function.get("strict"):
        changed[key].setdefault("additionalProperties", False)
    if function.get("input_examples"):  # Anthropic checks them against the schema
        blanks = dict.fromkeys(added_to(None, changed[key]).parameters.values(), "")
        changed["input_examples"] = [blanks | dict(example) for example in function["input_examples"]]
    return changed if function is definition else {**definition, "function": changed}


def in_the_form_of(definitions: Iterable[Mapping[str, Any]], tool: OwnTool) -> Definition:
    """Writes `tool` in the same dialect as `definitions`, one of which must be a function tool."""
    outer, function = next((one, found) for one in definitions if (found := _function(one)))
    own: Definition = {"name": tool.name, "description": tool.description, _schema_key(function): tool.schema}
    if function.get("strict") is not None:
        own["strict"] = function["strict"]
    if function is not outer:
        return {"type": "function", "function": own}
    return {"type": "function", **own} if outer.get("type") == "function" else own


def _function(definition: object) -> Mapping[str, Any] | None:
    if not isinstance(definition, Mapping):
        return None
    function = definition.get("function", definition)
    if not (isinstance(function, Mapping) and isinstance(function.get("name"), str)):
        return None
    return function if "input_schema" in function or definition.get("type", "function") == "function" else None


def _schema_key(function: Mapping[str, Any]) -> str:
    return "input_schema" if "input_schema" in function else "parameters"
