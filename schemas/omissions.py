"""What an event says is absent from its run, although no event was lost on the way."""

import json
import re
from contextlib import suppress

from aer.schemas.events import Event, Started
from aer.schemas.fields import MAX_COUNT

# In the attributes of the started event of a run made from spans. Each count makes the run's totals partial.
SPANS_LEFT_OUT, CALLS_LEFT_OUT, SPANS_INCOMPLETE = _COUNTS = "spans_left_out", "calls_left_out", "spans_incomplete"
_CALLS_CUT = re.compile(r"tool_calls\.\d+-")


def omissions(event: Event) -> int:
    """Counts the spans and calls that a trace's run lacks, or each time that a step's list of calls was cut."""
    started = event.payload
    if isinstance(started, Started) and started.source and started.trace_id and started.attributes:
        with suppress(ValueError, TypeError, AttributeError, RecursionError):  # any producer may write the attributes
            counts = map(json.loads(started.attributes).get, _COUNTS)
            return min(sum(count for count in counts if type(count) is int and count > 0), MAX_COUNT // 2)
    return sum(bool(_CALLS_CUT.fullmatch(cut.path)) for cut in event.cuts)
