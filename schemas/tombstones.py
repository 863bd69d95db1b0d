"""What is kept of an erasure."""

from aer.schemas.fields import Micros, Record


class Tombstone(Record):
    """The SHA-256 of an erased id, since an id may itself be personal. subject is investigation, run or artifact."""

    subject: str
    digest: str
    investigation_digest: str
    erased_at: Micros
    requested_by: str | None = None
    reason: str | None = None
