"""The rule for an answer that is lost because the agent tidies up and then says only "All done"."""

import re
from functools import lru_cache

from aer.schemas.events import Closed, Event, Step, Verdict
from aer.stream_processors.rules.calls import matches
from aer.stream_processors.rules.findings import Finding, quote
from aer.stream_processors.rules.settings import AnswerOverwritten
from aer.stream_processors.rules.watch import Answer, Watch

_SHORT_CHARS = 300
_KEPT_CHARS = 80
_WORD = re.compile(r"[^\W_]+")
_ANNOUNCEMENT = re.compile(r"(?:(?:now|next|first),? )?(?:let me(?! know)|i['’]ll|i will)\b", re.IGNORECASE)

# Filler has a word that signs off, and no word that could carry an answer.
_SIGNS_OFF = re.compile(
    "done|complet(?:e|ed)|concluded|finished|updated|saved|marked|set|ok|okay|anything|above|helps?|know"
)
_EMPTY_WORD = re.compile(
    r"""a|additional|all|already|also|am|an|analysis|and|answer(?:ed)?|any|are|as|ask|assist(?:ance)?|be|been|can|
    changes|checked|d|date|delivered|details?|do|else|every|everything|feel|for|free|from|further|glad|go|good|great|
    happy|has|have|here|hope|i|if|in|is|it|items?|job|just|let|like|list|ll|m|me|memory|message|more|my|need(?:ed)?|
    audit|checklist|diagnosis|investigation|review|triage|
    notes?|now|of|off|on|other|perfect|plans?|please|previous|progress|provided|questions?|re|ready|report|
    request(?:ed)?|research|response|results?|s|see|so|status|steps?|successfully|summary|tasks?|thanks?|that|the|
    there|these|this|to|todos?|up|ve|want|was|we|were|with|work|would|wrapped|you|your""",
    re.VERBOSE,
)


def answer_overwritten(run: Watch, event: Event, settings: AnswerOverwritten) -> Finding | None:
    """Finds an answer that was followed only by tidying up.

    It waits for the run to close, because until then the agent may give its answer again.
    """
    payload, answer = event.payload, run.answer
    if isinstance(payload, Step) and payload.branch is None:  # what is said on a branch is a draft
        # Once the user has replied, the answer has been read.
        run.answer = _after_step(None if payload.user_message else answer, payload, settings)
    elif isinstance(payload, Verdict) and answer and payload.summary:
        if _is_filler(payload.summary, settings):
            if answer.bookkeeping and not answer.filler:
                run.answer = answer._replace(filler=(None, payload.summary[:_KEPT_CHARS]))
        elif len(payload.summary) >= settings.answer_chars:
            run.answer = None
    elif isinstance(payload, Closed) and answer and answer.bookkeeping and answer.filler:
        (tidied_in, tool), (ended_in, filler) = answer.bookkeeping, answer.filler
        return Finding(
            f"The answer in step {quote(answer.step_id)} ({quote(answer.opening)}) was followed by {quote(tool)} "
            f"and then replaced by {quote(filler)} as the final output; send the user that answer.",
            [answer.step_id, tidied_in, *filter(None, [ended_in])],
        )
    return None


def _after_step(answer: Answer | None, step: Step, settings: AnswerOverwritten) -> Answer | None:
    calls, message = step.tool_calls, step.agent_message
    if answer is None and len(message or "") < settings.answer_chars:
        return None
    if calls and not all(is_bookkeeping(call.tool, settings.bookkeeping) for call in calls):
        return None  # what is said before real work is narration
    said = (message or "").strip()
    silent = not said and (message is None or bool(calls))
    filler = not silent and (not said or _is_filler(said, settings))
    if not silent and not filler:
        announces = len(said) < _SHORT_CHARS and _ANNOUNCEMENT.match(said)
        if len(said) >= settings.answer_chars and not announces:
            answer = Answer(step.step_id, said[:_KEPT_CHARS])
        else:
            answer = answer._replace(filler=None) if answer and (calls or announces) else None
    if answer and calls and not answer.bookkeeping:
        answer = answer._replace(bookkeeping=(step.step_id, calls[0].tool))
    if answer and filler and answer.bookkeeping:
        answer = answer._replace(filler=(step.step_id, said[:_KEPT_CHARS]))
    return answer


@lru_cache(maxsize=1_024)
def is_bookkeeping(tool: str, patterns: tuple[str, ...]) -> bool:
    return matches(tool.lower(), map(str.lower, patterns))


def _is_filler(text: str, settings: AnswerOverwritten) -> bool:
    if len(text) > _SHORT_CHARS:
        return False
    text = text.lower()
    if settings.filler and _WORD.findall(text) in (_WORD.findall(phrase.lower()) for phrase in settings.filler):
        return True
    signs_off = None  # stays so for a tick, or punctuation alone
    for word in _WORD.finditer(text):
        if _SIGNS_OFF.fullmatch(word[0]):
            signs_off = True
        elif _EMPTY_WORD.fullmatch(word[0]):
            signs_off = bool(signs_off)
        else:
            return False
    return signs_off is not False
