"""One attempt of a user's agent: which run is the replay, what answers its calls, and when it must stop."""

import threading
import time
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, Literal, Protocol

from aer.producers.chain import RunHeader
from aer.producers.eliciting.questions import as_object
from aer.producers.replay.rehearsal import Rehearsal, rehearsing
from aer.producers.sdk.delegation import Handoff
from aer.producers.sdk.recorder import recorder
from aer.producers.sdk.run import Run
from aer.producers.sdk.run_writer import RunWriter, new_run_id
from aer.producers.values import as_text
from aer.schemas.events import Event, Step, Verdict
from aer.schemas.parts import Tokens, ToolCall

_CALLS_A_STEP = 50  # on average; a loop inside one `with run.step()` must end too


class Stop(BaseException):
    """The attempt is over. It is no Exception, so that the agent's own handlers and retries let it through."""


class Script(Protocol):
    """What one recorded run has to say."""

    def answer(self, tool: str, input: str | None) -> ToolCall | None: ...

    def child(self, agent: str) -> "Script": ...


class Director:
    """Keeps the replay open after the agent closes it, since more turns, the answer or an error may follow.

    Without a script, tools are real. `header` names the run if the agent starts none; `tried` overrules the agent.
    """

    def __init__(
        self,
        rehearsal: Rehearsal,
        script: Script | None,
        *,
        header: RunHeader,
        tried: Mapping[str, str],
        max_steps: int,
        unanswered: str,
        stops: Mapping[str, Mapping[str, Any]],
    ) -> None:
        rehearsal.director = self
        self.live = script is None
        self.unanswered = unanswered
        self.ended = threading.Event()
        self.on_end: Callable[[], object] | None = None
        self.intercepted = 0
        self.heard: str | None = None  # what the user said, until a step has it
        self.copies: dict[str, list[Event]] = {}  # the events of child runs
        self._rehearsal, self._script, self._header, self._tried = rehearsal, script, header, tried
        self._max_steps, self._stops = max_steps, stops
        self._steps = self._asks = self._turn_began = 0
        self._root: RunWriter | None = None
        self._user: Run | None = None  # the agent's own handle on the replay
        self._writers: dict[str, tuple[RunWriter, Script | None]] = {}
        self._closing: Mapping[str, Any] = {}
        self._spent: dict[str, Any] = {}
        self._began = time.perf_counter()

    def begin(self, header: RunHeader, fields: dict[str, Any], parent: Handoff | None, remote: bool) -> Run:
        """A run without a parent is the replay, or goes on with it. While another is doing so, it is a child."""
        with recorder.lock:
            self.check()
            if parent is not None and parent.run_id in self._writers:
                above = self._writers[parent.run_id][1]
                writer = self._open(header, fields, parent, above and above.child(header.agent), remote)
            elif self._user is not None and not self._user.closed:
                writer = self._open(header, fields, self._user._delegation(), self._script)
            else:
                writer = self._root = self._root or self._open(header, fields, None, self._script)
                self._user = Run(writer.header, writer)
                return self._user
            return Run(writer.header, writer)

    def replay(self) -> Run:
        """Opens it, if the agent has not."""
        with recorder.lock:
            writer = self._root = self._root or self._open(self._header, {}, None, self._script)
            return Run(writer.header, writer)

    def answer(self, run: Run, tool: str, input: str | None) -> ToolCall | None:
        with recorder.lock:
            self.intercepted += 1
            if self.intercepted > self._max_steps * _CALLS_A_STEP:
                self.stop("step_limit")
            self.check()
            _, script = self._writers.get(run.run_id, (None, None))
        return script.answer(tool, input) if script else None

    def check(self) -> None:
        if self.ended.is_set():
            raise Stop("the replay has ended")

    def before_step(self) -> None:
        with recorder.lock:
            self._steps += 1
            if self._steps > self._max_steps:
                self.stop("step_limit")
            self.check()

    def before_ask(self) -> None:
        with recorder.lock:
            self._asks += 1
            if self._asks > self._max_steps:
                self.stop("step_limit")
            self.check()

    def stop(self, why: Literal["unanswered", "step_limit"]) -> None:
        """Either is the agent's own doing, so its run is completed."""
        self.end({"status": "completed", "error": None, **self._stops[why]})

    def spend(self, tokens: Tokens | None, cost: float | None) -> None:
        """For a model call that the agent may not record itself. The replay's next step takes it."""
        with recorder.lock:
            if cost is not None:
                self._spent["cost"] = self._spent.get("cost", 0) + cost
            for kind, count in tokens.model_dump(exclude_none=True).items() if tokens else ():
                total = self._spent.setdefault("tokens", {})
                total[kind] = total.get(kind, 0) + count

    def complete(self, writer: RunWriter, step: dict[str, Any]) -> None:
        """Adds what the agent left out of a step."""
        if writer is self._root:
            known, self._spent, self.heard = {**self._spent, "user_message": self.heard}, {}, None
            step.update({name: value for name, value in known.items() if step.get(name) is None})

    def holds(self, writer: RunWriter, closing: Mapping[str, Any]) -> bool:
        """True if the run must stay open for now."""
        if writer is not self._root or self.ended.is_set():
            return False
        self._closing, writer.turns = closing, None
        writer.finish_steps()
        return True

    def say(self, text: str, *, final: bool = False) -> None:
        """Records a message, unless the agent has. A `final` one is not needed after a verdict either."""
        with recorder.lock:
            self.check()
            run, events = self.replay(), self._rehearsal.events
            recent = [event.payload for event in events[self._turn_began :]]
            trunk = (step for step in recent if isinstance(step, Step) and step.branch is None)
            said = [step.agent_message for step in trunk if step.agent_message]
            concluded = final and any(isinstance(payload, Verdict) for payload in recent)
            if not concluded and not (said and _same(said[-1], recorder.privacy.message(as_text(text)))):
                self._steps -= final  # the agent has finished, so this cannot be a step too many
                run.log_step(agent_message=text)
            self._turn_began = len(events)

    def end(self, closing: Mapping[str, Any]) -> None:
        """Closes every run. Whatever the agent records afterwards is dropped. Only the first call counts."""
        with recorder.lock:
            if self.ended.is_set():
                return
            self.ended.set()
            self.replay()
            for writer, _ in reversed(self._writers.values()):
                writer.finish_steps()
                if writer is not self._root:
                    writer.close({"status": closing.get("status", "completed"), "error": closing.get("error")})
                    continue
                own = self._closing.get("attributes")
                attributes = {**(own if isinstance(own, Mapping) else {}), **closing.get("attributes", {})}
                left = {"user_message": self.heard, "attributes": attributes or None, **self._spent}
                writer.close({"status": "completed", **self._closing, **closing, **left})
        if self.on_end is not None:
            self.on_end()

    def _open(
        self,
        header: RunHeader,
        fields: dict[str, Any],
        parent: Handoff | None,
        script: Script | None,
        remote: bool = False,
    ) -> RunWriter:
        if parent is None:
            tried = dict(self._tried)
            fields = {**fields, "system_prompt": fields.get("system_prompt") or tried.get("system_prompt")}
            names: dict[str, Any] = {name: tried[name] for name in ("model", "prompt_version") if name in tried}
            header = replace(header, run_id=new_run_id(), **names)
        else:
            header = replace(header, investigation_id=parent.investigation_id)
        with rehearsing(self._rehearsal):
            writer = RunWriter(header, fields, parent, remote=remote)
        if parent is None:  # it may open late, as at the first tool call
            writer._began = self._began
        self._writers[writer.header.run_id] = writer, script
        return writer


def _same(said: str, text: str) -> bool:
    """A structured answer may be written in two ways."""
    return said.strip() == text.strip() or (bool(as_object(text)) and as_object(said) == as_object(text))
