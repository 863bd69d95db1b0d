"""How files say which side won, and what several votes come to."""

import json
import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from typing import Any
from unicodedata import normalize

from aer.evaluation.preferences.pairs import Winner
from aer.producers.importers.files.csv_table import heading_key
from aer.schemas.errors import BadInput

_SIDES: tuple[Winner, ...] = ("a", "b", "tie")
_NOUNS = ("model", "response", "answer", "output", "option", "assistant", "completion")
_SPELLINGS: dict[Winner, tuple[str, ...]] = {
    "a": ("a", "left", "first", *(noun + mark for noun in _NOUNS for mark in "a1")),
    "b": ("b", "right", "second", *(noun + mark for noun in _NOUNS for mark in "b2")),
    "tie": ("tie", "tied", "draw", "equal", "same", "both", "neither", "bothbad", "bothgood", "tiebothbad"),
}
_NUMBERS: dict[str, Winner] = {"1": "a", "2": "b", "0": "tie"}
_NO_VOTE = ("", "n/a", "na", "nan", "null")
HOW_TO_STATE = "Say what stands for a, for b and for a tie, such as --winner-values 0,1 or --winner-values 1,2,0"


def code(value: Any) -> str | None:
    """A vote's value in one spelling: 1, 1.0 and "1" are alike, as are "Model A" and "model_a". None is no vote."""
    text = normalize("NFKC", value if isinstance(value, str) else json.dumps(value)).strip().casefold()
    if text in _NO_VOTE:
        return None
    if re.fullmatch(r"[+-]?\d+([.,]\d+)?(e[+-]?\d+)?", text):
        return f"{float(text.replace(',', '.')):.15g}"
    # Signs such as > and ? are part of the meaning, so only spacing and brackets go.
    return re.sub(r"[\s_()\[\]]|(?<=\w)-|\.$", "", text) or text


def coding(used: Collection[str], stated: Sequence[str], a: str, b: str) -> dict[str, Winner]:
    """What each code means in a file that has the codes `used`, and its answers in the columns `a` and `b`."""
    if stated:
        codes = [code(value) for value in stated]
        if len(codes) not in (2, 3) or None in codes or len(set(codes)) < len(codes):
            raise BadInput(f"the winner's values must be two or three, all different. {HOW_TO_STATE}")
        return {"tie": "tie", **dict(zip(filter(None, codes), _SIDES, strict=False))}
    numbers = _NUMBERS.keys() & used
    if numbers and "2" not in numbers:  # 1 is the first of 1 and 2, but the second of 0 and 1
        found = " and ".join(sorted(numbers))
        raise BadInput(f"the winners are given as {found}, which could mean either side. {HOW_TO_STATE}")
    words = {spelling: side for side, spellings in _SPELLINGS.items() for spelling in spellings}
    return {**words, heading_key(a): "a", heading_key(b): "b", **_NUMBERS}


def majority(votes: Iterable[Winner]) -> Winner | None:
    """What has most votes; a tie if that is shared."""
    leaders = Counter(votes).most_common(2)
    if not leaders:
        return None
    return "tie" if leaders[1:] and leaders[0][1] == leaders[1][1] else leaders[0][0]
