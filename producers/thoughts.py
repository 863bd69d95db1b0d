"""Which of a model's words count as its intent, when it did not report one. They are taken as they are."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

THINKING_TOOL = "think"
# Some open models write their calls into the text too. Text that holds nothing else is not a thought.
_ONLY_CALLS = re.compile(r"(?:\s*+(?:<function=(?>.*?</function>)|<tool_call>(?>.*?</tool_call>)))*+\s*", re.DOTALL)


def lifted_intent(
    thinking: Iterable[object], think_calls: Iterable[Mapping[str, Any]], beside: str | None
) -> str | None:
    """The intent in a reply: stated thinking and the arguments of `think` calls, else the text `beside` a tool call."""
    argued = (arguments.get("thought") or next(iter(arguments.values()), None) for arguments in think_calls)
    if stated := "\n\n".join(
        thought for thought in (*thinking, *argued) if isinstance(thought, str) and thought.strip()
    ):
        return stated
    return beside if beside and not _ONLY_CALLS.fullmatch(beside) else None
