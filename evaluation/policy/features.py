"""A context as sparse features. Plain Python, since it runs in the agent.

Features are known by digests, so that a saved policy holds none of the contexts' text.
"""

import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from hashlib import blake2b
from itertools import combinations, islice
from typing import Any

from aer.producers.redaction.markers import MARKER

STAGES = 4
"""A run's first three choices each have their own weights, and later ones share. Features 0 to 3 are their biases."""
EARLIER = "aer."
MAX_FIELDS = 200
MAX_PAIRED = 16
MAX_WORDS = 200
_MAX_CHARS = 4_000
_CATEGORY_CHARS = 80
_BANDS = 24
_HIDDEN = re.compile(rf"{MARKER.pattern}|\[(?:not captured:|cut: \d+ bytes,) sha256 [0-9a-f]+\]")
_WORD = re.compile(r"\w+")

Context = Mapping[str, Any]
Cuts = Mapping[str, Sequence[float]]
"""Where the bands of each numeric field begin. Bands make a number's scale and its outliers irrelevant."""


def features(policy: str, context: Context, cuts: Cuts) -> dict[int, float]:
    """A context's features: each field by itself, and each pair. What is missing, or was never seen, has no effect."""
    found, paired = {0: 1.0}, []
    for name, value in _fields(context):
        if _is_number(value):
            if edges := cuts.get(name):
                band = bisect_right(edges, value)
                found.update({_digest(name, ">", n): 0.3 if band > n else -0.3 for n in range(len(edges))})
                paired.append(_digest(name, "in", band if len(edges) < 4 else 4 * band // (len(edges) + 1)))
            continue
        if isinstance(value, list):
            words = [str(item)[:_CATEGORY_CHARS] for item in value[:MAX_WORDS] if not is_redacted(item)]
        else:
            text = str(value)
            if len(text) <= _CATEGORY_CHARS and not is_redacted(text):
                paired.append(_digest(name, "=", text))
                found[paired[-1]] = 1.0
            words = _WORD.findall(_HIDDEN.sub(" ", text)[:_MAX_CHARS].casefold())[:MAX_WORDS] if " " in text else []
        found.update({_digest(name, "has", word): 0.5 for word in words})
    for first, second in combinations(sorted(paired[:MAX_PAIRED]), 2):
        found[(first * 1_000_003 + second) % 2**48] = 1.0
    count = context.get(f"{EARLIER}count.{policy}")
    stage = min(max(count, 0), STAGES - 1) if type(count) is int else 0
    return {feature * STAGES + stage: value for feature, value in found.items()}


def remember(earlier: dict[str, Any], policy: str, option: str) -> None:
    """Adds a choice to what a run's later choices see: each policy's count, its first few options and its last."""
    count = earlier[f"{EARLIER}count.{policy}"] = earlier.get(f"{EARLIER}count.{policy}", 0) + 1
    earlier[f"{EARLIER}last.{policy}"] = option
    if count < STAGES:
        earlier[f"{EARLIER}choice{count}.{policy}"] = option


def cuts_of(contexts: Iterable[Context]) -> dict[str, list[float]]:
    numbers = defaultdict(list)
    for context in contexts:
        for name, value in _fields(context):
            if _is_number(value):
                numbers[name].append(value)
    cuts = {}
    for name, values in numbers.items():
        values.sort()
        distinct = sorted(set(values))
        if len(distinct) > _BANDS:
            quantiles = {values[len(values) * n // _BANDS] for n in range(1, _BANDS)}
            # A value that most runs share, such as zero, is set apart from all that are above it.
            distinct = sorted({values[0], *quantiles, *([distinct[1]] if values[0] in quantiles else [])})
        if len(distinct) > 1:
            cuts[name] = distinct[1:]
    return cuts


def redacted_fields(context: Context) -> set[str]:
    return {name for name, value in _fields(context) if is_redacted(name) or is_redacted(value)}


def is_redacted(value: object) -> bool:
    return any(map(is_redacted, value)) if isinstance(value, list) else bool(_HIDDEN.search(str(value)))


def _fields(context: Context) -> Iterator[tuple[str, Any]]:
    """A context's fields, in an order that is not the caller's.

    Earlier choices come first, so that they are always paired.
    """
    return islice(sorted(_flat(context, ""), key=lambda one: (not one[0].startswith(EARLIER), one[0])), MAX_FIELDS)


def _flat(context: Context, prefix: str) -> Iterator[tuple[str, Any]]:
    for name, value in context.items():
        if isinstance(value, dict):
            yield from _flat(value, f"{prefix}{name}.")
        elif value is not None:
            yield prefix + name, value


def _is_number(value: object) -> bool:
    return type(value) in (int, float)


@lru_cache(20_000)
def _digest(name: str, relation: str, value: str | int) -> int:
    return int.from_bytes(blake2b(f"{name}\0{relation}\0{value}".encode(errors="replace"), digest_size=6).digest())
