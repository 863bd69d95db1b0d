"""How often agents plan again, after which step, on what trigger, and with what result."""

from collections import defaultdict
from collections.abc import Sequence

from aer.analytics.queries.population import GroupNames, ReportOptions
from aer.analytics.queries.runs import Row, RunFilter
from aer.analytics.reports.parts.grouping import MOST_GROUPS, Grouping
from aer.analytics.reports.parts.report import Chart, Column, Coverage, Report, Table
from aer.analytics.reports.parts.wording import NO_RUNS, bounded, no_outcomes, share, spread
from aer.analytics.stats.intervals import share_difference, wilson
from aer.sinks.clickhouse.results import Reader


class Options(ReportOptions):
    by: GroupNames = ()


_TITLE = "Re-plans"
_MOST_TRIGGERS = 10
_LAST_COUNTED = 10

# Each run is counted once, at its first re-plan. So a run that thrashes cannot outweigh the rest, and intervals hold.
_SUMS = """, replanned AS (
    SELECT run_id FROM chosen WHERE plan_count > 1
), second_plans AS (
    WITH arraySort(groupArray((seq, revision_trigger)))[2] AS second
    SELECT run_id, second.1 AS plan_seq, second.2 AS named
    FROM plans WHERE run_id IN replanned GROUP BY run_id HAVING count() > 1
), failures AS (
    SELECT run_id, step_id, argMin(tool, position) AS failed_tool, argMin(leftUTF8(error, 120), position) AS failure
    FROM tool_calls WHERE error IS NOT NULL AND run_id IN replanned GROUP BY run_id, step_id
), triggers AS (
    -- The step that the plan names, or else the last one before it.
    WITH ifNull(step_id = named, false) AS is_named, (is_named, seq) AS priority
    SELECT
        run_id, max(is_named) AS trigger_named, toNullable(argMax(sequence, priority)) AS after_step,
        argMax(ifNull(nullIf(failed_tool, ''), tools[1]), priority) AS tool,
        argMax(leftUTF8(coalesce(failure, error, ''), 120), priority) AS trigger_error,
        argMax(leftUTF8(ifNull(observation, ''), 120), priority) AS trigger_observation
    FROM steps JOIN second_plans USING run_id LEFT JOIN failures USING (run_id, step_id)
    WHERE is_named OR seq < plan_seq GROUP BY run_id
)
SELECT
    facet.1 AS about, facet.2 AS key, if(min(facet.3) = max(facet.3), min(facet.3), key[1]) AS text,
    count() AS runs, countIf(plan_count > 0) AS planned, countIf(plan_count > 1) AS revised,
    countIf(after_step = 1) AS after_first, countIf(trigger_named) AS named, countIf(trigger_error != '') AS errors,
    countIf(outcome, plan_count > 1) AS revised_assessed, sumIf(outcome, plan_count > 1) AS revised_right,
    countIf(outcome, plan_count = 1) AS kept_assessed, sumIf(outcome, plan_count = 1) AS kept_right,
    groupArraySortedIf(20)(run_id, plan_count > 1) AS examples
FROM chosen LEFT JOIN outcomes USING run_id LEFT JOIN triggers USING run_id
ARRAY JOIN arrayConcat([('all', [], ''), ('group', {groups}, '')], if(plan_count < 2, [], [
    ('step', [toString(least(ifNull(after_step, 0), {last}))], ''),
    ('times', [toString(least(plan_count - 1, {last}))], ''),
    ('tool', [tool], tool),
    ('error', [replaceRegexpAll(trigger_error, '[0-9]+', '#')], trigger_error),
    ('observation', [replaceRegexpAll(trigger_observation, '[0-9]+', '#')], trigger_observation)
])) AS facet
GROUP BY about, key ORDER BY about, runs DESC, key LIMIT {most} BY about"""

_CALLERS = """
SELECT tool, count() AS runs FROM chosen ARRAY JOIN arrayIntersect(tools, {triggers:Array(String)}) AS tool
WHERE plan_count > 0 GROUP BY tool"""

_OF_CALLERS = bounded("share_of_callers", "of runs that call it")
_TOOL_NOTE = f"The {_MOST_TRIGGERS} commonest. Of a step's several calls, the first to fail, or else the first."
_NOTES = (
    "Brackets are 95% intervals. Rates are among runs that recorded a plan, and every later plan is a re-plan.",
    "Steps and triggers are those of each run's first re-plan: the step it names, or else the step before it.",
    "Runs often re-plan because they are in trouble, so outcomes here do not show what re-planning causes.",
)


def report(store: Reader, chosen: RunFilter, options: Options) -> Report:
    grouping = Grouping(options.by)
    population, parameters = grouping.population(chosen, options)
    largest = grouping.largest("(SELECT groups FROM chosen WHERE plan_count > 0)")
    sql = population + _SUMS.format(groups=largest, last=_LAST_COUNTED, most=MOST_GROUPS + 1)
    sums: defaultdict[str, list[Row]] = defaultdict(list)
    for row in store.query(sql, parameters).records():
        sums[row["about"]].append(row)
    total = sums["all"][0] if sums["all"] else defaultdict(int)

    groups = [grouping.cells(row["key"]) | _rates(row) for row in sums["group"] if row["key"]]
    steps, times = (_numbered(sums[about], about, total["revised"]) for about in ("step", "times"))
    tools, errors, seen = (_texts(sums[about], about, total["revised"]) for about in ("tool", "error", "observation"))
    if tools:
        names = {"triggers": [row["tool"] for row in tools]}
        callers = {row[0]: row[1] for row in store.query(population + _CALLERS, parameters | names).rows}
        for row in tools:  # a long run's row lists only its first tools
            row |= wilson(row["runs"], max(row["runs"], callers.get(row["tool"], 0))).named("share_of_callers")
    alike = (
        f"The top {_MOST_TRIGGERS}, by their first 120 characters. Those that differ only in numbers are one, with #."
    )
    tables = [
        *_by_group(grouping, groups, sum(row["planned"] for row in sums["group"] if not row["key"])),
        _breakdown("steps", "After which step", Column("step", "after step"), steps),
        _breakdown("tools", "The triggering step's tool", Column("tool", "tool"), tools, _TOOL_NOTE, _OF_CALLERS),
        _breakdown("errors", "The triggering step's error", Column("error", "error"), errors, alike),
        _breakdown("observations", "What it observed", Column("observation", "observation"), seen, alike),
        _breakdown("times", "How many times a run re-planned", Column("times", "re-plans"), times),
    ]
    if not total["runs"]:
        return Report(_TITLE, 0, tables, [NO_RUNS])
    coverage = [Coverage(total["planned"], total["runs"], "runs recorded a plan")]
    if not total["planned"]:
        return Report(_TITLE, total["runs"], tables, ["No run has a plan. Record plans with run.log_plan()."], coverage)
    coverage.append(Coverage(total["revised_assessed"] + total["kept_assessed"], total["planned"], "have an outcome"))
    if total["revised"]:
        coverage.append(Coverage(total["named"], total["revised"], "that re-planned name the trigger"))
    findings = _findings(total, tools, options)
    findings += spread(grouping, groups, "replan_rate", "Re-planning", size="planned")
    return Report(_TITLE, total["runs"], tables, findings, coverage, _NOTES)


def _rates(sums: Row) -> Row:
    revised, kept = (wilson(sums[f"{side}_right"] or 0, sums[f"{side}_assessed"]) for side in ("revised", "kept"))
    return {
        "runs": sums["runs"],
        "planned": sums["planned"],
        "replanned": sums["revised"],
        **wilson(sums["revised"], sums["planned"]).named("replan_rate"),
        **wilson(sums["after_first"], sums["planned"]).named("after_first_step"),
        "assessed_replanned": sums["revised_assessed"],
        "assessed_kept": sums["kept_assessed"],
        **revised.named("outcome_replanned"),
        **kept.named("outcome_kept"),
        **share_difference(revised, kept).named("difference"),
    }


def _part(sums: Row, revised: int) -> Row:
    return {
        "runs": sums["runs"],
        **wilson(sums["runs"], revised).named("share"),
        **wilson(sums["revised_right"] or 0, sums["revised_assessed"]).named("outcome_rate"),
        "example": sums["examples"][0],
        "examples": sums["examples"],
    }


def _numbered(sums: Sequence[Row], name: str, revised: int) -> list[Row]:
    words = {"0": "before any", str(_LAST_COUNTED): f"{_LAST_COUNTED}+"}
    in_order = sorted(sums, key=lambda row: int(row["key"][0]))
    return [{name: words.get(row["key"][0], row["key"][0])} | _part(row, revised) for row in in_order]


def _texts(sums: Sequence[Row], name: str, revised: int) -> list[Row]:
    return [{name: row["text"]} | _part(row, revised) for row in sums if row["text"]][:_MOST_TRIGGERS]


def _breakdown(name: str, title: str, key: Column, rows: list[Row], note: str | None = None, *more: Column) -> Table:
    shares = (bounded("share", "of runs that re-plan"), *more, bounded("outcome_rate", "outcome"))
    columns = [key, Column("runs", "runs", "count"), *shares, Column("example", "example", "run")]
    leads = [{"run_ids": row.pop("examples")} for row in rows]
    return Table(name, title, columns, rows, [Chart("bars", key.name, "share")], leads, note)


def _by_group(grouping: Grouping, rows: list[Row], left_out: int) -> list[Table]:
    rates = (
        Column("runs", "runs", "count"),
        Column("planned", "planned", "count"),
        Column("replanned", "re-planned", "count"),
        bounded("replan_rate", "re-plan"),
        bounded("after_first_step", "after the first step"),
    )
    results = (
        Column("assessed_replanned", "re-planned", "count"),
        bounded("outcome_replanned", "their outcome"),
        Column("assessed_kept", "kept the plan", "count"),
        bounded("outcome_kept", "outcome if kept"),
        bounded("difference", "difference", "points"),
    )
    named, axis = grouping.columns, grouping.axis
    leads = [grouping.leads_to(row) | {"replanned": True} for row in rows]
    bars = [Chart("bars", axis, "replan_rate"), Chart("bars", axis, "after_first_step")] if grouping.names else []
    judged = [number for number, row in enumerate(rows) if row["assessed_replanned"]]
    return [
        Table("rates", "How often runs re-plan", [*named, *rates], rows, bars, leads, grouping.note(left_out)),
        Table(
            "results",
            "How assessed runs turned out",
            [*named, *results],
            [rows[number] for number in judged],
            [Chart("intervals", axis, "difference")],
            [leads[number] for number in judged],
        ),
    ]


def _findings(total: Row, tools: Sequence[Row], options: Options) -> list[str]:
    row = _rates(total)
    if not total["revised"]:
        return [f"No run changed its plan; the rate is probably under {row['replan_rate_high']:.1%}."]
    tool = f" The commonest trigger is a call to {tools[0]['tool']} ({tools[0]['share']:.1%})." if tools else ""
    findings = [
        f"{share(row, 'replan_rate')} of runs with a plan re-plan, and {share(row, 'after_first_step')} "
        "do so after the first step.",
        f"The triggering step had an error in {total['errors'] / total['revised']:.1%} of runs that re-plan.{tool}",
    ]
    if row["difference"] is not None:
        clear = row["difference_low"] > 0 or row["difference_high"] < 0
        verdict = "a difference, which need not be an effect of re-planning" if clear else "no clear difference"
        findings.append(
            f"The outcome is {row['outcome_replanned']:.1%} for runs that re-plan and {row['outcome_kept']:.1%} "
            f"for runs that keep their plan: {verdict}."
        )
    elif not total["revised_assessed"] + total["kept_assessed"]:
        findings.append(no_outcomes(options.assessment))
    return findings
