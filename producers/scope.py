"""Which run and step the running code is inside. Each thread and each asyncio task has its own answer."""

from contextvars import ContextVar
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from aer.producers.integrations.calls import Call
    from aer.producers.open_step import OpenStep
    from aer.producers.run import Run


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


def enter(run: "Run", step: "OpenStep | None" = None, call: InCall | None = None) -> None:
    _innermost.set(Scope(run, step, current(), call))


def leave() -> None:
    """Call once the run or step has ended. Unlike a token's reset, this works from any context, in any order."""
    _innermost.set(current())
