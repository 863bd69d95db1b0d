"""Learning a new version. Each is fitted afresh to the whole log, so corrections and erasures need no undoing."""

from collections import Counter

from aer.analytics.reports.parts.report import Column, Report, Table
from aer.evaluation.policy.log import Log
from aer.evaluation.policy.reinforce import Design
from aer.evaluation.policy.saved import SavedPolicy
from aer.evaluation.policy.versions import Definition, Version
from aer.schemas.errors import BadInput

_SAMPLED = 2_000
_COLUMNS = (
    Column("option", "option"),
    Column("cost", "cost", "number"),
    Column("logged", "logged choices", "count"),
    Column("preferred", "now rated highest in", "share"),
    Column("version", "version", "count"),
)


def learn(saved: SavedPolicy, definition: Definition, log: Log) -> Report:
    version = saved.latest(definition)
    if version.frozen:
        raise BadInput(f"the policy {saved.name} is frozen; `aer policy freeze {saved.name} --undo` lets it learn")
    if not log.episodes:
        said = f"{nothing_logged(definition, log)} Version {version.number} stands."
    elif (digest := log.digest(definition)) == version.log_digest:
        said = f"Nothing has changed since version {version.number}, which learned from {version.runs:,} runs."
    else:
        learned = Design(definition, log.episodes).version()
        until = max(episode.time for episode in log.episodes)
        version = saved.add(learned.model_copy(update={"log_digest": digest, "until": until}), after=version)
        said = f"Saved version {version.number}, learned from {version.runs:,} runs."
    findings = [said, *(f"Warning: {warning}" for warning in log.warnings)]
    return Report(f"Policy {saved.name}", log.runs, [_preferences(definition, version, log)], findings, log.coverage)


def nothing_logged(definition: Definition, log: Log) -> str:
    if not log.runs:
        return "No chosen run has a choice of this policy: pass run= to choose(), or call the choice's record(run)."
    if log.frozen:
        return "Every usable run was made while the policy was frozen, and so says nothing of the other options."
    return f"No finished run that it chose for has a usable assessment named {definition.reward}."


def _preferences(definition: Definition, version: Version, log: Log) -> Table:
    picks = [pick for episode in log.episodes for pick in episode.picks]
    rated = [version.scores(pick.context, definition.options) for pick in picks[-_SAMPLED:]]
    logged = Counter(pick.option for pick in picks)
    preferred = Counter(scores.index(max(scores)) for scores in rated if max(scores) > min(scores))
    rows = [
        {
            "option": option,
            "cost": definition.costs.get(option, 0.0),
            "logged": logged[option],
            "preferred": preferred[at] / len(rated) if rated else None,
            "version": version.number,
        }
        for at, option in enumerate(definition.options)
    ]
    return Table("options", "Options", _COLUMNS, rows, note=f"Shares are of the latest {len(rated):,} logged contexts.")
