"""One invocation of a framework's agent, and the run that it is recorded in."""

import os
from collections import deque
from collections.abc import Mapping
from contextvars import copy_context
from typing import Any, NamedTuple

from aer.producers.eliciting.questions import Added
from aer.producers.integrations.calls import Call
from aer.producers.integrations.exchanges import Ask, Prompt, Reply
from aer.producers.integrations.spans import Span
from aer.producers.integrations.turns import TurnRecorder
from aer.producers.sdk import scope
from aer.producers.sdk.mistakes import never_raises
from aer.producers.sdk.recorder import recorder
from aer.producers.sdk.run import Run, enclosing, start_investigation
from aer.producers.sdk.step import OpenStep

Defaults = Mapping[str, Any]
_SPANS_HELD = 200  # that have no step to join yet
_INHERITED = ("agent_version", "prompt_version", "profile")


class Request(NamedTuple):
    """A model call that has not returned."""

    prompt: Prompt
    span: Span


class Invocation:
    """Records one invocation of an agent.

    The run opens at the first model or tool call, when the prompt is known. With neither, nothing is recorded.
    """

    def __init__(
        self, agent: str, defaults: Defaults, thread: object = None, parent: "Invocation | None" = None
    ) -> None:
        self.agent = agent
        self.interrupted = False
        self.last_step: str | None = None
        self._defaults, self._thread, self._parent = defaults, thread, parent
        self._inside = enclosing()
        self._parent_step = parent.last_step if parent else None
        self._turns: TurnRecorder | None = None
        self._borrowed = self._ended = False
        self._running: list[Call] = []
        self._early: deque[dict[str, Any]] = deque(maxlen=_SPANS_HELD)
        self._late: dict[str, list[dict[str, Any]]] = {}

    def child(self, agent: str, step_id: str | None = None) -> "Invocation":
        child = Invocation(agent, self._defaults, parent=self)
        child._parent_step = step_id or self.last_step
        return child

    def ask_model(self, prompt: Prompt, parent: Span | None = None) -> Request:
        with recorder.lock:
            if not self._ended:
                self._write_spans()
                self._open(prompt).hear(prompt)
            return Request(prompt, Span(prompt.model or "model", "model", parent))

    def model_replied(self, request: Request, reply: Reply) -> None:
        prompt, span = request
        with recorder.lock:
            if self._ended:
                return
            context = None
            if self._borrowed and self.last_step is None and (prompt.system_prompt or prompt.tool_definitions):
                context = {"system_prompt": prompt.system_prompt, "tool_definitions": prompt.tool_definitions}
            self._open().reply(prompt, reply, span, list(self._early), input=context)
            self._early.clear()
            self.last_step = span.step_id

    def start_tool(self, ask: Ask, added: Added, parent: Span | None = None) -> Call | None:
        with recorder.lock:
            if self._ended:
                return None
            call = self._open().start_call(ask, added, parent)
            self._running = [*(other for other in self._running if not other.ended), call]
            self.last_step = self.last_step or call.step_id or None
            return call

    def find(self, call_id: str | None, name: str | None = None) -> Call | None:
        return self._turns.find(call_id, name) if self._turns and not self._ended else None

    def tags(self) -> dict[str | None, str]:
        return self._turns.tags() if self._turns else {}

    def end_span(self, span: Span, error: BaseException | None = None, *, leads: bool = False) -> None:
        """Ends a span.

        A span with no model or tool call in it joins the latest step, or the next if it `leads` up to that.
        """
        with recorder.lock:
            if step_id := span.step_id or (None if leads else self.last_step):
                self._late.setdefault(step_id, []).append(span.finish(error))
                if len(self._late[step_id]) >= _SPANS_HELD:
                    self._write_spans()
            else:
                self._early.append(span.finish(error))

    @never_raises(None)
    def end(self, error: BaseException | None = None) -> None:
        with recorder.lock:
            if self._ended or (turns := self._turns) is None:
                self._ended = True
                return
            error = None if isinstance(error, GeneratorExit) else error  # the caller stopped reading a stream
            for call in self._running:
                if error is not None and call.span:
                    call.end(error=error)
                call.leave()
            if self.last_step and self._early:
                self._late.setdefault(self.last_step, []).extend(self._early)
            self._write_spans()
            self._ended, turns.in_use = True, False
            if not self._borrowed:
                turns.run.close(error=error, attributes={"interrupted": True} if self.interrupted else None)

    def _write_spans(self) -> None:
        """Writes the spans that ended after their step was written, together, so that they cost one event."""
        late, self._late = self._late, {}
        for step_id, spans in late.items() if self._turns and not self._ended else ():
            self._open().run.amend(step_id, spans=spans)

    def _open(self, prompt: Prompt | None = None) -> TurnRecorder:
        if self._turns is None:
            inside = self._inside if self._inside and not self._inside.run.closed else None
            in_block = self._parent is None and inside and not (inside.step or inside.call)
            if inside and in_block and not (turns := TurnRecorder.of(inside.run)).in_use:
                self._borrowed = True
            else:
                turns = TurnRecorder.of(copy_context().run(self._start, prompt or Prompt(), inside))
            self._turns, turns.in_use = turns, True
        return self._turns

    def _start(self, prompt: Prompt, inside: scope.Scope[Run, OpenStep] | None) -> Run:
        known = {name: getattr(prompt, name) for name in ("model", "system_prompt", "tool_definitions")}
        if self._parent is not None:
            parent, step_id = self._parent._open().run, self._parent_step
        elif inside is not None:
            parent, step_id = inside.run, act.step_id if (act := inside.step or inside.call) else None
        else:
            # Another investigation's id would cut the link to a parent in another process.
            thread = None if self._thread is None or os.environ.get("AER_PARENT") else str(self._thread)
            return start_investigation(**{"investigation_id": thread, "agent": self.agent, **known, **self._defaults})
        scope.enter(parent, call=scope.InCall(step_id))
        inherited = {name: self._defaults.get(name) for name in _INHERITED}
        return start_investigation(agent=self.agent, parent=parent, **known, **inherited)
