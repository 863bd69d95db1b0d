"""Calibration's statistics, finished from sums over each hundredth of confidence."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import accumulate
from typing import NamedTuple, Self

from scipy.special import betaincinv, expit, logit

from aer.analytics.stats.intervals import Estimate, Z, mean_interval, wilson


class Level(NamedTuple):
    """Sums over verdicts with confidence from `percent` hundredths up to the next, or over several such levels.

    A right verdict's `passed` is the number of wrong ones with more confidence, and a wrong one's `beaten` is the
    number of right ones with more. A tie counts a half.
    """

    percent: int = 0
    runs: int = 0
    confidence: float = 0
    outcome: float = 0
    squared_error: float = 0
    squared_error_squares: float = 0
    doubted: int = 0
    doubted_outcome: float = 0
    right: int = 0
    passed_squares: float = 0
    beaten: float = 0
    beaten_squares: float = 0

    def plus(self, other: Self) -> "Level":
        return Level._make([other.percent, *(a + b for a, b in zip(self[1:], other[1:], strict=True))])


def total(levels: Iterable[Level]) -> Level:
    return Level._make(sum(column) for column in zip(Level(), *levels, strict=True))._replace(percent=0)


def merged(levels: Iterable[Level], width: int) -> list[Level]:
    """Merges levels into bins of `width` hundredths, lowest first. The last of several has confidence 1 too."""
    bins = defaultdict(list)
    for level in levels:
        bins[level.percent if width == 1 else min(level.percent, 99) // width * width].append(level)
    return [total(bins[percent])._replace(percent=percent) for percent in sorted(bins)]


def ece(levels: Sequence[Level]) -> Estimate:
    """The expected calibration error over ten bins, with its interval.

    Noise alone leaves a gap in every bin, so the lower bound also gives up that much where a gap may be noise.
    """
    bins = merged(levels, 10)
    if not (runs := sum(one.runs for one in bins)):
        return Estimate()
    value = sum(abs(one.outcome - one.confidence) for one in bins) / runs
    variance = bias = 0.0
    for one in bins:
        gap = abs(one.outcome - one.confidence)
        accuracy = (one.outcome + 2) / (one.runs + 4)  # so that a few verdicts, all right, do not look certain
        noise = one.runs * accuracy * (1 - accuracy)
        variance += noise + one.runs * (gap / one.runs - value) ** 2
        if gap < 3 * math.sqrt(noise):
            bias += math.sqrt(2 * noise / math.pi)
    reach = Z * math.sqrt(variance) / runs
    return Estimate(value, value - bias / runs - reach, value + reach).within(0, 1)


def brier(sums: Level) -> Estimate:
    if not sums.runs:
        return Estimate()
    mean = sums.squared_error / sums.runs
    return mean_interval(sums.runs, mean, _variance(sums.runs, mean, sums.squared_error_squares)).within(0, 1)


def auroc(sums: Level) -> Estimate:
    """The area under the ROC curve, with DeLong's interval on the logit scale. `sums` is the total of one group."""
    right, wrong = sums.right, sums.runs - sums.right
    if not right or not wrong:
        return Estimate()
    area = sums.beaten / right / wrong
    of_right = _variance(right, 1 - area, sums.passed_squares / wrong**2)
    of_wrong = _variance(wrong, area, sums.beaten_squares / right**2)
    if of_right is None or of_wrong is None or of_right + of_wrong < 1e-12:
        # DeLong's has no width here. No AUROC varies more than a share of the smaller class does.
        return wilson(area * min(right, wrong), min(right, wrong))
    reach = Z * math.sqrt(of_right / right + of_wrong / wrong) / (area * (1 - area))
    return Estimate(area, float(expit(logit(area) - reach)), float(expit(logit(area) + reach)))


def thresholds(levels: Sequence[Level], accuracy: float) -> tuple[Level | None, Level | None]:
    """The most verdicts, from some confidence up, that meet `accuracy`: in this sample, and with 95% certainty.

    The second uses Clopper and Pearson's bound, with the 5% shared among all the thresholds that were tried.
    """
    tails = list(accumulate(reversed(merged(levels, 1)), Level.plus))[::-1]
    met = [tail for tail in tails if tail.outcome and tail.outcome / tail.runs >= accuracy - 1e-12]
    sure = (one for one in met if betaincinv(one.outcome, one.runs - one.outcome + 1, 0.05 / len(tails)) >= accuracy)
    return next(iter(met), None), next(sure, None)


def _variance(n: int, mean: float, squares: float) -> float | None:
    return max(0.0, squares - n * mean * mean) / (n - 1) if n > 1 else None
