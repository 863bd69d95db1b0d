"""Every combination of models, prompts, agents and configurations, each under a readable name."""

import json
from collections.abc import Mapping, Sequence
from itertools import product
from typing import Any, NamedTuple

from aer.evaluation.datasets.dataset import digest
from aer.evaluation.variants import Variant
from aer.schemas.errors import BadInput

MAX_VARIANTS = 1_000
_LONGEST_NAME = 160
_CONFIG = 'KEY=VALUE, KEY=V1,V2 or JSON such as {"temperature": 0}'


class NamedVariant(NamedTuple):
    """A variant in the matrix. `digest` is of all that makes it this variant. Its name is only for reading."""

    name: str
    digest: str
    variant: Variant


def configurations(given: Sequence[str]) -> list[dict[str, Any]]:
    """Expands the --config options into every configuration.

    Each KEY is an axis of the matrix. JSON objects are alternatives, on one axis together.
    """
    axes: dict[str | None, list[dict[str, Any]]] = {}
    for text in map(str.strip, given):
        key, equals, values = (part.strip() for part in text.partition("="))
        if text.startswith(("{", "[")):
            found = _value(text)
            found = found if isinstance(found, list) else [found]
            if not found or not all(isinstance(one, dict) for one in found):
                raise BadInput(f"--config {text[:80]} is not a JSON object; give {_CONFIG}")
            axes.setdefault(None, []).extend(found)
        elif key and equals and values:
            listed = _value(f"[{values}]")
            if isinstance(listed, str):
                if values.startswith(("{", "[")):
                    raise BadInput(f"--config {key}: {values[:80]} is not valid JSON")
                listed = [_value(value.strip()) for value in values.split(",") if value.strip()]
            axes.setdefault(key, []).extend({key: value} for value in listed)
        else:
            raise BadInput(f"--config {text[:80]!r} is not {_CONFIG}")
    if twice := [key for whole in axes.get(None, ()) for key in whole if key in axes]:
        raise BadInput(f"--config gives {twice[0]} both in JSON and by itself; keep one")
    _within_limit(*axes.values())
    return [{key: value for part in parts for key, value in part.items()} for parts in product(*axes.values())]


def named_variants(
    models: Sequence[str],
    prompts: Sequence[tuple[str, str]],
    agents: Sequence[str],
    configs: Sequence[Mapping[str, Any]],
    *,
    tag: str | None = None,
    manner: Sequence[str] = (),
) -> list[NamedVariant]:
    """Makes and names every variant of the matrix.

    `prompts` are texts with their versions. `manner` has words for how it runs, such as "live". A name depends on no
    other variant, so that it lasts as the matrix grows; but a lone variant is called by its tag.
    """
    _within_limit(models, prompts, agents, configs)
    found: dict[str, NamedVariant] = {}
    axes: list[Sequence[Any]] = [agents or [None], models or [None], prompts or [(None, None)], configs or [{}]]
    for agent, model, (prompt, version), config in product(*axes):
        settings = [f"{key}={_written(config[key])}" for key in sorted(config)]
        name = "+".join(filter(None, [tag, agent, model, version, *settings, *manner])) or "recorded"
        identity = digest([tag, agent, model, prompt, config, sorted(manner)])[:12]
        name = name if len(name) <= _LONGEST_NAME else f"{name[:_LONGEST_NAME]}~{identity[:6]}"
        found.setdefault(identity, NamedVariant(name, identity, Variant(model, prompt, version, agent, config)))
    return [named._replace(name=tag) if tag and len(found) == 1 else named for named in found.values()]


def _within_limit(*axes: Sequence[object]) -> None:
    size = 1
    for axis in axes:
        size *= len(axis) or 1
    if size > MAX_VARIANTS:
        raise BadInput(f"the matrix has {size:,} variants, and the limit is {MAX_VARIANTS:,}")


def _value(text: str) -> Any:
    def refuse(constant: str) -> None:
        raise ValueError(constant)

    try:
        return json.loads({"True": "true", "False": "false"}.get(text, text), parse_constant=refuse)
    except (ValueError, RecursionError):
        return text


def _written(value: Any) -> str:
    is_word = isinstance(value, str) and value.isprintable() and _value(value) == value
    return value if is_word else json.dumps(value, separators=(",", ":"), sort_keys=True, ensure_ascii=False)
