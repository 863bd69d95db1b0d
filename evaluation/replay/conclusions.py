"""Whether two runs came to the same conclusion. No model judges it, so the result is free and repeatable."""

import re
from collections import Counter

from aer.evaluation.phrases import normal
from aer.evaluation.recorded import RecordedRun

SHARED_WORDS = 0.6
_NEGATION = re.compile(r"\b(?:no|not|none|never|nothing|neither|cannot|unable|without)\b|n['\u2019]t\b", re.IGNORECASE)


def same_conclusion(source: RecordedRun, replay: RecordedRun) -> tuple[bool | None, str | None]:
    """Whether two runs concluded the same, and by which method. Both are None if the source concluded nothing."""
    was, now = (normal_category(run) for run in (source, replay))
    if was and now:
        return was == now, "category"
    if not source.answer.strip():
        return (False, "category") if was else (None, None)
    return same_answer(source.answer, replay.answer), "summary" if source.verdict and replay.verdict else "answer"


def normal_category(run: RecordedRun) -> list[str]:
    levels = ((run.verdict and run.verdict.category) or "").split(">")
    return [text for level in levels if (text := " ".join(level.casefold().split()))]


def same_answer(a: str, b: str) -> bool:
    """Whether two answers have mostly the same words, the same figures and ids, and a negation in both or neither."""
    figures = [{word for word in normal(text).split() if any(map(str.isdigit, word))} for text in (a, b)]
    negated = [_NEGATION.search(text) is not None for text in (a, b)]
    return similarity(a, b) >= SHARED_WORDS and figures[0] == figures[1] and negated[0] == negated[1]


def similarity(a: str, b: str) -> float:
    """The share of both texts' words that the other has too."""
    if a.strip() == b.strip():
        return 1.0
    first, second = (Counter(normal(text).split()) for text in (a, b))
    return 2 * (first & second).total() / (first.total() + second.total() or 1)
