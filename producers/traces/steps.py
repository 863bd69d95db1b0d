"""Turns a trace's spans into Steps, with every span nested in exactly one."""

from bisect import bisect_right
from collections.abc import Iterator

from aer.producers.attributes.conventions import REASONING, REASONING_SOURCE, STEP_ID
from aer.producers.attributes.reading import fields_of
from aer.producers.thoughts import THINKING_TOOL, lifted_intent
from aer.producers.traces.digest import CallDigest, SpanDigest, Texts
from aer.producers.traces.matching import Draft, Use, drafts_of
from aer.producers.traces.tree import Tree
from aer.producers.values import as_text, without_none
from aer.schemas.codec import Dumped, well_formed
from aer.schemas.events import ReasoningSource, Step
from aer.schemas.fields import MAX_COUNT


def duration_ms(spans: list[SpanDigest]) -> float | None:
    if len(spans) == 1:
        return _between(spans[0].start, spans[0].end)
    return _between(_earliest(spans), max([span.end or 0 for span in spans], default=None))


def _earliest(spans: list[SpanDigest]) -> int | None:
    return min([span.start for span in spans if span.start], default=None)


def _between(start: int | None, end: int | None) -> float | None:
    return (end - start) / 1_000 if start and end and end >= start else None


class Steps:
    """Iterates over (step, the time at which it began)."""

    def __init__(self, tree: Tree, texts: Texts) -> None:
        self._tree, self._texts = tree, texts
        self._drafts = drafts_of(tree, texts) or ([Draft(0)] if tree.spans else [])
        self.calls_left_out = sum(draft.reply.calls_left_out for draft in self._drafts if draft.reply)
        self._with_tokens = tree.innermost(lambda span: span.tokens)
        self._with_cost = tree.innermost(lambda span: span.cost)
        self._holders = [span for span in tree.downwards if span.type == "agent" or span.parent_id is None]

    def __iter__(self) -> Iterator[tuple[Step | Dumped, int | None]]:
        heard: set[tuple[int | None, str]] = set()
        for sequence, (draft, spans) in enumerate(zip(self._drafts, self._placed(), strict=True), 1):
            said = (draft.model and draft.model.first("said")) or []
            if said and draft.model:
                turns = draft.model.first("turns")
                if not _is_exported(draft):
                    said = [ref for ref in said if (turns, ref) not in heard]
                heard.update([(turns, ref) for ref in said])
            if sequence == 1 and not said and not _is_exported(draft) and not _may_lack_words(draft):
                said = [span.input for span in self._holders if span.input][:1]
            own = [span for act in draft.acts for span in (act.spans if act.main.phase else act.spans[:1])] or spans
            step = self._step(sequence, draft, spans, said, duration_ms(own))
            yield well_formed(Step, step) or Step(**step), _earliest(own)

    def _placed(self) -> list[list[SpanDigest]]:
        """The spans to nest in each step.

        A span goes with its call; else with its first step; else with the call it is in; else by its time.
        """
        tree = self._tree
        own = {span.span_id: n for n, draft in enumerate(self._drafts) for act in draft.acts for span in act.spans}
        place = dict(own)
        for span in reversed(tree.downwards):
            parent = tree.parent.get(span.span_id)
            if span.span_id in place and parent and parent.span_id not in own:
                place[parent.span_id] = min(place[span.span_id], place.get(parent.span_id, len(self._drafts)))
        loose = len(place) < len(tree.spans)
        within = tree.nearest(lambda span: span.span_id in own) if loose else {}
        starts = [draft.acts[0].main.start or 0 for draft in self._drafts[1:]] if loose else []
        placed: list[list[SpanDigest]] = [[] for _ in self._drafts]
        depth_order = {span.span_id: n for n, span in enumerate(tree.downwards)}
        for span in sorted(tree.spans, key=lambda span: (span.start or 0, depth_order[span.span_id])):
            if span.span_id in place:
                placed[place[span.span_id]].append(span)
            elif span.span_id in within:
                placed[own[within[span.span_id].span_id]].append(span)
            else:
                placed[bisect_right(starts, span.start or 0)].append(span)
        return placed

    def _step(
        self, sequence: int, draft: Draft, spans: list[SpanDigest], said: list[str], took: float | None
    ) -> Dumped:
        read = self._texts.read
        calls = [self._tool_call(use) for use in draft.uses]
        words = read(draft.reply.text) if draft.reply else None
        if draft is self._drafts[-1] and not draft.reply and not calls and not _is_exported(draft):
            words = read(next((span.output for span in self._holders if span.output), None))
        stated = {name: ref for span in reversed(spans) for name, ref in span.stated.items()}
        intent, observation, inference, source = map(read, map(stated.get, (*REASONING, REASONING_SOURCE)))
        if not (intent or observation or inference or source):
            intent, source = _thought(read(draft.reply.thought) if draft.reply else None, words, calls), "lifted"
        found: ReasoningSource = "lifted" if source == "lifted" else "reported"
        counted = [span.tokens for span in spans if span.tokens and span.span_id in self._with_tokens]
        costs = [span.cost or 0 for span in spans if span.span_id in self._with_cost]
        return without_none(
            step_id=f"step_{sequence:03d}",
            sequence=sequence,
            intent=intent,
            observation=observation,
            inference=inference,
            reasoning_source=found if intent or observation or inference else "absent",
            tool_calls=calls,
            tokens=_tokens(*map(sum, zip(*counted, strict=True))) if counted else None,
            cost=min(sum(costs), MAX_COUNT) or None,
            duration_ms=took,
            user_message="\n\n".join(filter(None, map(read, said))) or None,
            agent_message=words,
            error=read(draft.model.main.error) if draft.model else None,
            spans=[self._nested(span) for span in spans],
        )

    def _tool_call(self, use: Use) -> Dumped:
        """Makes a tool call from its request and its span.

        The span says what ran, so its arguments come first; the request has the name that the model knows.
        """
        read, known = self._texts.read, use.known
        merged = CallDigest()
        for call in (use.act and use.act.call(), use.asked, use.shown):
            if call:
                merged.input, merged.output = merged.input or call.input, merged.output or call.output
                merged.call_id, merged.failed = merged.call_id or call.call_id, merged.failed or call.failed
        given, output, asked = read(merged.input), read(merged.output), use.asked
        if asked and asked.likeness and asked.input not in (merged.input, "={}") and not fields_of(given):
            given = read(asked.input)
        error = read(use.act.first("error")) if use.act else None
        return without_none(
            tool=known.tool or "(missing)",
            input=given,
            output=output,
            error=error or ((output or "error") if merged.failed else None),
            duration_ms=duration_ms(use.act.spans) if use.act else None,
            call_id=known.call_id or merged.call_id or None,
        )

    def _nested(self, span: SpanDigest) -> Dumped:
        """A span as it is nested in its step.

        A model's or tool's words are on the step, so its span does not repeat them.
        """
        read = self._texts.read
        attributes = read(span.attributes)
        if attributes and attributes[-1] != "}":  # an object that was cut ends in a note, and is no longer JSON
            attributes = as_text({"aer.cut": attributes})
        return without_none(
            span_id=span.span_id,
            parent_span_id=span.parent_id,
            name=span.name,
            type=span.type,
            started_at=span.start,
            duration_ms=_between(span.start, span.end),
            input=span.input and read(span.input),
            output=span.output and read(span.output),
            error=span.error and read(span.error),
            model=span.model,
            tokens=_tokens(*span.tokens) if span.tokens and span.span_id in self._with_tokens else None,
            attributes=attributes,
        )


def _tokens(read: int, written: int) -> Dumped:
    return {"input": min(read, MAX_COUNT), "output": min(written, MAX_COUNT)}


def _is_exported(draft: Draft) -> bool:
    """Whether a step was exported by aer, whose spans hold exactly what their step held, and no history."""
    return draft.model is not None and STEP_ID in draft.model.main.stated


def _may_lack_words(draft: Draft) -> bool:
    """Whether the user's last words may be among what the exporter dropped, and so not those that the run was given."""
    return draft.model is not None and bool(draft.model.main.dropped and draft.model.main.turns)


def _thought(thinking: str | None, words: str | None, calls: list[Dumped]) -> str | None:
    if not (thinking or calls):
        return None
    think_calls = (fields_of(call.get("input")) for call in calls if call["tool"] == THINKING_TOOL)
    return lifted_intent([thinking], think_calls, words if calls else None)
