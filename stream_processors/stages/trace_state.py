"""What the traces stage keeps of one trace. This is a stored format: add only fields with defaults."""

from typing import Literal

from pydantic import BaseModel, Field

from aer.producers.traces.parked import ParkedTrace
from aer.producers.traces.trace import Trace
from aer.schemas.monitoring import Alert, RunSummary

Phase = Literal["running", "abandoned", "closed", "counted"]


class TraceState(BaseModel):
    """The traces stage's state for one trace.

    With no trace in any form, it is a marker that keeps a straggler from being taken for the whole of its run.
    """

    format: Literal[1]
    heard_at: int = 0
    phase: Phase = "running"
    trace: Trace | None = None
    revised_at: int = 0  # the count of spans then
    raised: dict[str, Alert] = {}  # by rule
    erased: bool = False
    parked: ParkedTrace | None = Field(default=None, alias="shelf")  # a long trace between its revisions
    summary: RunSummary | None = None  # of a closed run, until it is counted
    ended: str | None = None  # in place of an ended trace: its JSON, which only a straggler needs read

    def opened(self) -> "TraceState":
        if self.ended:
            return self.model_copy(update={"trace": Trace.model_validate_json(self.ended), "ended": None})
        return self.model_copy(update={"trace": self.parked.trace(), "parked": None}) if self.parked else self
