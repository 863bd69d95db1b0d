"""The redaction, capture mode and signing key that apply to every event before it reaches the spool."""

from dataclasses import dataclass, field, replace
from typing import Any

from aer.producers.capture import Capture, reduce_tool_data
from aer.producers.redaction import Redactor
from aer.producers.redaction.callback import recording_from_callback

DEFAULT_CAPTURE_LIMIT = 2_048


@dataclass(frozen=True)
class Privacy:
    """What is removed from events, and how they are signed.

    With no arguments it changes nothing. `Settings.privacy` gives the one that a user chose.
    """

    signing_key: str | None = field(default=None, repr=False)
    redactor: Redactor | None = None
    capture: Capture = "full"
    capture_limit: int = DEFAULT_CAPTURE_LIMIT

    def for_new_event(self) -> "Privacy":
        """The privacy for an event recorded now: inside the user's redaction callback, all text is withheld."""
        return self.withholding() if recording_from_callback() else self

    def withholding(self) -> "Privacy":
        """A copy that keeps no text. Nor does it keep digests of raw data, which would be those of the marker."""
        return replace(self, redactor=(self.redactor or Redactor()).withholding(), capture="full")

    def apply(self, datum: dict[str, Any]) -> bool:
        """Redacts and reduces a dumped event in place; False if it is as it was. Digests are taken after redaction."""
        changed = self.redactor is not None and self.redactor.payload(datum["payload"])
        if self.capture == "full":
            return changed
        reduce_tool_data(datum, self.capture_limit if self.capture == "truncated" else None)
        return True

    def message(self, text: str) -> str:
        """Redacts a warning or notice, which may quote what it is about."""
        return self.redactor.message(text) if self.redactor else text


UNCHANGED = Privacy()
