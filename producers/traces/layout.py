"""Which of the conventions' names a span has. Spans come in few layouts, so each is worked out once."""

from collections.abc import Iterable
from functools import lru_cache

from aer.producers.attributes import conventions as names

_OWN = (*names.REASONING, names.REASONING_SOURCE, names.STEP_ID, *names.VERDICT)
_REQUEST = ("model_request_parameters", "llm.invocation_parameters", *names.INPUT, *names.INPUT_MESSAGES[-2:])


class Layout:
    """Each fact's names in order of preference, without those that the span does not have."""

    def __init__(self, present: frozenset[str]) -> None:
        self.known: set[str] = set()

        def among(*wanted: str) -> tuple[str, ...]:
            self.known.update(wanted)
            return tuple(name for name in wanted if name in present)

        self.input_messages, self.output_messages = among(*names.INPUT_MESSAGES), among(*names.OUTPUT_MESSAGES)
        self.input, self.output = among(*names.INPUT), among(*names.OUTPUT)
        self.raw_input = among(*names.INPUT, *names.INPUT_MESSAGES[:2], "llm.prompts")
        self.raw_output = among(*names.OUTPUT, *names.OUTPUT_MESSAGES[:2])
        self.request, self.requested_calls = among(*_REQUEST), among(*names.REQUESTED_CALLS)
        self.system_prompt, self.tool_definitions = among(*names.SYSTEM_PROMPT), among(*names.TOOL_DEFINITIONS)
        self.tool_name, self.call_id = among(*names.TOOL_NAME), among(*names.CALL_ID)
        self.tool_input, self.tool_output = among(*names.TOOL_INPUT), among(*names.TOOL_OUTPUT)
        self.model, self.agent_name = among(*names.MODEL), among(*names.AGENT_NAME)
        self.tokens_in, self.tokens_out = among(*names.TOKENS_IN), among(*names.TOKENS_OUT)
        self.usage, self.cost, self.cost_parts = among(*names.USAGE), among(*names.COST), among(*names.COST_PARTS)
        self.has_usage = bool(self.tokens_in or self.tokens_out or self.usage or self.cost or self.cost_parts)
        self.own = among(*_OWN)
        self.run_facts = [(fact, found) for fact, keys in names.RUN_FACTS.items() if (found := among(*keys))]


_KNOWN = frozenset(Layout(frozenset()).known)
_layout = lru_cache(maxsize=1_024)(Layout)


def layout_of(attribute_names: Iterable[str]) -> Layout:
    return _layout(_KNOWN.intersection(attribute_names))
