"""A model judges whether the answer is complete."""

from dataclasses import dataclass
from typing import ClassVar

from aer.evaluation.models.chat import Ask
from aer.evaluation.models.judging import ends_of, rated
from aer.evaluation.scoring import Attempt, Score
from aer.producers.values import as_text
from aer.schemas.digests import sha256

RUBRIC = """\
You judge whether an agent's final answer completely answers the request. The user sees the final answer alone.

5: It answers every part of the request, and says what it found.
4: It answers the request, and leaves out only a minor detail.
3: It answers some parts, and leaves others open.
2: It touches on the request, but reaches no finding.
1: It gives no answer: it is empty, off the point, or only says that the work is done.

A negative finding is a finding. If the evidence shows that nothing is wrong, or that what was sought does not exist, \
an answer that says so is complete, however short it is. A negative finding that the evidence contradicts is not.
Length earns nothing. If a reference answer is given, take it as right."""

_TEXT_CHARS = 8_000
_CALL_CHARS = 1_000
_CALLS = 20


@dataclass(frozen=True)
class Completeness:
    ask: Ask
    model: str
    rubric: str = RUBRIC
    name: ClassVar[str] = "completeness"

    @property
    def version(self) -> str:
        return f"{self.model} {sha256(self.rubric)[:8]}"

    def __call__(self, attempt: Attempt) -> Score:
        if not attempt.output.strip():
            return Score(0.0, "There is no answer.")
        run, reference = attempt.run, attempt.expected.get("expected")
        shown = {
            "request": ends_of(attempt.task, _TEXT_CHARS),
            "the user's later messages": [
                ends_of(step.user_message, _CALL_CHARS) for step in (run.steps[1:] if run else ()) if step.user_message
            ][-_CALLS:],
            "evidence": [
                ends_of(f"{call.tool}({call.input or ''}) -> {call.error or call.output or ''}", _CALL_CHARS)
                for call in (run.tool_calls[-_CALLS:] if run else ())
            ],
            "reference answer": None if reference is None else ends_of(as_text(reference), _TEXT_CHARS),
            "final answer": ends_of(attempt.output, _TEXT_CHARS),
        }
        return rated(self.ask, self.model, self.rubric, {name: part for name, part in shown.items() if part})
