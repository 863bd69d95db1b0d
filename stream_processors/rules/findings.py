"""What a rule finds, and the alert that it becomes."""

from collections.abc import Sequence
from dataclasses import dataclass

from aer.schemas.digests import derived_id
from aer.schemas.events import Event
from aer.schemas.fields import MAX_NAME_CHARS
from aer.schemas.monitoring import Alert, Severity
from aer.stream_processors.run_tally import RunTally

MAX_STEP_IDS = 20
MAX_MESSAGE_CHARS = 1_000


@dataclass(frozen=True)
class Finding:
    """What a rule found.

    `message` is one sentence that a person can act on, and `step_ids` are the steps that show it.
    """

    message: str
    step_ids: Sequence[str] = ()
    severity: Severity | None = None


def to_alert(rule: str, finding: Finding, severity: Severity, run: Event | RunTally, at: int, silent: bool) -> Alert:
    return Alert(
        alert_id=derived_id(run.run_id or "", rule),
        rule=rule,
        severity=finding.severity or severity,
        message=one_line(finding.message, MAX_MESSAGE_CHARS),
        agent=run.agent or "",
        agent_version=run.agent_version,
        model=run.model,
        prompt_version=run.prompt_version,
        run_id=run.run_id,
        investigation_id=run.investigation_id,
        step_ids=[_encodable(step[:MAX_NAME_CHARS]) for step in list(dict.fromkeys(finding.step_ids))[:MAX_STEP_IDS]],
        raised_at=at,
        silent=silent,
    )


def quote(text: str, chars: int = 60) -> str:
    return f'"{one_line(text, chars)}"'


def one_line(text: str, chars: int) -> str:
    """Makes a text one short line with no control characters, because it ends up in terminals and chat messages."""
    start = text[: chars * 4]
    line = " ".join(start.split())
    if not line.isprintable():
        line = " ".join("".join(char if char.isprintable() else " " for char in line).split())
    return line if len(line) <= chars and len(start) == len(text) else line[: chars - 1].rstrip() + "…"


def _encodable(text: str) -> str:
    return text.encode(errors="replace").decode()
