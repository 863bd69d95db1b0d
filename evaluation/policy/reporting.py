"""The offline estimate, as a report."""

import numpy as np

from aer.analytics.reports.parts.report import Column, Report, Table
from aer.analytics.stats.intervals import Estimate
from aer.evaluation.policy.estimating import FOLDS, Estimator, Valued, plain_mean
from aer.evaluation.policy.learning import nothing_logged
from aer.evaluation.policy.log import Log
from aer.evaluation.policy.versions import Definition, Version

_COLUMNS = (
    Column("policy", "policy"),
    Column("value", "value", "number", "value_low", "value_high"),
    Column("gain", "gain over logged", "number", "gain_low", "gain_high"),
    Column("effective_runs", "effective runs", "count"),
    Column("warning", "warning"),
)


def estimate_report(definition: Definition, version: Version, log: Log) -> Report:
    valued: dict[str, Valued] = {}
    if log.episodes:
        estimator = Estimator(definition, log.episodes)
        valued["learned, frozen"], valued["learned, exploring"] = estimator.learned(version if version.frozen else None)
        valued |= {"logged": estimator.logged(), "uniform": estimator.uniform()}
        valued |= {f"always {option}": estimator.always(option) for option in definition.options}
        findings = [_verdict(valued["learned, frozen"]), _subject(definition, version, log)]
    else:
        findings = [nothing_logged(definition, log)]
    if log.frozen:
        values = np.array([episode.returns(definition.costs)[0] for episode in log.frozen])
        valued["logged while frozen"] = Valued(plain_mean(values), Estimate(), len(values), None)
    rows = [
        {"policy": name, **value.named("value"), **gain.named("gain"), "effective_runs": round(runs), "warning": doubt}
        for name, (value, gain, runs, doubt) in valued.items()
    ]
    method = (
        f"A run's value is its {definition.reward} less its options' costs. Self-normalised importance sampling over"
        f" whole runs, cross-fitted in {FOLDS} folds, with 95% intervals. It holds for work like that in the log."
    )
    findings += [f"Warning: {warning}" for warning in log.warnings]
    table = Table("estimates", "Mean value of a run", _COLUMNS, rows)
    return Report(f"Policy {definition.name}, estimated offline", log.runs, [table], findings, log.coverage, [method])


def _verdict(learned: Valued) -> str:
    gain, low, high = learned.gain
    if learned.doubt or gain is None or low is None or high is None:
        reason = learned.doubt or "every run has the same value"
        return f"Warning: The log cannot support an estimate of the learned policy: {reason}. Log more runs."
    how = "better than" if low > 0 else "worse than" if high < 0 else "not clearly different from"
    return f"Frozen, the learned policy would be {how} the logged one: {gain:+.3g} a run [{low:+.3g}, {high:+.3g}]."


def _subject(definition: Definition, version: Version, log: Log) -> str:
    if not version.frozen:
        if version.log_digest == log.digest(definition):
            return f"This is version {version.number}."
        return f"This is what `aer policy learn` would make of these runs, and not the saved version {version.number}."
    earlier = Log([episode for episode in log.episodes if episode.time <= version.until])
    if not earlier.episodes or version.log_digest == earlier.digest(definition):
        return f"This is version {version.number}, which is frozen."
    return (
        f"Warning: The runs that version {version.number} learned from are not these, or were assessed since, so this"
        " is partly the estimate of a refit. For that version alone, choose only runs that began after it learned."
    )
