"""Which of an event's fields have a column of their own in aer_store.events.

Any other field is kept as JSON: a payload's in `body`, and the event's own in `envelope`. So a new field needs no
entry here. `event_rows` fills the columns for one event, and `staging` has the engine do so for a large batch.
"""

from aer.schemas.codec import kind_of, shapes_of
from aer.schemas.events import Event

TIMES = ("time", "run_started_at")
ENVELOPE = (
    *("event_id", "investigation_id", "agent", "agent_version", "model", "prompt_version"),
    *("origin", "backfill", "hash_version", "prev_hash", "hash"),
)
KEYS = {"run_id": "", "seq": -1}
"""These are never null, so each has a value that stands for null."""

CALLS_OF = {"step": "tool_calls", "progress": "tool_calls", "amended": "results"}
"""The kinds that fill the columns below, and where each holds its calls."""
STEP = (
    *("step_id", "sequence", "plan_version", "intent", "observation", "inference", "reasoning_source"),
    *("user_message", "agent_message", "error"),
)
AMOUNTS = ("cost", "duration_ms")
TOKENS = {name: f"tokens_{name}" for name in ("input", "output")}
CALL = {name: f"call_{name}" for name in ("position", "tool", "input", "output", "error", "duration_ms")}
"""Arrays, with an item for each call."""

PAYLOADS = {str(kind_of(branch.type)): branch.type for branch in shapes_of(Event)["payload"].parts}
WITHOUT_COLUMN = tuple(name for name in shapes_of(Event) if name not in (*KEYS, *ENVELOPE, *TIMES, "payload"))
"""The event's own fields that go in `envelope`."""
