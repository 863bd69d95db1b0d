"""Replay's side of the SDK's interceptor protocol: it refers each question to the current rehearsal."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import Any

from aer.producers.chain import RunHeader
from aer.producers.replay import rehearsal, stand_ins
from aer.producers.replay.director import current_director
from aer.producers.replay.rehearsal import Rehearsal
from aer.producers.sdk import interceptor
from aer.producers.sdk.delegation import Handoff
from aer.producers.sdk.run_writer import RunWriter


class _Replaying:
    def open_run(
        self, header: RunHeader, fields: Mapping[str, Any], parent: Handoff | None, remote: bool
    ) -> RunWriter | None:
        return replay.open_run(header, fields, parent, remote) if (replay := rehearsal.current()) else None

    def default_run(self) -> RunWriter | None:
        return director.root() if (director := current_director()) else None

    def stand_in(
        self, function: Callable[..., Any], tool: str, input: object, *, settled: bool = False
    ) -> Callable[[], Any] | None:
        if rehearsal.mocking():
            return partial(stand_ins.result if settled else stand_ins.stand_in, tool, input, function)
        if director := current_director():
            director.check()  # no real tool may run once its attempt is over
        return None

    def assessed_run(self, given: str | None) -> str | None:
        # A replay shares its source's investigation, and what the replayed agent says is not about the source.
        replay = rehearsal.current()
        return replay.run_id if replay and given and given == replay.investigation_id else given


def install() -> None:
    """Puts replay between the SDK and its runs and tools. Code that is in no rehearsal is recorded as before."""
    interceptor.installed = _Replaying()


@contextmanager
def rehearsing(replay: Rehearsal) -> Iterator[Rehearsal]:
    """Makes the code in the block part of a rehearsal."""
    install()
    token = rehearsal.entered.set(replay)
    try:
        yield replay
    finally:
        rehearsal.entered.reset(token)
