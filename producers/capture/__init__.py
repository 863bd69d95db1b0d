"""How much tool data an event keeps: all of it, its beginning, or only its digest. See docs/reference/privacy.md."""

from aer.producers.capture.events import reduce_tool_data
from aer.producers.capture.texts import NOT_RECORDED, Capture, cut

__all__ = ["NOT_RECORDED", "Capture", "cut", "reduce_tool_data"]
