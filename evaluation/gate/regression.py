"""Whether a candidate's scores are worse than a baseline's on the same cases, by more than chance allows.

The test is exact and one-sided. If the two are alike, each case's difference was as likely to have the other sign.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate
from statistics import fmean

import numpy as np

from aer.analytics.stats.differences import FEW_TASKS, Sample, paired

ROUNDING = 1e-9
_MOST_EXACT = 500
_GRID = 1_000
_FOR_SIZE = 0.25  # of the false alarms allowed with few cases, the part that goes to `_by_size`

Pair = tuple[Sequence[float], Sequence[float]]
"""One case's scores in the baseline and in the candidate: one for each repeat."""


@dataclass(frozen=True)
class ScoreCheck:
    """The test of one score.

    `change` is the candidate less the baseline, with its 95% interval unless every case changed alike. `p` allows for
    the other scores. `fewest` cases going from 1 to 0, with none rising, would fail the test. It is None if all of them
    would not.
    """

    name: str
    cases: int
    is_share: bool
    baseline: float
    candidate: float
    change: float
    low: float | None
    high: float | None
    p: float
    fell: bool
    regressed: bool
    fewest: int | None


def decide(
    scores: Mapping[str, Sequence[Pair]], *, tolerance: float = 0.0, alpha: float = 0.05, strict: bool = False
) -> list[ScoreCheck]:
    """Tests each score for a regression.

    Of two variants that are alike, the chance that any score is said to have regressed is at most `alpha`. A score
    `fell` if its mean is down by more than `tolerance`. If `strict`, that alone is a regression.
    """
    tested = {name: [_difference(*pair) for pair in pairs] for name, pairs in scores.items() if pairs}
    # Bonferroni's correction. A score that moved on no case cannot fail on signs, so it takes no part of their share.
    moving = {name for name, differences in tested.items() if any(abs(each) > ROUNDING for each in differences)}
    checks = []
    for name, differences in tested.items():
        pairs = scores[name]
        is_share = all(0 <= value <= 1 for pair in pairs for side in pair for value in side)
        test = _Test(tolerance, is_share, len(moving | {name}), len(tested))
        changes = [fmean(after) - fmean(before) for before, after in pairs]
        change, p = fmean(changes), test.p(differences)
        interval = paired(Sample.of(changes), len(changes)).estimate
        _, low, high = interval.within(-1, 1) if is_share else interval
        before, after = (fmean(fmean(pair[side]) for pair in pairs) for side in (0, 1))
        fell = change < -tolerance - ROUNDING
        regressed, fewest = fell and (strict or p <= alpha), test.fewest(len(pairs), alpha)
        checks.append(
            ScoreCheck(name, len(pairs), is_share, before, after, change, low, high, p, fell, regressed, fewest)
        )
    return checks


def _difference(before: Sequence[float], after: Sequence[float]) -> float:
    """A case's change in score, over as many repeats of each side, the last ones.

    Otherwise the side with fewer would usually be the further out.
    """
    repeats = min(len(before), len(after))
    return fmean(after[-repeats:]) - fmean(before[-repeats:])


@dataclass(frozen=True)
class _Test:
    tolerance: float
    is_share: bool
    moving: int
    scores: int

    def p(self, differences: Sequence[float]) -> float:
        beyond = [each + self.tolerance for each in differences]
        by_signs = _by_signs(beyond) * self.moving
        if not self.is_share or len(beyond) >= FEW_TASKS:
            return min(1.0, by_signs)
        return min(1.0, by_signs / (1 - _FOR_SIZE), _by_size(beyond) * self.scores / _FOR_SIZE)

    def fewest(self, cases: int, alpha: float) -> int | None:
        drop = 1.0 if self.is_share else 1.0 + self.tolerance * cases * _GRID
        least, most = 1, cases + 1
        while least < most:
            lost = (least + most) // 2
            fails = self.p([-drop] * lost + [0.0] * (cases - lost)) <= alpha
            least, most = (least, lost) if fails else (lost + 1, most)
        return least if least <= cases else None


def _by_signs(differences: Sequence[float]) -> float:
    """The share of all ways of signing the differences that give a sum as low as theirs."""
    moved = [each for each in differences if abs(each) > ROUNDING]
    if not moved:
        return 1.0
    if len(moved) > _MOST_EXACT:
        return math.erfc(-(math.fsum(moved) + min(map(abs, moved))) / math.hypot(*moved) / math.sqrt(2)) / 2
    largest = max(map(abs, moved))
    sizes = [max(1, round(_GRID * abs(each) / largest)) for each in moved]
    unit = math.gcd(*sizes)
    risen = sum(size for size, each in zip(sizes, moved, strict=True) if each > 0) // unit
    chances = np.zeros(risen + 1)  # of each total that the rises could have, up to the one seen
    chances[0] = 1.0
    for size in sizes:
        chances[size // unit :] += chances[: max(0, risen + 1 - size // unit)].copy()
        chances /= 2
    return float(chances.sum())


def _by_size(differences: Sequence[float]) -> float:
    """An upper limit on the chance of so large a fall, for scores from 0 to 1.

    Signs alone can never make five cases less likely than 1 in 32, however far they fell. But two runs of one agent
    differ most when each is a coin toss, and even then five go from right to wrong only once in 1,024 times. This is
    Markov's inequality on the excess over each threshold, which holds for every distribution on 0 to 1.
    """
    cases, fall = len(differences), -math.fsum(differences)
    ways = [math.comb(2 * cases, tails) for tails in range(cases)]  # to fall by cases, by cases - 1... by 1
    excess = list(accumulate(accumulate(ways)))  # over cases - 1, over cases - 2... over 0
    limits = (total / 4**cases / (fall - over) for over, total in enumerate(reversed(excess)) if fall > over)
    return min(limits, default=1.0)
