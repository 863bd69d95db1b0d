"""A message: one alert, a group of them or a resolution, before any format is chosen."""

import shlex
from collections.abc import Callable
from typing import Literal, Self, get_args

from pydantic import BaseModel, ConfigDict

from aer.producers.wording import shortened
from aer.schemas.digests import derived_id
from aer.schemas.fields import MAX_NAME_CHARS, SECOND
from aer.schemas.monitoring import Alert, Severity

Kind = Literal["raised", "grouped", "resolved"]

MINUTE = 60 * SECOND

_SAMPLE = 5
_MAX_TEXT_CHARS = 2_000
_MAX_STEP_IDS = 20
_SEVERITIES = get_args(Severity)


def rank(severity: Severity) -> int:
    return _SEVERITIES.index(severity)


def next_command(alert: Alert) -> str:
    if alert.run_id is None:
        return shlex.join(["aer", "ls", "--agent", alert.agent])
    return shlex.join(["aer", "show", *(["--"] if alert.run_id.startswith("-") else []), alert.run_id])


class Message(BaseModel):
    """What one webhook request says.

    `alerts` is the one alert, or a group's sample. `count`, `severity` and the times cover the whole group.
    """

    model_config = ConfigDict(frozen=True, defer_build=True)

    id: str
    kind: Kind
    alerts: list[Alert]
    count: int
    severity: Severity
    first_at: int
    last_at: int

    @classmethod
    def about(cls, alert: Alert, route: str, *, grouped: bool = False) -> Self:
        """The message for one alert.

        The id comes from the route and the first alert alone, so it is the same after a crash or in another file.
        """
        at = alert.raised_at if alert.resolved_at is None else alert.resolved_at
        kind: Kind = "resolved" if alert.resolved_at is not None else "grouped" if grouped else "raised"
        return cls(
            id=f"msg_{derived_id(route, kind, alert.alert_id)}",
            kind=kind,
            alerts=[_trimmed(alert)],
            count=1,
            severity=alert.severity,
            first_at=at,
            last_at=at,
        )

    def joined_by(self, alert: Alert) -> Self:
        """The group with one more alert.

        The sample is the first few, except that it always shows an alert of the group's severity.
        """
        worse = rank(alert.severity) > rank(self.severity)
        sampled = worse or len(self.alerts) < _SAMPLE
        return self.model_copy(
            update={
                "alerts": [*self.alerts[: _SAMPLE - 1], _trimmed(alert)] if sampled else self.alerts,
                "count": self.count + 1,
                "severity": alert.severity if worse else self.severity,
                "first_at": min(self.first_at, alert.raised_at),
                "last_at": max(self.last_at, alert.raised_at),
            }
        )

    def without(self, is_erased: Callable[[Alert], bool]) -> Self | None:
        """The message without its erased alerts.

        None if nothing else is left. A group whose examples are all erased is still sent, without their text.
        """
        kept = [alert for alert in self.alerts if not is_erased(alert)]
        count = self.count - len(self.alerts) + len(kept)
        blank: dict[str, object] = {
            "message": "(erased)",
            "run_id": "(erased)",
            "investigation_id": None,
            "step_ids": [],
        }
        alerts = kept or [self.alerts[0].model_copy(update=blank)]
        return self.model_copy(update={"alerts": alerts, "count": count}) if count else None

    @property
    def title(self) -> str:
        first = self.alerts[0]
        if self.kind == "grouped":
            noun = "alert" if self.count == 1 else "alerts"
            return f"[{self.severity}] {self.count:,} more {first.rule} {noun} from {first.agent}"
        return f"[{'resolved' if self.kind == 'resolved' else self.severity}] {first.rule} in {first.agent}"


def _trimmed(alert: Alert) -> Alert:
    """An alert with only the fields that this version knows, each of bounded size."""
    fields = {name: getattr(alert, name) for name in Alert.model_fields}
    for name, value in fields.items():
        if isinstance(value, str):
            fields[name] = _cut(value, _MAX_TEXT_CHARS if name in ("message", "resolution") else MAX_NAME_CHARS)
    fields["step_ids"] = [_cut(step_id, 100) for step_id in alert.step_ids[:_MAX_STEP_IDS]]
    return Alert(**fields)


def _cut(text: str, limit: int) -> str:
    return shortened(text, limit).encode(errors="replace").decode()  # UTF-8 cannot hold half a surrogate pair
