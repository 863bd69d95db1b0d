"""The types for writing a rule of your own. See docs/reference/rules.md."""

from aer.schemas.events import Event
from aer.stream_processors.rules import Finding, RunView

__all__ = ["Event", "Finding", "RunView"]
