"""`@aer.tool`: records each call of a function in the current step, or as a step of its own."""

import inspect
import sys
from collections.abc import AsyncGenerator, Awaitable, Callable, Generator, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from contextvars import ContextVar
from functools import partial, wraps
from typing import Any, TypeVar, cast, overload

from aer.producers import rehearsal, scope
from aer.producers.mistakes import mistakes, never_raises
from aer.producers.open_call import OpenCall
from aer.producers.open_step import OpenStep
from aer.producers.run_writer import open_writers
from aer.producers.values import plain

F = TypeVar("F", bound=Callable[..., Any])
Recorded = AbstractContextManager[OpenCall | None]

# The scope in which the running tool was called. A tool that calls another is one act of the agent's, not two.
_called_in: ContextVar[object] = ContextVar("aer_tool_scope", default=None)
_NO_RUN = object()


@overload
def tool(function: F, /) -> F: ...
@overload
def tool(function: str | None = None, /, *, name: str | None = None) -> Callable[[F], F]: ...
def tool(function: Any = None, /, *, name: str | None = None, **unknown: Any) -> Any:
    """Records the arguments, result or exception, and duration of each call. Outside a run it changes nothing.

    Works on functions, coroutines and generators of both kinds; a generator's output is the list of what it yielded.
    """
    if unknown:
        mistakes.report(f"tool() has no argument {', '.join(unknown)}")
    if isinstance(function, staticmethod | classmethod):
        return type(function)(tool(function.__func__, name=name))  # type: ignore[call-overload]
    if function is None or isinstance(function, str):
        return partial(tool, name=name or function)
    if isinstance(function, type) or not callable(function):
        mistakes.report(f"@aer.tool goes on a function or method, so {function!r} is not recorded")
        return function
    return wraps(function)(_wrapper(function, _Tool(function, name)))


def _wrapper(function: Callable[..., Any], described: "_Tool") -> Callable[..., Any]:
    """Of the same kind as `function`, because frameworks look at that to decide how to call it."""

    def prepare(*args: Any, **kwargs: Any) -> tuple[Recorded, Callable[[], Any]]:
        if rehearsal.outside is not None and rehearsal.mocking():
            return nullcontext(), described.stand_in(function, args, kwargs)
        return described.recorded(args, kwargs), partial(function, *args, **kwargs)

    def ordinary(*args: Any, **kwargs: Any) -> Any:
        recorded, start = prepare(*args, **kwargs)
        with ExitStack() as running:
            call = running.enter_context(recorded)
            with _running():
                result = start()
            if call is None:
                return result
            # Under another decorator, a coroutine or generator function looks like an ordinary one.
            for is_kind, follow in _UNFINISHED:
                if is_kind(result):
                    return follow(_taken_over(call, running.pop_all()), lambda: result)
            call.output = result
            return result

    async def coroutine(*args: Any, **kwargs: Any) -> Any:
        return await _awaited(*prepare(*args, **kwargs))

    def generator(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
        return (yield from _iterated(*prepare(*args, **kwargs)))

    if inspect.isasyncgenfunction(function):
        return _async_iterated(prepare)
    if inspect.isgeneratorfunction(function):
        return generator
    return coroutine if inspect.iscoroutinefunction(function) else ordinary


async def _awaited(recorded: Recorded, start: Callable[[], Awaitable[Any]]) -> Any:
    with recorded as call, _running():
        result = await start()
        if call is not None:
            call.output = result
        return result


def _iterated(recorded: Recorded, start: Callable[[], Generator[Any, Any, Any]]) -> Generator[Any, Any, Any]:
    with recorded as call:
        inner, note = start(), _collector(call)
        resume: Callable[[Any], Any] = inner.send
        sent: Any = None
        while True:
            try:
                with _running():
                    item = resume(sent)
            except StopIteration as stop:
                return stop.value
            note(item)
            try:
                resume, sent = inner.send, (yield item)
            except BaseException as thrown:
                resume, sent = inner.throw, thrown


def _async_iterated(prepare: Callable[..., tuple[Recorded, Callable[[], Any]]]) -> Callable[..., Any]:
    """Makes the function itself, since an async generator cannot delegate with `yield from`."""

    async def async_generator(*args: Any, **kwargs: Any) -> AsyncGenerator[Any, Any]:
        recorded, start = prepare(*args, **kwargs)
        with recorded as call:
            inner, note = start(), _collector(call)
            resume, sent = partial(_first_step, inner), None
            while True:
                try:
                    with _running():
                        item = await resume(sent)
                except StopAsyncIteration:
                    return
                note(item)
                try:
                    resume, sent = inner.asend, (yield item)
                except BaseException as thrown:
                    resume, sent = inner.athrow, thrown

    return async_generator


def _first_step(inner: AsyncGenerator[Any, Any], sent: Any) -> Awaitable[Any]:
    """Hides `inner` from the event loop, which at its end would close it and its wrapper both at once."""
    hooks = sys.get_asyncgen_hooks()
    sys.set_asyncgen_hooks(firstiter=None, finalizer=lambda _: None)
    try:
        return inner.asend(sent)
    finally:
        sys.set_asyncgen_hooks(*hooks)


_UNFINISHED: list[tuple[Callable[[Any], bool], Callable[..., Any]]] = [
    (inspect.iscoroutine, _awaited),
    (inspect.isgenerator, _iterated),
    (inspect.isasyncgen, _async_iterated(lambda recorded, start: (recorded, start))),
]


def _collector(call: OpenCall | None) -> Callable[[Any], None]:
    if call is None:
        return lambda _: None
    yielded: list[Any] = []
    call.output, call._is_generator = yielded, True

    def note(item: Any) -> None:
        if call._result is None:
            yielded.append(plain(item))
        else:
            mistakes.lose("what a generator yielded was not recorded, because its run had already closed")

    return note


@contextmanager
def _taken_over(call: OpenCall, running: ExitStack) -> Iterator[OpenCall]:
    with running:
        yield call


@contextmanager
def _running() -> Iterator[None]:
    before = _called_in.get()
    _called_in.set(scope.current() or _NO_RUN)
    try:
        yield
    finally:
        _called_in.set(before)


class _Tool:
    def __init__(self, function: Callable[..., Any], name: str | None) -> None:
        self._name = name or getattr(function, "__name__", type(function).__name__)
        self._signature: inspect.Signature | None = None
        with suppress(ValueError, TypeError):  # some built-ins have none
            self._signature = inspect.signature(function)

    def stand_in(self, function: Callable[..., Any], args: Any, kwargs: Any) -> Callable[[], Any]:
        from aer.producers.replaying.stand_ins import stand_in

        return partial(stand_in, function, self._name, self._input(args, kwargs))

    @contextmanager
    def recorded(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Iterator[OpenCall | None]:
        """Gives None where nothing is to be recorded."""
        call, own_step = self._begin(args, kwargs) or (None, None)
        failure = None
        try:
            yield call
        except BaseException as error:
            failure = None if isinstance(error, GeneratorExit) else error
            raise
        finally:
            if call is not None:
                call._finish(failure)
            if own_step is not None:
                own_step._finish()

    @never_raises(None)
    def _begin(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[OpenCall, OpenStep | None] | None:
        inside = scope.current()
        if (director := rehearsal.director()) is not None:
            director.check()
            if inside is None and _called_in.get() is _NO_RUN:
                return None
            if inside is None:
                step = director.replay().step()
                return step.tool(self._name, self._input(args, kwargs)), step
        if inside is None and open_writers and not mistakes.strict:
            mistakes.report(
                f"{self._name}() was not recorded: it ran outside every `with run` and `with run.step()` block."
                " A new thread starts outside them; open a step in it, or use contextvars.copy_context().run"
            )
        if inside is None or inside.call is not None or inside is _called_in.get():
            return None
        if inside.step is not None and inside.step._writer.is_ours():
            return inside.step.tool(self._name, self._input(args, kwargs)), None
        step = inside.run.step()
        return step.tool(self._name, self._input(args, kwargs)), step

    def _input(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
        if self._signature is not None:
            with suppress(TypeError):  # wrong arguments, which the call itself is about to report
                named = self._signature.bind(*args, **kwargs).arguments
                for name, parameter in self._signature.parameters.items():
                    if parameter.kind is parameter.VAR_KEYWORD:
                        named.update(cast(dict[str, Any], named.pop(name, {})))
                    elif name in ("self", "cls"):
                        named.pop(name, None)
                return named
        return {"args": args, **kwargs}
