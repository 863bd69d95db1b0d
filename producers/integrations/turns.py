"""Turns a model's replies into steps, plans and verdicts.

A step is written as soon as the model has replied, before its tools run, so that rules see it and a kill keeps it.
"""

import re
from collections import deque
from collections.abc import Sequence
from functools import partial
from typing import Any

from aer.producers.eliciting.questions import Added, as_object
from aer.producers.eliciting.statements import Fields, Statement
from aer.producers.integrations.calls import Call
from aer.producers.integrations.exchanges import Ask, Prompt, Reply, paragraphs
from aer.producers.integrations.spans import Span
from aer.producers.integrations.todos import TODO_TOOL, TodoList
from aer.producers.sdk import scope
from aer.producers.sdk.recorder import recorder
from aer.producers.sdk.run import Run
from aer.producers.values import as_text

_CALLS_REMEMBERED = 2_000
_CITATION = re.compile(r"\[?(?:step[ _-]?)?(\d{1,9})(\.\w+)?\]?", re.IGNORECASE)


class TurnRecorder:
    """Records a model's turns on a run.

    There is one for a run, so that successive invocations in one `with` block read as one conversation.
    """

    def __init__(self, run: Run) -> None:
        self.run = run
        self.in_use = False
        self._calls: deque[Call] = deque(maxlen=_CALLS_REMEMBERED)
        self._todos = TodoList()
        self._last_act: str | None = None  # the latest step whose results the model may comment on
        self._commented: deque[tuple[str, str]] = deque(maxlen=_CALLS_REMEMBERED)
        self._unanswered: str | None = None  # what the user said before a model call that failed
        self._suffix: str | None = None

    @classmethod
    def of(cls, run: Run) -> "TurnRecorder":
        with recorder.lock:
            attached = run._own_writer().attached
            turns: TurnRecorder = attached.get(cls) or attached.setdefault(cls, cls(run))
            return turns

    def hear(self, prompt: Prompt) -> None:
        """Takes the results that no hook reported, such as a refusal or an unknown tool's, from the next prompt."""
        with recorder.lock:
            self._note_past(prompt.has_past)
            for result in prompt.results:
                if (call := self.find(result.call_id)) and not call.ended and call.span is None:
                    call.end(*((None, as_text(result.output) or "error") if result.failed else (result.output, None)))

    def find(self, call_id: str | None, name: str | None = None) -> Call | None:
        """Finds a call by id, else by name.

        Some models reuse ids, so it is the latest step's first match that has not started.
        """
        found = None
        with recorder.lock:
            for call in reversed(self._calls):
                if found and call.step_id != found.step_id:
                    break
                matches = call.call_id == call_id if call_id else call.name == name
                if matches and (found is None or not (call.ended or call.span)):
                    found = call
        return found

    def tags(self) -> dict[str | None, str]:
        """By call id, what to add to a result so that the model can cite its step."""
        with recorder.lock:
            return {call.call_id: call.tag for call in self._calls}

    def start_call(self, ask: Ask, added: Added, parent: Span | None) -> Call:
        """Starts a tool call.

        A call that no reply of this run asked for, as after an interrupt, is a step of its own.
        """
        with recorder.lock:
            call = self.find(ask.call_id, ask.name)
            if call is None and added.role != "tool":
                return Call(self.run, ask.call_id, ask.name, None)
            if call is not None and call.failed and ask.call_id:  # middleware is trying again; the model asked once
                call.ended = False
            if call is None or (call.position is not None and (call.ended or call.span)):
                self._note_past(bool(ask.call_id))
                alone = ask._replace(arguments=added.strip(ask.arguments))
                (call,) = self._write({}, [alone], [Added(added.parameters)])
            call.start(parent)
            return call

    def reply(self, prompt: Prompt, reply: Reply, span: Span, before: Sequence[Fields] = (), **more: Any) -> list[Call]:
        """Records a reply, and returns a call for each that it asks for. `more` goes on the model's span."""
        with recorder.lock:
            said = None if prompt.user_message == self._unanswered else prompt.user_message
            self._unanswered = prompt.user_message if reply.error else None
            if said and not prompt.results:
                self._last_act = None
            added = [prompt.offer.get(ask.name, Added()) for ask in reply.asks]
            notes: Fields = {"invalid": {}, "unplaced": {}}
            stated = _reasoning(reply.asks, added, notes["invalid"])
            about = self._look_back(prompt, stated, notes["unplaced"])
            for plan in self._stated("plan", reply.asks, added, notes["invalid"]):
                self.run.log_plan(**plan, revision_trigger=about if self._has_plan() else None)
            verdicts = self._stated("verdict", reply.asks, added, notes["invalid"])
            timing = span.finish(reply.error) | {"model": reply.model or prompt.model, "tokens": reply.tokens, **more}
            # As in imported runs. A model that was asked for its intent and gave none has stated none.
            elicited = any(one.parameters for one in prompt.offer.values())
            lifted = None if elicited else reply.thinking or (reply.text if reply.asks else None)
            fields = {
                "intent": stated["intent"] or lifted,
                "user_message": said,
                "agent_message": reply.text,
                "tokens": reply.tokens,
                "duration_ms": timing.get("duration_ms"),
                "error": reply.error,
                "spans": [*before, timing],
                "attributes": {name: note for name, note in notes.items() if note} or None,
            }
            calls = self._write(fields, reply.asks, added, span, lifted=bool(lifted))
            for verdict in verdicts:
                self.run.record_verdict(**verdict)
            return calls

    def _write(
        self, fields: Fields, asks: list[Ask], added: list[Added], span: Span | None = None, *, lifted: bool = False
    ) -> list[Call]:
        writer = self.run._own_writer()
        numbered = writer.next_step(scope.branch_in(writer))
        calls, recorded = [], []
        for ask, extra in zip(asks, added, strict=True):
            if extra.role == "tool":
                arguments = extra.strip(ask.arguments)
                given = as_object(arguments)
                made = {"tool": ask.name, "call_id": ask.call_id, "output": ask.output}
                recorded.append(made | {"input": arguments if given is None else given})
            call = Call(self.run, ask.call_id, ask.name, len(recorded) if extra.role == "tool" else None)
            call.step_id = numbered[1]
            if ask.output is None and extra.role == "tool":
                call.input = recorded[-1]["input"]
            call.ended |= ask.output is not None
            if extra.parameters and extra.role == "tool":
                call.tag = f"\n[{call.step_id}{self._suffix or ''}]"
            if ask.name == TODO_TOOL:
                call.on_success = partial(self._plan_from_todos, ask.arguments, self._last_act)
            calls.append(call)
        writer.write_step(numbered, {**fields, "tool_calls": recorded}, lifted=lifted)
        if span is not None:
            span.join(numbered[1])
        if any(map(_is_act, calls)):
            self._last_act = numbered[1]
        self._calls += calls
        return calls

    def _look_back(self, prompt: Prompt, stated: Fields, unplaced: Fields) -> str | None:
        """Puts the observation and inference on the step whose results they are about, and returns that step."""
        answered = (self.find(result.call_id) for result in reversed(prompt.results))
        about = next((call.step_id for call in answered if call and _is_act(call)), self._last_act)
        placed = {}
        for kind in ("observation", "inference"):
            if stated[kind] and about and (about, kind) not in self._commented:
                self._commented.append((about, kind))
                placed[kind] = stated[kind]
            elif stated[kind]:
                unplaced[kind] = stated[kind]
        if about and placed:
            self.run.amend(about, **placed)
        return about

    def _stated(self, role: str, asks: list[Ask], added: list[Added], invalid: Fields) -> list[Fields]:
        found = []
        for ask in (ask for ask, extra in zip(asks, added, strict=True) if extra.role == role):
            statement = Statement(as_object(ask.arguments) or {})
            if fields := statement.plan() if role == "plan" else statement.verdict(self._cited):
                found.append(fields | {"attributes": {"invalid": statement.invalid} if statement.invalid else None})
            else:
                invalid[ask.name] = ask.arguments
        return found

    def _cited(self, citation: object) -> str | None:
        """The step that a label, a number or a call's id names."""
        if not isinstance(citation, str | int):
            return None
        if isinstance(citation, str) and (call := self.find(citation)):
            return call.step_id
        found = _CITATION.fullmatch(str(citation).strip())
        if (
            found
            and (found[2] or "") == (self._suffix or "")
            and 0 < int(found[1]) <= self.run._own_writer().step_count
        ):
            return f"step_{int(found[1]):03d}"
        return None

    def _note_past(self, has_past: bool) -> None:
        """Notes that the conversation began earlier.

        A conversation that began in another run holds that run's labels, which must not pass for this one's.
        """
        if self._suffix is None:
            self._suffix = f".{self.run.run_id[-4:]}" if has_past else ""

    def _has_plan(self) -> bool:
        return self.run._own_writer().plan_version is not None

    def _plan_from_todos(self, arguments: object, after: str | None) -> None:
        if (steps := self._todos.revise(arguments)) is not None:
            self.run.log_plan(None, steps, revision_trigger=after if self._has_plan() else None)


def _is_act(call: Call) -> bool:
    return call.position is not None and call.name != TODO_TOOL


def _reasoning(asks: list[Ask], added: list[Added], invalid: Fields) -> Fields:
    """The intent, observation and inference that a reply's calls state.

    Parallel calls each state their own, and often the same; a step gets each different text once.
    """
    stated: dict[str, list[str | None]] = {"intent": [], "observation": [], "inference": []}
    for position, (ask, extra) in enumerate(zip(asks, added, strict=True), 1):
        statement = Statement(as_object(ask.arguments) or {}, invalid, f"{position}." if len(asks) > 1 else "")
        for kind, name in extra.parameters.items():
            stated[kind].append(statement.text(name))
    return {kind: paragraphs(list(dict.fromkeys(texts))) for kind, texts in stated.items()}
