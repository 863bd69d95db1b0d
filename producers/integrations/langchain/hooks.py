"""Records LangChain and LangGraph, through a callback handler that every invocation is given."""

import inspect
from collections.abc import Iterator
from contextlib import contextmanager
from functools import wraps
from importlib import import_module
from importlib.util import find_spec
from typing import Any

from langchain_core.tracers.context import register_configure_hook

from aer.producers.integrations.invocation import Defaults
from aer.producers.integrations.langchain.callbacks import Callbacks, fault, wrapping
from aer.producers.integrations.patches import Function, Patches
from aer.producers.integrations.spans import Span

_callbacks = Callbacks()
_patches = Patches()


class _Everywhere:
    """Stands in for a context variable, whose value other threads would not see."""

    def get(self) -> Callbacks | None:
        return None if _callbacks.defaults is None else _callbacks


register_configure_hook(_Everywhere(), inheritable=True)  # type: ignore[arg-type]


def install(defaults: Defaults) -> None:
    _callbacks.defaults = defaults
    if find_spec("langchain") and find_spec("langchain.agents.factory"):
        # create_agent reports a middleware's wrap_* hooks only to LangSmith, through this decorator.
        _patches.wrap(import_module("langchain.agents.factory"), "traceable", _traceable, "wrap_* middleware")


def uninstall() -> None:
    _callbacks.defaults = None
    _patches.undo()


def _traceable(original: Function) -> Function:
    def traceable(*args: Any, **options: Any) -> Any:
        decorate = original(*args, **options)
        return decorate if args else lambda hook: _timed(options.get("name") or "middleware", decorate(hook))

    return traceable


def _timed(name: str, hook: Function) -> Function:
    def timed(*args: Any, **kwargs: Any) -> Any:
        with _span(name):
            return hook(*args, **kwargs)

    async def timed_async(*args: Any, **kwargs: Any) -> Any:
        with _span(name):
            return await hook(*args, **kwargs)

    return wraps(hook)(timed_async if inspect.iscoroutinefunction(hook) else timed)


@contextmanager
def _span(name: str) -> Iterator[None]:
    if (node := _callbacks.enclosing()) is None:
        yield
        return
    outer, failure = wrapping.get(), None
    span = Span(name, "middleware", outer[1] if outer and outer[0] is node else node.span)
    wrapping.set((node, span))
    try:
        yield
    except BaseException as error:
        failure = fault(error)
        raise
    finally:
        wrapping.set(outer)
        node.invocation.end_span(span, failure)
