"""Calling a user's function: its arguments, its turns, and the answer in what it returns."""

import asyncio
import inspect
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from contextlib import suppress
from copy import deepcopy
from typing import Any

from aer.evaluation.replay.conversation import greets, turns_of
from aer.evaluation.replay.own_agent.handle import Replay
from aer.evaluation.variants import Variant
from aer.producers.replay.supervisor import Supervisor
from aer.producers.sdk.run import Run
from aer.producers.values import as_text
from aer.schemas.errors import BadInput

_NAMED = ("model", "prompt", "config", "replay", "messages", "history")


class Agent:
    """A user's function, as an agent to call.

    Raises `BadInput` if the function could not be called, or would ignore something that the variant changes.
    """

    def __init__(self, function: Callable[..., Any], variant: Variant) -> None:
        self.function, self.variant = function, variant
        try:
            every = list(inspect.signature(function).parameters.values())
        except (TypeError, ValueError) as error:
            raise BadInput(f"{variant.agent} has no signature to read; wrap it in a function") from error
        first = next((one for one in every[:1] if one.kind not in (one.KEYWORD_ONLY, one.VAR_KEYWORD)), None)
        # A first parameter called prompt is the request, as it is in most agents.
        self.takes_request = first is not None and first.name not in {*_NAMED, *variant.config} - {"prompt"}
        rest = every[self.takes_request :]
        self.takes = {one.name: one for one in rest if one.kind not in (one.VAR_POSITIONAL, one.VAR_KEYWORD)}
        self._takes_any = any(one.kind is one.VAR_KEYWORD for one in rest)
        if lacking := [name for name in self.takes if self.needs(name) and name not in (*_NAMED, *variant.config)]:
            raise BadInput(
                f"{variant.agent} needs {', '.join(lacking)}, which a replay does not supply. It gives the request"
                f" first, then any of {', '.join(_NAMED)} and the config's keys; add a default, or wrap the function"
            )
        changed = [name for name in ("model", "prompt") if getattr(variant, name) is not None]
        changed += [] if "config" in self.takes else variant.config
        ignored = [name for name in changed if name not in self.takes]
        if ignored and not self._takes_any and "replay" not in self.takes:
            raise BadInput(
                f"{variant.agent} has no parameter for {', '.join(ignored)}, so the run would claim a change that was"
                " not tried; add the parameter, after the request"
            )

    def needs(self, name: str) -> bool:
        return name in self.takes and self.takes[name].default is inspect.Parameter.empty

    def call(self, request: str, replay: Replay, messages: list[Any], history: list[Any]) -> Any:
        """Calls the function.

        What the variant leaves alone keeps the function's default, or else is as it was recorded.
        """
        config = deepcopy(dict(self.variant.config))
        changed = {name: value for name in ("model", "prompt") if (value := getattr(self.variant, name)) is not None}
        usual = {"model": replay.model, "prompt": replay.prompt, "config": config}
        known = {name: value for name, value in usual.items() if self.needs(name)} | config | changed
        known |= {"config": config} if config and "config" in self.takes else {}
        own = {"replay": replay, "messages": messages, "history": history}
        given = {name: value for name, value in known.items() if name in self.takes or self._takes_any}
        given |= {name: value for name, value in own.items() if name in self.takes}
        in_order = [given.pop(name, one.default) for name, one in self.takes.items() if one.kind is one.POSITIONAL_ONLY]
        return self.function(*[request][: self.takes_request], *in_order, **given)


class Conversation:
    def __init__(self, agent: Agent, replay: Replay, supervisor: Supervisor, loop: asyncio.Runner) -> None:
        """There is one loop for all turns, since an agent's clients belong to the loop that made them."""
        self._agent, self._replay, self._supervisor = agent, replay, supervisor
        self._loop = loop

    def hold(self) -> None:
        """Calls the function for each of the user's turns, unless it asks for them itself."""
        source, answers, supervisor = self._replay.source, self._replay._answers, self._supervisor
        messages: list[Any] = []
        request: str | None = answers.request
        if greets(turns := turns_of(source)):
            supervisor.say(turns[0].text or "")
            messages.append({"role": "assistant", "content": turns[0].text})
        has_user = source.run_id is None or any(step.user_message for step in source.steps)
        listens = self._agent.takes_request or "messages" in self._agent.takes
        history = list(messages)
        while request is not None:
            supervisor.heard = request if has_user else None
            messages.append(said := {"role": "user", "content": request})
            before = len(history)
            answer = self._turn(request, messages, history)
            # The lists are the agent's to add to, as it would its own.
            if len(history) == before:
                history.append(dict(said))
            for kept in (messages, history):
                if answer and not _ends_with_answer(kept):
                    kept.append({"role": "assistant", "content": answer})
            request = answers.user_turn() if listens and self._replay._last_said is None else None
        if source.steps and source.closed and source.closed.user_message and answers.user_turn() is None:
            supervisor.heard = supervisor.heard or source.closed.user_message

    def continue_from(self, messages: list[Any]) -> None:
        last = max((at for at, message in enumerate(messages) if message["role"] == "user"), default=None)
        self._turn("" if last is None else messages[last]["content"], messages, messages[: last or 0])

    def _turn(self, request: str, messages: list[Any], history: list[Any]) -> str | None:
        given = self._agent.call(request, self._replay, messages, history)
        if inspect.isawaitable(given) or isinstance(given, AsyncIterator):
            given = self._loop.run(self._awaited(given))
        answer = _answer_in(_joined(list(given)) if isinstance(given, Iterator) else given)
        if answer and answer != self._replay._last_said:
            self._supervisor.say(answer, final=True)
        return answer

    async def _awaited(self, given: Any) -> Any:
        loop, task = asyncio.get_running_loop(), asyncio.current_task()

        def cancel() -> None:
            with suppress(RuntimeError):  # the loop has closed
                loop.call_soon_threadsafe(task.cancel)  # type: ignore[union-attr]

        self._supervisor.on_end = cancel
        self._supervisor.check()
        given = await given if inspect.isawaitable(given) else given
        return _joined([piece async for piece in given]) if isinstance(given, AsyncIterator) else given


def _joined(pieces: list[Any]) -> Any:
    """The answer in a stream: all of it if it is text, or else its last item."""
    return "".join(pieces) if all(isinstance(piece, str) for piece in pieces) else pieces[-1]


def _ends_with_answer(messages: list[Any]) -> bool:
    last = messages[-1]
    role = last.get("role") if isinstance(last, Mapping) else getattr(last, "role", getattr(last, "type", None))
    return role in ("assistant", "ai")


def _answer_in(given: Any) -> str | None:
    """Finds the answer in what a function returned. Frameworks' results are known by their shape."""
    if given is None or isinstance(given, Run):
        return None
    if isinstance(given, Mapping) and isinstance(given.get("messages"), list) and given["messages"]:
        return _answer_in(given.get("structured_response") or given["messages"][-1])
    if isinstance(given, Mapping) and given.get("role") == "assistant":
        return _answer_in(given.get("content"))
    inner = {"agents": "final_output", "pydantic_ai": "output", "langchain_core": "text"}
    if (name := inner.get(type(given).__module__.partition(".")[0])) and not isinstance(given, str):
        given = getattr(given, name, given)
    return None if given is None else as_text(given)
