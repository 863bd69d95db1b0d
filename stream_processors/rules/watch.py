"""What the rules remember of one run. Every field has a bound that does not depend on the run's length."""

from dataclasses import dataclass, field, fields
from operator import attrgetter
from typing import NamedTuple, Self

from aer.schemas.events import Amended, Closed, Payload, Plan, Progress, Started, Step
from aer.schemas.fields import MAX_NAME_CHARS, NANO
from aer.schemas.parts import ToolCall
from aer.stream_processors.rules.calls import (
    begun_calls,
    comparable_calls,
    ended_calls,
    fingerprint,
    unlabelled_result,
    wording,
)
from aer.stream_processors.rules.children import Children
from aer.stream_processors.rules.findings import one_line

RECENT_CALLS = 10
LOOP = 3
_ARGUMENT_CHARS = 50
_NO_CHILDREN = Children()


class Call(NamedTuple):
    """A recent tool call, as the repetition rules remember it.

    `streak` is how many calls in a row with one fingerprint end with this one. `result` is set only if no arguments
    were recorded, and `alike` is the part of the streak that it does not break.
    """

    step_id: str
    tool: str
    fingerprint: str
    streak: int
    alike: int = 1
    result: str | None = None
    arguments: str = ""
    wording: str = ""

    def repeats(self, other: "Call") -> bool:
        if self.fingerprint != other.fingerprint:
            return False
        return not (self.result and other.result and self.result != other.result)


class Held(NamedTuple):
    """An event that came before its turn, as JSON. `size` is the bytes that it adds to the saved state."""

    seq: int
    arrived_at: int
    size: int
    text: str


class Answer(NamedTuple):
    """The agent's latest substantive answer, then (step, tool) and (step, text) of what has followed it."""

    step_id: str
    opening: str
    bookkeeping: tuple[str, str] | None = None
    filler: tuple[str | None, str] | None = None


@dataclass(slots=True)
class Watch:
    """The rules' state for one run.

    Values are replaced and never changed in place, so a shallow copy is safe to work on.
    """

    next_seq: int = 0
    held: tuple[Held, ...] = ()
    gapped: bool = False  # some events were given up on
    raised: tuple[str, ...] = ()
    memories: dict[str, str] = field(default_factory=dict)  # JSON, by custom rule

    task: str | None = None
    steps: int = 0
    tool_calls: int = 0
    tool_errors: int = 0
    plans: int = 0
    tokens: int = 0
    cost_nanos: int = 0
    last_step_id: str | None = None
    recent: tuple[Call, ...] = ()
    branch: str | None = None  # of the recent calls
    looped: bool = False

    echoes: tuple[int, ...] = ()  # for each cycle length, the calls in a row that equal the call so far back
    failures: tuple[tuple[int, str], ...] = ()  # (steps so far, step id) of the latest steps with a failed call
    revisions: tuple[tuple[int, str | None], ...] = ()  # (steps so far, step that caused it) of the latest re-plans
    intended: tuple[str, ...] = ()  # digests of the end of the current plan
    rationale: str | None = None  # a digest of the current plan's
    scope: tuple[str, ...] | None = None
    numbered: tuple[tuple[int, int], ...] = ()  # ranges [first, end) of the ids of the form step_001
    named: str = ""  # a Bloom filter of the other step ids, in hex
    unseen: tuple[str, ...] = ()  # cited by the verdict, and not yet recorded
    cited: tuple[str, ...] = ()  # some of what the verdict cites, if any of it is unseen
    answer: Answer | None = None

    last_time: int | None = None
    at_rest: bool = False  # closed, or not recorded live, so silence means nothing
    has_user: bool = False
    users_turn: bool = False
    children: Children = _NO_CHILDREN

    @property
    def last_step(self) -> list[str]:
        """The steps for a finding that has no better ones to show."""
        return [self.last_step_id] if self.last_step_id else []

    def copy(self) -> Self:
        return type(self)(*_values(self))

    def count(self, payload: Payload) -> None:
        """Adds an event to the totals, which do not depend on the order of events."""
        if isinstance(payload, Step):
            self.steps += not payload.progress_count
            self._count_calls(payload)
            self._count_usage(payload)
        elif isinstance(payload, Progress):
            self.steps += payload.opens
            self._count_calls(payload)
        elif isinstance(payload, Started):
            self.task = payload.task
        elif isinstance(payload, Closed):
            self._count_usage(payload)
        elif isinstance(payload, Amended):
            self._count_calls(payload)
        elif isinstance(payload, Plan):
            self.plans += 1

    def follow(self, step: Step | Progress) -> None:
        """Adds an event's calls to the recent ones.

        Afterwards `recent` ends with all of this event's comparable calls, however many, until `trim` is called.
        """
        step_id = self.last_step_id = step.step_id
        if not (made := comparable_calls(step)):
            return
        # The same call on another branch is another attempt, and no repeat.
        if (branch := step.branch and step.branch[:MAX_NAME_CHARS]) != self.branch:
            self.branch, self.recent, self.echoes = branch, (), ()
        calls = list(self.recent)
        for call in made:
            calls.append(latest := _after(calls[-RECENT_CALLS:], step_id, call))
            if latest.streak == LOOP:
                self.looped = True
        self.recent = tuple(calls)

    def trim(self) -> None:
        self.recent = self.recent[-RECENT_CALLS:]

    def skip_gap(self) -> None:
        """Forgets whatever rests on events being next to each other."""
        self.gapped = True
        self.recent = self.echoes = self.failures = self.revisions = self.intended = ()
        self.answer = self.last_time = self.rationale = None

    def _count_calls(self, payload: Payload) -> None:
        self.tool_calls += len(begun_calls(payload))
        for call in ended_calls(payload):
            self.tool_errors += call.error is not None

    def _count_usage(self, payload: Step | Closed) -> None:
        if (tokens := payload.tokens) is not None:
            self.tokens += tokens.input + tokens.output
        if (cost := payload.cost) is not None:
            self.cost_nanos += round(cost * NANO)


_values = attrgetter(*(each.name for each in fields(Watch)))


def _after(recent: list[Call], step_id: str, call: ToolCall) -> Call:
    exact = wording(call)
    # A digest cannot be parsed, so it is matched through an earlier call with the same text.
    for earlier in reversed(recent):
        if earlier.wording == exact:
            known_by = earlier.fingerprint
            break
    else:
        known_by = fingerprint(call)
    arguments = one_line(call.input or "", _ARGUMENT_CHARS)
    made = Call(step_id, call.tool, known_by, 1, 1, unlabelled_result(call), arguments, exact)
    if recent and (last := recent[-1]).fingerprint == known_by:
        made = made._replace(streak=last.streak + 1)
        if made.repeats(last):  # a call with no result must not join two whose results differ
            made = made._replace(alike=last.alike + 1, result=made.result or last.result or made.result)
    return made
