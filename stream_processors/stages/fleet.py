"""The stage keyed by agent: drift in behaviour and in scores, and runs far beyond the norm. Imports take no part."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

from pydantic import BaseModel, Field

from aer.schemas.fields import DAY
from aer.schemas.monitoring import Alert, Contribution, RunSummary, ScoreChange
from aer.schemas.received import Received
from aer.schemas.topics import CONTRIBUTIONS
from aer.stream_processors.baselines import (
    DriftSettings,
    DriftState,
    Norms,
    NormSettings,
    beyond_norm,
    observe_drift,
)
from aer.stream_processors.baselines.quality import Quality, QualityWatch
from aer.stream_processors.rules import alert_id
from aer.stream_processors.stage import Output
from aer.stream_processors.stages.assembly import alert_outputs
from aer.stream_processors.stages.outcomes import not_yet_counted

KEEP_IDLE_DAYS = 90
MAX_SCORE_BASELINES = 16
_KEEP_UNSCORED_DAYS = 30
_REMEMBERED_OUTLIERS = 256
_WHOSE = {"agent", "agent_version", "model", "prompt_version"}


class AgentState(BaseModel):
    format: Literal[1]
    heard_at: int = 0
    counted: dict[str, int] = {}
    drift: DriftState = Field(default_factory=DriftState)
    firing: Alert | None = None
    norms: Norms = Field(default_factory=Norms)
    outliers: tuple[str, ...] = ()  # the latest alerts about them, so that a growing run raises just one
    quality: dict[str, Quality] = {}  # by evaluator, name and version


@dataclass
class Fleet:
    drift: DriftSettings
    norms: NormSettings

    name = "fleet"
    source = CONTRIBUTIONS
    message_type = Contribution
    state_type = AgentState

    def keys(self, message: Contribution) -> Sequence[str]:
        wanted = message.about != "outcome" or any(score.fresh for score in message.scores)
        return [message.run.agent] if wanted and not message.run.imported else []

    def apply(
        self, key: str, state: AgentState | None, messages: Sequence[Received[Contribution]]
    ) -> tuple[AgentState | None, list[Output]]:
        fresh, counted = not_yet_counted(messages, state.counted if state else {})
        if not fresh:
            return state, []
        news = [received.message for received in fresh]
        after = state.model_copy() if state else AgentState(format=1)
        after.counted, after.heard_at = counted, max(after.heard_at, *(each.heard_at for each in news))
        of_runs = [each for each in news if each.about != "outcome"]
        alerts = self._check_norms(after, of_runs) + self._check_drift(after, of_runs)
        return after, alert_outputs(alerts + self._check_quality(after, news))

    def due(self, state: AgentState) -> int:
        return state.heard_at + KEEP_IDLE_DAYS * DAY

    def expire(self, state: AgentState, now: int) -> tuple[None, list[Output]]:
        why = f"The agent has not run for {KEEP_IDLE_DAYS} days."
        of_scores = [ended for quality in state.quality.values() for ended in _ended(quality, now, why)]
        return None, alert_outputs(_ended(state, now, why) + of_scores)

    def _check_norms(self, state: AgentState, news: Sequence[Contribution]) -> list[Alert]:
        alerts = []
        norms = state.norms = state.norms.copied()
        for each in news:
            run = each.run
            message = beyond_norm(norms, run, self.norms)
            if message and (identity := alert_id(run.run_id, "beyond_norm")) not in state.outliers:
                state.outliers = (*state.outliers, identity)[-_REMEMBERED_OUTLIERS:]
                steps = [run.last_step_id] if run.last_step_id else []
                where = {"run_id": run.run_id, "investigation_id": run.investigation_id, "step_ids": steps}
                said = {"rule": "beyond_norm", "severity": self.norms.severity, "message": message}
                alerts.append(_alert(identity, run, each.heard_at, **said, **where))
            if each.about == "end":
                norms.learn(run)
        return alerts

    def _check_drift(self, state: AgentState, news: Sequence[Contribution]) -> list[Alert]:
        alerts = []
        state.drift, changes = observe_drift(
            state.drift, [each.run for each in news if each.about == "end"], self.drift
        )
        for change in changes:
            run = change.run
            if not change.resolved:
                said = {"rule": "drift", "severity": self.drift.severity, "message": change.message}
                state.firing = _alert(alert_id(run.agent, "drift", run.run_id), run, state.heard_at, **said)
                alerts.append(state.firing)
            elif state.firing is not None:
                at = max(run.time or state.heard_at, state.firing.raised_at)
                alerts.append(state.firing.model_copy(update={"resolved_at": at, "resolution": change.message}))
                state.firing = None
        return alerts

    def _check_quality(self, state: AgentState, news: Sequence[Contribution]) -> list[Alert]:
        alerts: list[Alert] = []
        watches = {key: QualityWatch(quality, self.drift) for key, quality in state.quality.items()}
        for each in news:
            if not watches and not each.scores:
                continue
            run, heard_at = each.run, each.heard_at
            for key, watch in list(watches.items()):
                if not self.drift.enabled:
                    alerts += _ended(watches.pop(key).state, heard_at, "Drift detection was switched off.")
                elif watch.state.heard_at + _KEEP_UNSCORED_DAYS * DAY < heard_at:
                    alerts += _ended(watches.pop(key).state, heard_at, f"No score came for {_KEEP_UNSCORED_DAYS} days.")
            for score in (score for score in each.scores if score.fresh and self.drift.enabled):
                if score.series not in watches:
                    alerts += self._begin(watches, score, heard_at)
                if (found := watches.get(score.series)) and (change := found.observe(run, score.value, heard_at)):
                    if change.resolved:
                        alerts += _ended(found.state, run.time or heard_at, change.message)
                        found.state.firing = None
                    else:
                        said = {"rule": "drift", "severity": self.drift.severity, "message": change.message}
                        identity = alert_id(run.agent, "drift", f"{score.series} {run.run_id}")
                        found.state.firing = _alert(identity, run, heard_at, **said)
                        alerts.append(found.state.firing)
        state.quality = {key: watch.state for key, watch in watches.items()}
        return alerts

    def _begin(self, watches: dict[str, QualityWatch], score: ScoreChange, at: int) -> list[Alert]:
        """Starts watching a version of an evaluator. It keeps the one before, since their watchers may overlap."""
        alerts = []
        states = {key: watch.state for key, watch in watches.items()}
        older = [key for key, old in states.items() if (old.evaluator, old.name) == (score.evaluator, score.name)]
        for key in older:
            alerts += _ended(states[key], at, "The evaluator has a new version, which starts a new baseline.")
            states[key].firing = states[key].fallen = None
        for key in older if len(watches) >= MAX_SCORE_BASELINES else older[:-1]:
            del watches[key]
        if len(watches) < MAX_SCORE_BASELINES:
            blank = Quality(evaluator=score.evaluator, name=score.name, version=score.version)
            watches[score.series] = QualityWatch(blank, self.drift)
        return alerts


def _ended(state: AgentState | Quality, at: int, why: str) -> list[Alert]:
    if state.firing is None:
        return []
    return [state.firing.model_copy(update={"resolved_at": max(at, state.firing.raised_at), "resolution": why})]


def _alert(identity: str, run: RunSummary, heard_at: int, **fields: Any) -> Alert:
    return Alert(alert_id=identity, raised_at=run.time or heard_at, **run.model_dump(include=_WHOSE), **fields)
