"""A run told as a story: what set it off, what it knew, what it did and why, and what it concluded."""

from collections.abc import Mapping, Sequence
from typing import Any

from rich.console import RenderableType

from aer.analytics.queries.branches import forks_of
from aer.analytics.queries.run_record import Folded, RunRecord, amend
from aer.cli.read.story.branches import tell_branches, tell_choices, untold
from aer.cli.read.story.page import Page, duration, joined
from aer.cli.read.story.steps import cite, parsed, spending, tell_losses, tell_step
from aer.evaluation.variants import REPLAY_OF
from aer.producers.wording import counted, printable
from aer.schemas.events import Amended, Artifact, Closed, Event, Plan, Progress, Started, Step, Verdict
from aer.schemas.parts import Authority
from aer.sinks.clickhouse.assessed_runs import standing_assessments

__all__ = ["printable", "tell"]

Row = Mapping[str, Any]
_STATUS_STYLES = {"completed": "green", "failed": "red", "abandoned": "yellow"}
_MOST_RELATED = 20


def tell(
    run: Row, events: Sequence[Event], related: Sequence[Row], alerts: Sequence[Row] = (), *, full: bool = False
) -> RenderableType:
    """Lays out a run as a story.

    The rows are of the runs and alerts views. `events` are in seq order, then assessments in time order.
    """
    page, record = Page(full=full), RunRecord(events)
    _introduce(page, run, record)
    _tell_alerts(page, alerts, record)
    if record.started and isinstance(started := record.started.payload, Started):
        _tell_authority(page, started.authority)
        _tell_context(page, started)
        tell_losses(page, record.started)
    else:
        page.section("Authority and context")
        page.note("Unknown: the event that started the run is missing.")
    _tell_course(page, run, record, set(filter(None, map(_lost_answer, alerts))))
    tell_branches(page, record)
    tell_choices(page, record)
    _tell_verdict(page, run, record)
    _tell_assessments(page, events)
    _tell_related(page, run, related)
    return page


def _introduce(page: Page, run: Row, record: RunRecord) -> None:
    page.heading(f"Run {run['run_id']}")
    named = (f"{name} {run[key]}" for name, key in (("model", "model"), ("prompt", "prompt_version")) if run.get(key))
    page.field("agent", joined(joined(run["agent"], run.get("agent_version"), by=" "), *named))
    page.field("working on", joined(run["investigation_id"], run.get("task") and f"task {run['task']}"))
    page.field("status", run["status"], _STATUS_STYLES.get(run["status"], ""))
    page.field("time", joined(run.get("started_at") or "start not recorded", duration(run.get("duration_ms"))))
    counts = (counted(run[f"{name}_count"], name.replace("_", " ")) for name in ("plan", "step", "tool_call"))
    page.field("work", joined(*counts))
    page.field("spent", joined(*spending(run.get("tokens_input"), run.get("tokens_output"), run.get("cost"))))
    page.field("labels", joined(*(f"{name}={value}" for name, value in (run.get("labels") or {}).items())))
    if run.get("source") == "pairs":
        page.field("origin", "texts from `aer evaluator import`")
    elif run.get("origin", "live") != "live":
        page.field("origin", joined(run["origin"], run.get("source"), by=" from "))
    if missing := max(record.missing, run.get("missing_events") or 0):
        page.field("incomplete", f"{counted(missing, 'event')} missing, so its totals are partial", "yellow")


def _tell_alerts(page: Page, alerts: Sequence[Row], record: RunRecord) -> None:
    if alerts:
        page.section("Alerts")
    for alert in alerts:
        page.field(alert["severity"], f"{alert['rule']}: {alert['message']}")
        page.field("  see", joined(*alert["step_ids"]) or None)
        if lost := record.by_id.get(_lost_answer(alert) or ""):
            page.field("lost answer", lost.step.agent_message, "bold")


def _lost_answer(alert: Row) -> str | None:
    """The step whose answer the user never saw."""
    return next(iter(alert["step_ids"]), None) if alert["rule"] == "answer_overwritten" else None


def _tell_authority(page: Page, authority: Authority | None) -> None:
    page.section("On whose authority")
    if authority is None:
        return page.note("Not recorded.")
    links = (joined(link.principal, link.type and f"({link.type})", by=" ") for link in authority.authority_chain)
    page.field("granted by", authority.delegated_by)
    page.field("mechanism", authority.delegation_mechanism)
    page.field("chain", joined(*links, by=" → "))
    scope = authority.permissions_scope
    return page.field("permissions", "not stated" if scope is None else joined(*scope) or "none")


def _tell_context(page: Page, started: Started) -> None:
    page.section("With what context")
    snapshot, trigger = started.context_snapshot, started.trigger
    sources = snapshot.retrieval_context.sources if snapshot and snapshot.retrieval_context else []
    system = snapshot.system_context if snapshot else None
    if trigger:
        origin = joined(trigger.source, trigger.reference, trigger.severity and f"severity {trigger.severity}")
        page.field("trigger", joined(trigger.summary, origin, by="\n"))
    if started.parent_run_id:
        link = "replay of" if started.labels.get(REPLAY_OF) == started.parent_run_id else "started by"
        page.field(link, joined(f"run {started.parent_run_id}", started.parent_step_id, by=" at "))
    for source in sources:
        amounts = ((source.chunks_retrieved, "chunk"), (source.total_tokens, "token"))
        size = joined(*(counted(number, noun) for number, noun in amounts if number is not None))
        page.field("retrieved", joined(joined(source.type, source.query, by=": "), size and f"({size})", by=" "))
        page.data("  chunks", joined(*source.chunk_ids))
    page.data("system", system)
    page.data("prompt", started.system_prompt)
    page.data("tools", started.tool_definitions if page.full else _tool_names(started.tool_definitions))
    parts = {
        "trigger": trigger,
        "retrieval": sources,
        "system context": system,
        "system prompt": started.system_prompt,
        "tool definitions": started.tool_definitions,
    }
    if absent := [name for name, part in parts.items() if not part]:
        nothing = len(absent) == len(parts) and not started.parent_run_id
        page.note("Not recorded." if nothing else f"Not recorded: {joined(*absent)}.")


def _tool_names(definitions: str | None) -> str | None:
    """The names in OpenAI's or Anthropic's form of tool definitions. Any other form is shown as it is."""
    try:
        names = joined(*(tool.get("function", tool)["name"] for tool in parsed(definitions)))
    except (AttributeError, KeyError, TypeError):
        return definitions
    return f"{names} (--full shows their definitions)" if names else "none"


def _tell_course(page: Page, run: Row, record: RunRecord, lost_answers: set[str]) -> None:
    page.section("What it did, and why")
    if not record.by_id:
        page.note("No steps were recorded.")
    elif not any(isinstance(event.payload, Plan) for event in record.chain.values()):
        page.note("No plan was recorded.")
    expected, closed, task = 1, False, None
    if hidden := untold(page, forks_of(record.chain.values())):
        page.note(f"(Not told here: {len(hidden):,} of the branches, which were not kept; --full tells them)")
    for seq, event in record.chain.items():
        if seq > expected:
            span = joined(expected, seq - 1 > expected and seq - 1, by=" to ")
            page.heading(f"! {counted(seq - expected, 'event')} missing here (seq {span})", "yellow")
        expected = seq + 1
        match payload := event.payload:
            case Step() | Progress() | Artifact() if payload.branch in hidden:
                continue
            case Step() | Progress() if seq in record.by_seq:
                tell_step(page, record.by_seq[seq], joined(payload.step_id, payload.branch, by=" on "))
                if payload.step_id in lost_answers:
                    page.field("lost answer", "What the agent said here was replaced as its final output.", "yellow")
                continue
            case Amended() if payload.step_id not in record.by_id:
                orphan = Folded(amend(Step(step_id=payload.step_id, sequence=0), payload), [event])
                tell_step(page, orphan, f"Amendment to {payload.step_id}, which is not in the record")
                continue
            case Plan():
                _tell_plan(page, payload, record)
            case Verdict() if event is not record.verdict:
                page.heading("An earlier verdict, later replaced")
                _tell_conclusion(page, payload)
            case Artifact() if payload.is_output:
                place = joined(payload.media_type, payload.step_id, payload.branch and f"on {payload.branch}")
                page.heading(joined(f"Saved {payload.name or payload.artifact_id}", place and f"({place})", by=" "))
                page.data("task", payload.task if page.full or payload.task != task else None)
                task = payload.task
                page.data("content", payload.content)
            case Closed():
                closed = True
                page.heading(f"The run {payload.status}", f"bold {_STATUS_STYLES[payload.status]}")
                page.field("user said", payload.user_message)
                page.field("error", payload.error, "red")
            case _:
                continue
        tell_losses(page, event)
    if not closed:
        endings = {"running": "Still running", "abandoned": "The run went silent and never closed"}
        page.heading(endings.get(run["status"], "The event that closed the run is missing"), "yellow")


def _tell_plan(page: Page, plan: Plan, record: RunRecord) -> None:
    replaced = "" if plan.supersedes is None else f" replaces plan {plan.supersedes}"
    page.heading(f"Plan {plan.plan_version}{replaced}", "bold magenta")
    if plan.revision_trigger:
        cite(page, "changed by", plan.revision_trigger, record)
    elif replaced:
        page.field("changed by", "not recorded", "dim")
    page.field("rationale", plan.rationale or "not recorded", "" if plan.rationale else "dim")
    page.field("intends to", "\n".join(f"{number}. {text}" for number, text in enumerate(plan.steps_intended, 1)))


def _tell_verdict(page: Page, run: Row, record: RunRecord) -> None:
    page.section("Verdict")
    if not record.verdict or not isinstance(verdict := record.verdict.payload, Verdict):
        return page.note("None yet." if run["status"] == "running" else "Not recorded.")
    _tell_conclusion(page, verdict)
    page.field("affects", joined(*verdict.affected_components))
    page.field("remediation", verdict.remediation)
    tell_losses(page, record.verdict)
    page.heading("Evidence")
    for step_id in verdict.evidence_chain:
        cite(page, "cites", step_id, record)
    if not verdict.evidence_chain:
        page.note("The verdict cites no steps.")
    page.heading("Alternatives rejected")
    for alternative in verdict.alternatives_rejected:
        page.field("hypothesis", alternative.hypothesis)
        page.field("  because", alternative.reason)
        if alternative.rejected_by:
            cite(page, "  by", alternative.rejected_by, record, finding=not alternative.reason)
    return None if verdict.alternatives_rejected else page.note("None recorded.")


def _tell_conclusion(page: Page, verdict: Verdict) -> None:
    page.field("summary", verdict.summary, "bold")
    page.field("category", verdict.category)
    page.field("confidence", "not stated" if verdict.confidence is None else f"{verdict.confidence:g}")


def _tell_assessments(page: Page, events: Sequence[Event]) -> None:
    page.section("How it was assessed")
    standing = standing_assessments(events)
    for assessment, event in standing:
        page.field("assessment", f"{assessment.name} = {assessment.value:g}, by {assessment.assessor}")
        page.field("  because", assessment.reason)
        tell_losses(page, event)
    if not standing:
        page.note("Not assessed.")


def _tell_related(page: Page, run: Row, related: Sequence[Row]) -> None:
    def relation(other: Row) -> str:
        if other["run_id"] == run.get("parent_run_id"):
            return "source" if run.get("replay_of") else "parent"
        if other.get("replay_of") or other.get("origin") == "replay" != run.get("origin"):
            return "replay"
        return "child" if other.get("parent_run_id") == run["run_id"] else "other"

    if related:
        page.section("Other runs of this investigation")
    shown = sorted(related, key=lambda other: ("source", "parent", "child", "other", "replay").index(relation(other)))
    for other in shown if page.full else shown[:_MOST_RELATED]:
        page.field(relation(other), other["run_id"])
        page.field("", joined(other["agent"], other["status"], counted(other["step_count"], "step")))
        page.data("  verdict", other.get("summary"))
    if not page.full and len(shown) > _MOST_RELATED:
        page.note(f"({len(shown) - _MOST_RELATED:,} more; --full shows them)")
