"""Which tool sequences and evidence chains precede wrong verdicts, for the same task and model."""

from typing import Annotated, Any

from pydantic import Field

from aer.analytics.queries.population import ReportOptions
from aer.analytics.queries.runs import Row, RunFilter
from aer.analytics.reports.parts.report import Chart, Column, Coverage, Report, Table
from aer.analytics.reports.patterns.queries import KINDS
from aer.analytics.reports.patterns.search import LEAST_RUNS, MOST_ARMS, MOST_PATTERNS, Pattern, Search
from aer.analytics.stats.adjustment import distinct_causes
from aer.analytics.stats.intervals import Estimate, share_difference, wilson
from aer.sinks.clickhouse.results import Reader

_MOST_WEIGHED = 60
_MOST_NAIVE = 10
_MOST_TOLD = 3
_NAMES = {
    "tools": "{}",
    "repeat": "calls a tool three times in a row",
    "no_tool": "calls no tool",
    "evidence": "cites {}",
    "whole_evidence": "cites only {}",
    "no_evidence": "cites no evidence",
    "one_step": "cites just one step",
    "missing_step": "cites a step that does not exist",
}
_COLUMNS = (
    Column("pattern", "Pattern"),
    Column("runs", "Runs", "count"),
    Column("wrong", "Wrong", "share"),
    Column("naive", "Naive", "points", "naive_low", "naive_high"),
    Column("adjusted", "Adjusted", "points", "adjusted_low", "adjusted_high"),
    Column("q", "q", "p"),
)
_EXAMPLES = Column("examples", "Wrong runs", "runs")
_NOTES = (
    "A run is wrong if its outcome is under 0.5. Naive is how many points more often runs with a pattern are wrong"
    " than all other runs, and Adjusted is the same among like runs. q allows for the number of patterns tested.",
    "A pattern that holds up may be a symptom rather than a cause, as when a lost agent searches again.",
)


class Options(ReportOptions):
    """The patterns report's options. `fdr` is the share of findings that may be chance."""

    fdr: Annotated[float, Field(gt=0, lt=1)] = 0.05


def report(store: Reader, chosen: RunFilter, options: Options) -> Report:
    search = Search(store, chosen, options)
    sizes = search.sizes
    obstacle = _obstacle(search, options)
    if not obstacle:
        search.test()
    significant = [pattern for pattern in search.patterns if pattern.q is not None and pattern.q <= options.fdr]
    causes, unweighed = _causes(search, significant, options.fdr)
    misleading = _misleading(search, significant)
    examples = search.examples([*(cause for cause, _ in causes), *misleading])
    found = [_row(search, cause, examples) | {"covers": _listed(others)} for cause, others in causes]
    naive = [_row(search, pattern, examples) | {"why": _why_not(search, pattern)} for pattern in misleading]
    charts = [Chart("intervals", "pattern", "adjusted")]
    tables = [
        Table(
            "patterns",
            "Patterns that precede wrong verdicts",
            (*_COLUMNS, _EXAMPLES, Column("covers", "Also accounts for")),
            found,
            charts,
            [_leads_to(cause, examples) for cause, _ in causes],
            f"{unweighed:,} weaker patterns also passed, and are not shown." if unweighed else None,
        ),
        Table(
            "naive",
            "Patterns that look bad but do not hold up",
            (*_COLUMNS, Column("why", "Why not")),
            naive,
            [Chart("intervals", "pattern", "naive"), *charts],
            [_leads_to(pattern, examples) for pattern in misleading],
        ),
    ]
    coverage = [
        Coverage(sizes["judged"], sizes["runs"], "runs have an outcome"),
        Coverage(sizes["with_tools"], sizes["judged"], "of those call a tool"),
        Coverage(sizes["with_evidence"], sizes["judged"], "cite evidence"),
        Coverage(search.repeats["in_tasks"], search.repeats["analysed"], "analysed share their task with another"),
    ]
    findings = [obstacle] if obstacle else [*_findings(search, found, options.fdr), _controls(search)]
    return Report(
        "Patterns before wrong verdicts", sizes["runs"], tables, findings, coverage, [*_NOTES, *_limits(search)]
    )


def _obstacle(search: Search, options: Options) -> str | None:
    if not search.sizes["runs"]:
        return "There are no runs to look at. Record or import some, or loosen the filters."
    if not search.sizes["judged"]:
        return (
            f"No run has an assessment called {options.assessment!r}, so none is known to be wrong; see `aer assess`."
        )
    if search.sizes["wrong"] in (0, search.sizes["judged"]):
        return (
            f"Every assessed run is {'wrong' if search.sizes['wrong'] else 'right'}, so there is nothing to contrast."
        )
    return None


def _causes(search: Search, significant: list[Pattern], fdr: float) -> tuple[list[tuple[Pattern, list[Pattern]]], int]:
    """Each distinct finding with the patterns that it accounts for, and how many were too weak to be weighed."""
    if len(significant) < 2:
        return [(pattern, []) for pattern in significant], 0
    # Of patterns that the very same runs show, the longest says most.
    ranked = sorted(
        significant, key=lambda p: (-round(p.effect.z if p.effect else 0, 6), KINDS.index(p.kind), -len(p.tools))
    )
    # One cause has many echoes, which must not take every place from a weaker cause.
    echoes = {p.id for at, p in enumerate(ranked) if any(_nested(p, stronger) for stronger in ranked[:at])}
    weighed = sorted(ranked, key=lambda pattern: pattern.id in echoes)[:_MOST_WEIGHED]
    allowance = fdr / sum(pattern.q is not None for pattern in search.patterns)
    picked = distinct_causes([p.effect for p in weighed if p.effect], search.overlaps(weighed), allowance)
    causes = [(weighed[pick], [weighed[at] for at in others]) for pick, others in picked.items()]
    return causes, max(0, len(ranked) - len(echoes) - _MOST_WEIGHED)


def _nested(one: Pattern, other: Pattern) -> bool:
    short, long = sorted((one.tools, other.tools), key=len)
    return bool(short) and any(long[at : at + len(short)] == short for at in range(len(long)))


def _misleading(search: Search, significant: list[Pattern]) -> list[Pattern]:
    """The patterns that are not significant, but that an unadjusted test would be surest of."""
    passed = {pattern.id for pattern in significant}
    bounds = {pattern.id: _naive(search, pattern).low or 0.0 for pattern in search.patterns if pattern.id not in passed}
    worst: list[Pattern] = []
    for pattern in sorted(search.patterns, key=lambda pattern: (-bounds.get(pattern.id, 0.0), len(pattern.tools))):
        if len(worst) < _MOST_NAIVE and bounds.get(pattern.id, 0.0) > 0 and not any(_nested(pattern, p) for p in worst):
            worst.append(pattern)
    return worst


def _naive(search: Search, pattern: Pattern) -> Estimate:
    others = wilson(search.repeats["wrong"] - pattern.wrongs, search.repeats["analysed"] - pattern.runs)
    return share_difference(wilson(pattern.wrongs, pattern.runs), others)


def _name(pattern: Pattern) -> str:
    return _NAMES[pattern.kind].format(" → ".join(pattern.tools))


def _listed(patterns: list[Pattern]) -> str | None:
    more = len(patterns) - _MOST_TOLD
    return "; ".join(map(_name, patterns[:_MOST_TOLD])) + f" and {more} more" * (more > 0) or None


def _row(search: Search, pattern: Pattern, examples: dict[int, list[str]]) -> Row:
    return {
        "pattern": _name(pattern),
        "runs": pattern.runs,
        "wrong": pattern.wrongs / pattern.runs,
        **_naive(search, pattern).named("naive"),
        **(pattern.effect.estimate if pattern.effect else Estimate()).named("adjusted"),
        "q": pattern.q,
        "examples": examples.get(pattern.id, [])[:_MOST_TOLD],
    }


def _leads_to(pattern: Pattern, examples: dict[int, list[str]]) -> dict[str, Any] | None:
    if pattern.kind == "tools":
        return {"tools": pattern.tools}
    return {"run_ids": examples[pattern.id]} if pattern.id in examples else None


def _why_not(search: Search, pattern: Pattern) -> str:
    fixed = "model" if search.design == "no_tasks" else "task or model"
    if pattern.effect is None:
        return f"cannot be told from {fixed}"
    if (pattern.effect.estimate.value or 0.0) < (_naive(search, pattern).value or 0.0) / 2:
        return f"mostly {fixed}"
    return "could be chance"


def _findings(search: Search, found: list[Row], fdr: float) -> list[str]:
    tested = sum(pattern.q is not None for pattern in search.patterns)
    if not search.patterns:
        return [f"No pattern is in {LEAST_RUNS} or more assessed runs, so there is too little to test."]
    if not tested:
        return ["No pattern could be tested: there are too few like runs of which some show it and some do not."]
    among = f"{tested:,} tested, at a false discovery rate of {100 * fdr:g}%"
    if not found:
        return [f"No pattern clearly precedes wrong verdicts ({among})."]
    count = "1 pattern precedes" if len(found) == 1 else f"{len(found)} patterns precede"
    return [f"{count} wrong verdicts ({among})."] + [
        f"{row['pattern']}: its {row['runs']:,} runs are wrong {100 * row['adjusted']:.0f} points more often than like"
        f" runs (95% interval {100 * row['adjusted_low']:.0f} to {100 * row['adjusted_high']:.0f})."
        for row in found[:_MOST_TOLD]
    ]


def _controls(search: Search) -> str:
    if search.design == "no_tasks":
        why = "too few runs share a task" if search.repeats["with_task"] else "no run names its task"
        like = "Like runs have the same agent and model."
        return f"Task could not be controlled, because {why}: a pattern may only mark hard work. {like}"
    alone = search.repeats["analysed"] - search.repeats["in_tasks"]
    how = (
        "have the same task, agent and model"
        if search.design == "cells"
        else "have the same task, with each model's own error rate taken out"
    )
    return f"Like runs {how}." + f" Runs with no other on their task ({alone:,}) count only in Naive." * bool(alone)


def _limits(search: Search) -> list[str]:
    analysed = search.repeats["analysed"]
    limits = {
        f"The counts are of a fixed sample of {analysed:,} assessed runs; filter to look closer.": search.sampled,
        f"Only the {MOST_PATTERNS:,} commonest patterns were looked at.": search.more_patterns,
        f"Beyond the {MOST_ARMS} commonest agents and models, the rest are not told apart.": search.more_arms,
        f"Only the first 256 calls of a run are read, and {search.sizes['cut']:,} made more.": search.sizes["cut"],
    }
    return [text for text, applies in limits.items() if applies]
