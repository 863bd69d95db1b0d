"""What a learned evaluator sees of an output and its task.

Saved evaluators depend on every number here. To change one, raise `FEATURES` and keep the old way for the old number.
"""

import re
import unicodedata
import zlib
from collections.abc import Sequence
from math import log1p
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]

FEATURES = 1
MOST_CHARS = 200_000
OF_TASK = 3  # the last of the surface features are of the task alone
_SLICES = 50
_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff"  # Thai to Chinese
_MARKS = "\u0300-\u036f\u0591-\u05c7\u064b-\u065f\u0900-\u0963\u0966-\u0dff"  # \w leaves out vowel signs
_WORD = re.compile(rf"[{_UNSPACED}]|(?:[^\W{_UNSPACED}]|[{_MARKS}])+")
_UNSPACED_PAIR = re.compile(rf"(?=([{_UNSPACED}]{{2}}))")
_SYMBOL = re.compile(rf"[^\w\s{_UNSPACED}{_MARKS}]")
_SENTENCE_END = re.compile(r"(?<=[.!?؟।])\s+|[\n。]")
_LIST_ITEM = re.compile(r"(?m)^[ \t]*(?:[-*•]|\d+[.)])\s")
_PLACEHOLDER = re.compile(r"://|[<\[]\w")


class Features(NamedTuple):
    """The features of one output.

    `surface` begins with the length. `words` are hashes. Without an encoder, `meaning` is empty.
    """

    surface: Array
    words: NDArray[np.int64]
    meaning: Array


def features_of(task: str, output: str, task_vector: Array, output_vector: Array) -> Features:
    asked, said = (unicodedata.normalize("NFKC", sampled(text)) for text in (task, output))
    words, task_words = _WORD.findall(said.casefold()), _WORD.findall(asked.casefold())
    surface = [
        log1p(len(output)),
        *_content(words, task_words),
        *_form(said),
        log1p(_compressed(said)),
        log1p(max(0, _compressed(asked + said) - _compressed(asked))),
        float(task_vector @ output_vector),
        *(log1p(len(task)), log1p(asked.strip().count("\n")), float("?" in asked)),
    ]
    terms = {*words, *_UNSPACED_PAIR.findall(said), *_SYMBOL.findall(said)}
    return Features(np.array(surface), np.unique(np.array([hashed(term) for term in terms], np.int64)), output_vector)


def sampled(text: str) -> str:
    """The whole text, or slices spread from its start to its end. Half of a character is replaced."""
    if len(text) > MOST_CHARS:
        width = MOST_CHARS // _SLICES
        starts = (at * (len(text) - width) // (_SLICES - 1) for at in range(_SLICES))
        text = "\n".join(text[start : start + width] for start in starts)
    return text.encode(errors="replace").decode()


def hashed(text: str) -> int:
    return zlib.crc32(text.encode(errors="replace"))


def unit(vector: Array) -> Array:
    return vector / max(float(np.linalg.norm(vector)), 1e-12)


def _content(words: Sequence[str], task_words: Sequence[str]) -> list[float]:
    """How much is said, how much of it is said twice, and how much is copied from the task."""
    distinct, given = set(words), set(task_words)
    new, shared = distinct - given, len(distinct & given)
    triples, given_triples = _runs(words, 3), set(_runs(task_words, 3))
    return [
        log1p(len(distinct)),
        log1p(len(new)),
        log1p(sum(len(word) > 6 for word in new)),
        log1p(len(set(_runs(words, 2)) - set(_runs(task_words, 2)))),
        _share(len(distinct), len(words)),
        _share(len(triples) - len(set(triples)), len(triples)),
        _share(sum(triple in given_triples for triple in triples), len(triples)),
        _share(shared, len(given)),
        _share(shared, len(distinct)),
        _share(sum(map(len, distinct)), len(distinct)),
        float(not words),
        float(bool(words) and not new),
        log1p(sum(word[0].isdigit() for word in words)),
    ]


def _form(text: str) -> list[float]:
    trimmed = text.strip()
    worded = (tuple(word for word in _WORD.findall(part) if not word.isdigit()) for part in _SENTENCE_END.split(text))
    sentences = [sentence for sentence in worded if sentence]
    return [
        log1p(sum(bool(line.strip()) for line in text.split("\n"))),
        log1p(len(_LIST_ITEM.findall(text))),
        log1p(len(set(sentences))),
        _share(len(sentences) - len(set(sentences)), len(sentences)),
        *(log1p(text.count(mark)) for mark in ",?!"),
        log1p(len(_PLACEHOLDER.findall(text))),
        _share(sum(map(str.isupper, text)), len(text)),
        _share(len(_SYMBOL.findall(text)), len(text)),
        float(trimmed[:1].isupper()),
        float(trimmed.endswith(tuple(".!?\"')`。؟।」”"))),
    ]


def _runs(words: Sequence[str], length: int) -> list[tuple[str, ...]]:
    return list(zip(*(words[start:] for start in range(length)), strict=False))


def _share(part: float, whole: float) -> float:
    return part / whole if whole else 0.0


def _compressed(text: str) -> int:
    return len(zlib.compress(text.encode()))
