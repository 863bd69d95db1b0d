"""Which run and step the running code is inside. Each thread and each asyncio task has its own answer."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, Generic, NamedTuple, Protocol, TypeVar

from aer.producers.sdk.run_writer import RunWriter


class RunLike(Protocol):
    """What a scope needs of a `Run`."""

    _writer: RunWriter | None

    @property
    def closed(self) -> bool: ...


class StepLike(Protocol):
    """What a scope needs of an `OpenStep`."""

    _writer: RunWriter
    _finished: bool

    @property
    def step_id(self) -> str: ...


class BranchLike(Protocol):
    """What a scope needs of a `Branch`."""

    def _id_in(self, writer: RunWriter) -> str: ...


R = TypeVar("R", bound=RunLike)
S = TypeVar("S", bound=StepLike)


@dataclass
class InCall:
    """A tool call that an integration records. Its step is already written, so there is no OpenStep."""

    step_id: str | None
    ended: bool = False


class Scope(NamedTuple, Generic[R, S]):
    run: R
    step: S | None
    outer: "Scope[R, S] | None"
    call: InCall | None = None
    branch: BranchLike | None = None

    @property
    def ended(self) -> bool:
        return self.run.closed or bool(self.step and self.step._finished) or bool(self.call and self.call.ended)


_innermost: ContextVar[Scope[Any, Any] | None] = ContextVar("aer_scope", default=None)


def current() -> Scope[Any, Any] | None:
    """The innermost scope that has not ended, since a task may outlive its block. `run.enclosing` gives it types."""
    scope = _innermost.get()
    while scope is not None and scope.ended:
        scope = scope.outer
    return scope


def enter(
    run: RunLike, step: StepLike | None = None, call: InCall | None = None, branch: BranchLike | None = None
) -> None:
    _innermost.set(Scope(run, step, current(), call, branch))


def leave() -> None:
    """Drops the scopes that have ended. Unlike a token's reset, this works from any context, in any order."""
    _innermost.set(current())


def leave_branch(branch: BranchLike) -> None:
    """Takes the running code off a branch. The branch does not end, so a task started inside it stays on it."""
    scope = _innermost.get()
    while scope is not None and scope.branch is not branch:
        scope = scope.outer
    if scope is not None:
        _innermost.set(scope.outer)


@contextmanager
def on_branch(run: RunLike, branch: BranchLike) -> Iterator[None]:
    enter(run, branch=branch)
    try:
        yield
    finally:
        leave_branch(branch)


def branch_in(writer: RunWriter) -> str | None:
    """The branch of the writer's run that the running code is on, or None for the trunk."""
    scope: Scope[RunLike, StepLike] | None = _innermost.get()
    while scope is not None:
        if (scope.branch is not None or scope.step is not None) and scope.run._writer is writer and not scope.ended:
            if scope.branch is not None:
                return scope.branch._id_in(writer)
            if scope.step is not None and scope.step._writer is writer:
                return writer.tree.branch_of_step.get(scope.step.step_id)
        scope = scope.outer
    return None
