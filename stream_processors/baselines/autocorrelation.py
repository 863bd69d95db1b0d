"""How much runs resemble their neighbours, and so how many of them are worth one independent run. It needs no ids."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache, reduce
from hashlib import blake2s
from itertools import accumulate, chain, repeat
from math import sqrt
from operator import add, mul, xor

from aer.stream_processors.baselines.measures import MEASURES, Reading

LAGS = 48
_NEAR = 32  # runs further apart than this are taken to be unrelated
_MOST_INFLATION = 16.0
_BITS = 3  # for each level and tool. Neighbouring levels share all but one.


@dataclass(frozen=True, slots=True)
class Autocorrelation:
    """Counts from which serial correlation is estimated.

    For each lag from 1 up: the pairs of runs seen that far apart, and the bits in which their sketches differed.
    """

    pairs: tuple[int, ...] = ()
    differences: tuple[int, ...] = ()

    @classmethod
    def of(cls, sketches: Sequence[int], new: int) -> "Autocorrelation":
        """Counts the pairs that the first `new` sketches make with those that follow them."""
        lags, latest = range(1, min(LAGS + 1, len(sketches))), sketches[:new]
        return cls(
            pairs=tuple(min(new, len(sketches) - lag) for lag in lags),
            differences=tuple(sum(map(int.bit_count, map(xor, latest, sketches[lag : lag + new]))) for lag in lags),
        )

    def plus(self, other: "Autocorrelation") -> "Autocorrelation":
        return Autocorrelation(_summed(self.pairs, other.pairs), _summed(self.differences, other.differences))

    def halved(self) -> "Autocorrelation":
        # Rounding the pairs down would pass for a difference between lags.
        pairs = tuple((count + 1) // 2 for count in self.pairs)
        scaled = zip(self.differences, pairs, self.pairs, strict=True)
        return Autocorrelation(pairs=pairs, differences=tuple(round(bits * new / old) for bits, new, old in scaled))

    def inflation(self, standard_errors: float = 3) -> float:
        """One plus twice the sum of the serial correlations, up to the lag at which the sum stands clearest of noise.

        Distant runs stand for unrelated ones, rather than the whole baseline, so that slow change counts for little.
        """
        if len(self.pairs) < LAGS or not any(self.differences[_NEAR:]):
            return 1
        means = [bits / pairs for bits, pairs in zip(self.differences, self.pairs, strict=True)]
        unrelated = sum(means[_NEAR:]) / (LAGS - _NEAR)
        correlations = [1 - mean / unrelated for mean in means]
        far = correlations[_NEAR:]
        noise = standard_errors * sqrt(sum(map(mul, far, far)) / (len(far) - 1))
        sums = enumerate(accumulate(correlations[:_NEAR]), 1)
        margin, total, lags = max((total - noise * sqrt(n + n * n / len(far)), total, n) for n, total in sums)
        if margin <= 0:
            return 1
        # Correlation that reaches the last near lags goes on among the far ones, where it hides part of the sum.
        return min(1 + 2 * total * (1 + (lags / _NEAR) ** 2), _MOST_INFLATION)


def sketch(reading: Reading) -> int:
    """A run's sketch: 256 bits, of which two runs differ in more the less alike they are. Saved states hold these."""
    levels, tools = map(_bits, MEASURES, reading.levels), map(_bits, reading.tools, repeat(-_BITS))
    return reduce(xor, chain(levels, tools), 0)


@lru_cache(maxsize=4_096)
def _bits(name: str, level: int) -> int:
    places = {blake2s(ascii((name, level + step)).encode()).digest()[0] for step in range(_BITS)}
    return sum(1 << place for place in places)


def _summed(left: Sequence[int], right: Sequence[int]) -> tuple[int, ...]:
    return (*map(add, left, right), *left[len(right) :], *right[len(left) :])
