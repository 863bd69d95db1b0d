"""Which investigations a trace belongs to, whether or not it makes a run."""

from collections import defaultdict
from collections.abc import Iterable

from aer.producers.attributes.conventions import RUN_FACTS
from aer.producers.attributes.reading import fields_of, pick
from aer.producers.repair import as_name
from aer.schemas.events import Span

INVESTIGATION, CONVERSATION = RUN_FACTS["investigation"], RUN_FACTS["conversation"]


def investigations_named(spans: Iterable[Span]) -> dict[str, set[str]]:
    """By trace id, the investigations that its spans name; or else their conversations, if they name any."""
    investigations, conversations = defaultdict[str, set[str]](set), defaultdict[str, set[str]](set)
    for span in spans:
        stated = fields_of(span.resource) | fields_of(span.attributes)
        if name := as_name(pick(stated, *INVESTIGATION)):
            investigations[span.trace_id].add(name)
        elif name := as_name(pick(stated, *CONVERSATION)):
            conversations[span.trace_id].add(name)
    return {**conversations, **investigations}
