"""Rules for a verdict that does not rest on the run's steps."""

import re

from aer.schemas.events import Closed, Event, Step, Verdict
from aer.schemas.fields import MAX_NAME_CHARS
from aer.stream_processors.rules.calls import digest
from aer.stream_processors.rules.findings import MAX_STEP_IDS, Finding, quote
from aer.stream_processors.rules.settings import Rule, UnsupportedVerdict
from aer.stream_processors.rules.watch import Watch

_NUMBERED = re.compile(r"step_([0-9]{3}|[1-9][0-9]{3,14})")
_MAX_RANGES = 32
_MAX_UNSEEN = 10
_FILTER_BITS = 2_048


def unsupported_verdict(run: Watch, event: Event, settings: UnsupportedVerdict) -> Finding | None:
    verdict = event.payload
    if not isinstance(verdict, Verdict) or verdict.evidence_chain:
        return None
    if verdict.confidence is None or verdict.confidence < settings.confidence:
        return None
    claim = f" {quote(verdict.summary, 120)}" if verdict.summary else ""
    return Finding(
        f"The verdict{claim} has confidence {verdict.confidence:.3g} and cites no step as evidence; "
        "check it before acting on it.",
        run.last_step,
    )


def missing_evidence(run: Watch, event: Event, settings: Rule) -> Finding | None:
    """Finds a verdict that cites steps which do not exist.

    It waits for the run to close, because a verdict may cite a step that is still open and so not yet recorded.
    """
    payload = event.payload
    if isinstance(payload, Step):
        _remember(run, payload.step_id)
        if run.unseen:
            run.unseen = tuple(cited for cited in run.unseen if cited != payload.step_id)
    elif isinstance(payload, Verdict):
        exists = {cited: _may_exist(run, cited) for cited in payload.evidence_chain}
        run.unseen = tuple([cited[:MAX_NAME_CHARS] for cited in exists if not exists[cited]][:_MAX_UNSEEN])
        seen = [cited[:MAX_NAME_CHARS] for cited in exists if exists[cited]][:MAX_STEP_IDS]
        run.cited = (*seen, *run.unseen) if run.unseen else ()
    elif isinstance(payload, Closed) and run.unseen and not run.gapped:
        cited = ", ".join(map(quote, run.unseen[:3])) + (" and more" if len(run.unseen) > 3 else "")
        return Finding(
            f"The verdict cites {cited}, which the run never recorded; check it before acting on it.",
            [step_id for step_id in run.cited if step_id not in run.unseen] or run.last_step,
        )
    return None


def _remember(run: Watch, step_id: str) -> None:
    """Notes a step's id. With no room, it errs towards a step existing: an alert may be missed, but never invented."""
    if not (match := _NUMBERED.fullmatch(step_id)):
        run.named = f"{int(run.named or '0', 16) | _bits(step_id):0{_FILTER_BITS // 4}x}"
        return
    number = int(match[1])
    if len(run.numbered) == 1 and run.numbered[0][1] == number:  # the next in turn
        run.numbered = ((run.numbered[0][0], number + 1),)
        return
    ranges: list[tuple[int, int]] = []
    for first, end in sorted((*run.numbered, (number, number + 1))):
        if ranges and first <= ranges[-1][1]:
            ranges[-1] = (ranges[-1][0], max(end, ranges[-1][1]))
        else:
            ranges.append((first, end))
    if len(ranges) > _MAX_RANGES:
        ranges[:2] = [(ranges[0][0], ranges[1][1])]
    run.numbered = tuple(ranges)


def _may_exist(run: Watch, step_id: str) -> bool:
    if match := _NUMBERED.fullmatch(step_id):
        return any(first <= int(match[1]) < end for first, end in run.numbered)
    bits = _bits(step_id)
    return int(run.named or "0", 16) & bits == bits


def _bits(step_id: str) -> int:
    hashed = int(digest(step_id), 16)
    return sum({1 << (hashed >> shift) % _FILTER_BITS for shift in (0, 16, 32, 48)})
