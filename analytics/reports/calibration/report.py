"""Whether stated confidence matches how often verdicts are right."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Annotated, Any

from pydantic import Field

from aer.analytics.queries.population import GroupNames, ReportOptions
from aer.analytics.queries.runs import Row, RunFilter
from aer.analytics.reports.calibration.scores import Level, auroc, brier, ece, merged, thresholds, total
from aer.analytics.reports.parts.grouping import Grouping
from aer.analytics.reports.parts.report import Chart, Column, Coverage, Report, Table
from aer.analytics.reports.parts.wording import NO_RUNS, bounded, no_outcomes, share, spread
from aer.analytics.stats.intervals import wilson
from aer.sinks.clickhouse.results import Reader


class Options(ReportOptions):
    by: GroupNames = ()
    below: Annotated[float, Field(ge=0, le=1)] = 0.7
    accuracy: Annotated[float, Field(gt=0, le=1)] = 0.9


_TITLE = "Calibration"
_NO_CONFIDENCE = "No verdict states a confidence. Give one with run.record_verdict(confidence=...)."
_COVERAGE = "\nSELECT count() AS runs, count(confidence) AS stated FROM chosen"

# A level is checked by comparing, since floor would move doubles over its edge: 0.29 * 100 is less than 29.
_LEVELS = """, judged AS (
    SELECT groups, assumeNotNull(confidence) AS stated, assumeNotNull(outcome) AS score
    FROM chosen JOIN outcomes USING run_id WHERE confidence IS NOT NULL
), ties AS (
    SELECT
        {groups} AS shown, stated,
        count() AS n, countIf(score >= 0.5) AS n_right, n - n_right AS n_wrong,
        sum(score) AS scores, sum(pow(stated - score, 2)) AS errors, sum(pow(stated - score, 4)) AS error_squares
    FROM judged GROUP BY shown, stated
), ranked AS (
    SELECT
        *,
        sum(n_right) OVER surer - n_right / 2 AS right_above,
        sum(n_wrong) OVER surer - n_wrong / 2 AS wrong_above
    FROM ties WINDOW surer AS (PARTITION BY shown ORDER BY stated DESC ROWS UNBOUNDED PRECEDING)
)
SELECT
    shown,
    toUInt8(round(100 * stated) - (round(100 * stated) / 100 > stated)) AS percent,
    sum(n) AS runs, sum(n * stated) AS confidence, sum(scores) AS outcome,
    sum(errors) AS squared_error, sum(error_squares) AS squared_error_squares,
    sumIf(n, stated < {{below:Float64}}) AS doubted, sumIf(scores, stated < {{below:Float64}}) AS doubted_outcome,
    sum(n_right) AS right, sum(n_right * wrong_above * wrong_above) AS passed_squares,
    sum(n_wrong * right_above) AS beaten, sum(n_wrong * right_above * right_above) AS beaten_squares
FROM ranked GROUP BY shown, percent ORDER BY shown, percent"""

_RUNS = Column("runs", "runs", "count")
_MEANS = (Column("mean_confidence", "confidence", "share"), bounded("accuracy", "right"))
_SCORES = (bounded("ece", "ECE", "number"), bounded("brier", "Brier", "number"), bounded("auroc", "AUROC", "number"))
_DISAGREEMENT = (
    Column("runs_below", "runs below", "count"),
    bounded("disagreement_below", "disagreed with"),
    Column("runs_above", "other runs", "count"),
    bounded("disagreement_above", "others disagreed with"),
)
_THRESHOLD = (
    Column("threshold", "from confidence", "number"),
    Column("runs_kept", "runs kept", "count"),
    Column("share_kept", "share kept", "share"),
    bounded("accuracy_kept", "right"),
    Column("sample_threshold", "in this sample alone", "number"),
)
_NOTES = (
    "Brackets are 95% intervals, which treat runs as independent. Only assessed verdicts with a confidence count;",
    "if doubtful ones are assessed more often, these figures describe those and not the fleet.",
    "ECE is the mean gap between confidence and accuracy over ten bins, and chance inflates it in small samples.",
    "Brier is the mean squared gap. AUROC is how often a right verdict is surer than a wrong one; 0.5 is chance.",
)


def report(store: Reader, chosen: RunFilter, options: Options) -> Report:
    grouping = Grouping(options.by)
    population, parameters = grouping.population(chosen, options)
    sql = population + _LEVELS.format(groups=grouping.largest("judged"))
    groups: defaultdict[tuple[str, ...], list[Level]] = defaultdict(list)
    for row in store.query(sql, parameters | {"below": options.below}).records():
        groups[tuple(row.pop("shown"))].append(Level(**row))
    (have,) = store.query(population + _COVERAGE, parameters).records()

    everything = [level for levels in groups.values() for level in levels]
    note = grouping.note(total(groups.pop((), [])).runs)
    shown = sorted(groups.items(), key=lambda group: -total(group[1]).runs)
    rows = [
        grouping.cells(values) | _scored(levels, options) | auroc(total(levels)).named("auroc")
        for values, levels in shown
    ]
    bins = [grouping.cells(values) | _bin(one) for values, levels in shown for one in merged(levels, 10)]
    tables = _tables(grouping, rows, bins, options, note)
    if not have["runs"]:
        return Report(_TITLE, 0, tables, [NO_RUNS])

    overall = _scored(everything, options)
    coverage = [
        Coverage(have["stated"], have["runs"], "runs state a confidence"),
        Coverage(overall["runs"], have["runs"], "have an outcome as well"),
    ]
    if not everything:
        missing = no_outcomes(options.assessment, "run with a confidence") if have["stated"] else _NO_CONFIDENCE
        return Report(_TITLE, have["runs"], tables, [missing], coverage)
    findings = _findings(overall, options) + spread(grouping, rows, "ece", "ECE", "{:.3f}".format)
    return Report(_TITLE, have["runs"], tables, findings, coverage, _NOTES)


def _means(sums: Level) -> Row:
    mean = sums.confidence / sums.runs if sums.runs else None
    return {"runs": sums.runs, "mean_confidence": mean, **wilson(sums.outcome, sums.runs).named("accuracy")}


def _bin(sums: Level) -> Row:
    low, high = sums.percent / 100, (sums.percent + 10) / 100
    return {"bin": f"[{low:g}, {high:g}{']' if high == 1 else ')'}", "from": low, "to": high, **_means(sums)}


def _scored(levels: Sequence[Level], options: Options) -> Row:
    sums = total(levels)
    others, their_outcome = sums.runs - sums.doubted, sums.outcome - sums.doubted_outcome
    seen, sure = thresholds(levels, options.accuracy)
    kept = sure or Level()
    return {
        **_means(sums),
        **ece(levels).named("ece"),
        **brier(sums).named("brier"),
        "runs_below": sums.doubted,
        **wilson(sums.doubted - sums.doubted_outcome, sums.doubted).named("disagreement_below"),
        "runs_above": others,
        **wilson(others - their_outcome, others).named("disagreement_above"),
        "threshold": sure and sure.percent / 100,
        "runs_kept": kept.runs,
        "share_kept": sure and sure.runs / sums.runs,
        **wilson(kept.outcome, kept.runs).named("accuracy_kept"),
        "sample_threshold": seen and seen.percent / 100,
    }


def _tables(grouping: Grouping, rows: list[Row], bins: list[Row], options: Options, note: str | None) -> list[Table]:
    def leads(row: Row, least: float = 0.0, below: float | None = None) -> dict[str, Any]:
        bounds = {"confidence_from": least} | ({} if below is None else {"confidence_below": below})
        return grouping.leads_to(row) | bounds | ({"outcome": "any"} if options.assessment == "correct" else {})

    def bars(name: str) -> list[Chart]:
        return [Chart("bars", grouping.axis, name)] if grouping.names else []

    named = grouping.columns
    return [
        Table("scores", "Scores", [*named, _RUNS, *_MEANS, *_SCORES], rows, bars("ece"), [*map(leads, rows)], note),
        Table(
            "reliability",
            "Reliability: how often verdicts are right at each confidence",
            [*(named if grouping.names else ()), Column("bin", "bin"), _RUNS, *_MEANS],
            bins,
            [Chart("reliability", "mean_confidence", "accuracy", grouping.axis if grouping.names else None)],
            [leads(row, row["from"], row["to"] if row["to"] < 1 else None) for row in bins],
        ),
        Table(
            "disagreement",
            f"How often assessors disagree with verdicts below confidence {options.below:g}",
            [*named, *_DISAGREEMENT],
            rows,
            bars("disagreement_below"),
            [leads(row, below=options.below) for row in rows],
        ),
        Table(
            "threshold",
            f"The confidence from which verdicts are at least {_percent(options.accuracy)} right",
            [*named, *_THRESHOLD],
            rows,
            leads_to=[None if row["threshold"] is None else leads(row, row["threshold"]) for row in rows],
            note="A threshold is given only where it holds with 95% certainty, allowing for the others tried.",
        ),
    ]


def _findings(row: Row, options: Options) -> list[str]:
    stated = row["mean_confidence"]
    lean = ", so they are overconfident" * (stated > row["accuracy_high"])
    lean += ", so they are underconfident" * (stated < row["accuracy_low"])
    findings = [
        f"Verdicts are {stated:.1%} confident on average and {share(row, 'accuracy')} right{lean}. "
        f"ECE is {row['ece']:.3f} ({row['ece_low']:.3f} to {row['ece_high']:.3f})."
    ]
    if row["runs_below"]:
        others = f", against {share(row, 'disagreement_above')} of the rest" if row["runs_above"] else ""
        findings.append(
            f"Assessors disagree with {share(row, 'disagreement_below')} of verdicts below {options.below:g}{others}."
        )
    else:
        findings.append(f"No assessed verdict has a confidence below {options.below:g}.")
    target = f"at least {_percent(options.accuracy)} right"
    if row["threshold"] is not None:
        findings.append(
            f"From confidence {row['threshold']:g} up, verdicts are {target}: {row['share_kept']:.1%} of all."
        )
    elif row["sample_threshold"] is not None:
        findings.append(
            f"From confidence {row['sample_threshold']:g} up, these verdicts were {target}, "
            "but there are too few to rely on that."
        )
    else:
        findings.append(f"There is no confidence from which these verdicts, taken together, are {target}.")
    return findings


def _percent(value: float) -> str:
    return f"{100 * value:.10g}%"
