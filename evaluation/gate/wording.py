"""What the gate says, for the terminal, Markdown and JUnit to lay out. All of it may hold users' text."""

from collections.abc import Iterator
from typing import NamedTuple

from aer.analytics.reports.parts.report import Column, Table
from aer.evaluation.gate.cases import Case
from aer.evaluation.gate.decision import Gate, amount
from aer.evaluation.gate.diagnosis import Diagnosis, Side
from aer.evaluation.gate.regression import ScoreCheck


class Line(NamedTuple):
    label: str
    text: str
    is_diff: bool = False


def headline(gate: Gate) -> str:
    where = f" in {gate.experiment}" if gate.experiment else ""
    return f"{gate.candidate}{where}, against {gate.baseline}"


def method(gate: Gate) -> str:
    asked = gate.options
    beyond = f" by more than {asked.tolerance:g}" if asked.tolerance else ""
    if asked.strict:
        return f"Strict: a score fails if its mean falls{beyond}. No false-alarm rate is held."
    rate = f"An unchanged agent fails that at most {100 * asked.alpha:g}% of the time, over all scores."
    return (
        f"A score fails if its mean falls{beyond}, paired by case, and p is at most {asked.alpha:g}."
        f" {rate if gate.holds_alpha else 'No false-alarm rate is held.'} A critical case fails on any fall."
    )


def score_table(gate: Gate) -> Table:
    """The gate's scores as a table of text, since each score has its own unit."""
    names = ("score", "cases", "baseline", "candidate", "change [95% interval]", "p", "result")
    rows = [dict(zip(names, _cells(check), strict=True)) for check in gate.scores]
    return Table("scores", "Scores", [Column(name, name) for name in names], rows)


def _cells(check: ScoreCheck) -> tuple[str, ...]:
    def signed(value: float) -> str:
        return f"{100 * value:+.1f}" if check.is_share else f"{value:+,.4g}"

    interval = "" if check.low is None or check.high is None else f" [{signed(check.low)}, {signed(check.high)}]"
    return (
        *(check.name, f"{check.cases:,}", amount(check, check.baseline), amount(check, check.candidate)),
        f"{signed(check.change)}{' points' * check.is_share}{interval}",
        "<0.001" if check.p < 0.001 else f"{check.p:.3f}",
        "regressed" if check.regressed else "fell, not significantly" if check.fell else "held",
    )


def notable(gate: Gate) -> list[Case]:
    return [case for case in gate.cases if case.drops or case.fails]


def summary(case: Case) -> str:
    drops = ", ".join(f"{drop.score} {drop.baseline:.4g} → {drop.candidate:.4g}" for drop in case.drops)
    return ". ".join(filter(None, ("Critical" * case.critical, drops, case.why)))


def explanation(case: Case, shown: dict[str, str] | None = None) -> Iterator[Line]:
    """The lines that explain a case.

    `shown` remembers the case that each diff was first given for, so that it is given once.
    """
    found = case.diagnosis
    for label, run, side in (
        ("Baseline", case.baseline_run, found and found.baseline),
        ("Candidate", case.candidate_run, found and found.candidate),
    ):
        if run:
            yield Line(f"{label} run", run)
        if side:
            yield Line(f"{label} answer", side.answer or "(none)")
            if side.reason:
                yield Line(f"{label} scorer", side.reason)
    if found:
        for line in _trace(found):
            first = shown.setdefault(line.text, case.name) if line.is_diff and shown is not None else case.name
            yield line if first == case.name else Line(line.label, f"Changed as in the case {first}")


def _trace(found: Diagnosis) -> Iterator[Line]:
    yield Line("Parting", found.parting)
    if found.baseline.did or found.candidate.did:
        yield Line("Baseline there", _did(found.baseline))
        yield Line("Candidate there", _did(found.candidate))
    for alert in found.alerts:
        yield Line("Alert", f"{alert.rule}{' (in the baseline too)' * alert.in_baseline}: {alert.message}")
        if alert.answer:
            yield Line("Earlier answer", f"{alert.step_ids[0]}: {alert.answer}")
    if not found.alerts:
        yield Line("Alerts", "None")
    if found.prompt_diff:
        yield Line("System prompt", found.prompt_diff, is_diff=True)
    else:
        yield Line("System prompt", "Not recorded" if found.prompt_diff is None else "The same")
    if (tools := found.tools) is None or not (tools.added or tools.removed or tools.changed):
        yield Line("Tools", "Not recorded" if tools is None else "The same")
        return
    for label, names in (("Tools added", tools.added), ("Tools removed", tools.removed)):
        if names:
            yield Line(label, ", ".join(names))
    if tools.changed:
        yield Line("Tools changed", "\n".join(f" {name}:\n{diff}" for name, diff in tools.changed.items()), True)


def _did(side: Side) -> str:
    return f"{side.step or 'Its verdict'} {side.did}" if side.did else "Nothing more"
