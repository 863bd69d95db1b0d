"""Which run and step the running code is inside. Each thread and each asyncio task has its own answer."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from aer.producers.integrations.calls import Call
    from aer.producers.sdk.branch import Branch
    from aer.producers.sdk.run import Run
    from aer.producers.sdk.run_writer import RunWriter
    from aer.producers.sdk.step import OpenStep


@dataclass
class InCall:
    """A tool call that an integration records. Its step is already written, so there is no OpenStep."""

    step_id: str | None
    ended: bool = False
    asked: "Call | None" = None


class Scope(NamedTuple):
    run: "Run"
    step: "OpenStep | None"
    outer: "Scope | None"
    call: InCall | None = None
    branch: "Branch | None" = None

    @property
    def ended(self) -> bool:
        return self.run.closed or bool(self.step and self.step._finished) or bool(self.call and self.call.ended)


_innermost: ContextVar[Scope | None] = ContextVar("aer_scope", default=None)


def current() -> Scope | None:
    """A task may outlive the block that started it, so steps and runs that have ended are passed over."""
    scope = _innermost.get()
    while scope is not None and scope.ended:
        scope = scope.outer
    return scope


def enter(
    run: "Run", step: "OpenStep | None" = None, call: InCall | None = None, branch: "Branch | None" = None
) -> None:
    _innermost.set(Scope(run, step, current(), call, branch))


def leave() -> None:
    """Call once the run or step has ended. Unlike a token's reset, this works from any context, in any order."""
    _innermost.set(current())


def leave_branch(branch: "Branch") -> None:
    """A branch does not end with its block, so a task that was started inside it stays on it."""
    scope = _innermost.get()
    while scope is not None and scope.branch is not branch:
        scope = scope.outer
    if scope is not None:
        _innermost.set(scope.outer)


@contextmanager
def on_branch(run: "Run", branch: "Branch") -> Iterator[None]:
    enter(run, branch=branch)
    try:
        yield
    finally:
        leave_branch(branch)


def branch_in(writer: "RunWriter") -> str | None:
    """The branch of the writer's run that the running code is on, or None for the trunk."""
    scope = _innermost.get()
    while scope is not None:
        if (scope.branch is not None or scope.step is not None) and scope.run._writer is writer and not scope.ended:
            if scope.branch is not None:
                return scope.branch._id_in(writer)
            if scope.step is not None and scope.step._writer is writer:
                return writer.trail.branch_of_step.get(scope.step.step_id)
        scope = scope.outer
    return None
