"""What went to a model and what came back, in one shape for every framework."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from aer.producers.eliciting.questions import Added


class Ask(NamedTuple):
    """A tool call in a reply. `arguments` is a mapping or JSON text. A provider's own tool may come with its output."""

    call_id: str | None
    name: str
    arguments: Any
    is_function: bool = True
    output: Any = None


class Result(NamedTuple):
    call_id: str | None
    output: Any
    failed: bool = False


@dataclass
class Prompt:
    """What a model was sent.

    `user_message` and `results` are what is new since the model last spoke. `has_past` is true if it ever has.
    """

    user_message: str | None = None
    results: list[Result] = field(default_factory=list)
    has_past: bool = False
    model: str | None = None
    system_prompt: str | None = None
    tool_definitions: list[Any] | None = None
    offer: Mapping[str, Added] = field(default_factory=dict)


@dataclass
class Reply:
    text: str | None = None
    thinking: str | None = None
    asks: list[Ask] = field(default_factory=list)
    tokens: Mapping[str, Any] | None = None
    model: str | None = None
    error: BaseException | None = None


def paragraphs(texts: list[Any]) -> str | None:
    return "\n\n".join(text for text in texts if isinstance(text, str) and text.strip()) or None
