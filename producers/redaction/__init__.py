"""Takes secrets out of events before they are stored. docs/reference/privacy.md says what is covered."""

from aer.producers.redaction.markers import MARKER, WITHHELD
from aer.producers.redaction.redactor import Redactor

__all__ = ["MARKER", "WITHHELD", "Redactor"]
