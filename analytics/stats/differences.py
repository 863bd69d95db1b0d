"""Whether B differs from A, from a few sums. A difference is always B less A."""

import math
from collections.abc import Sequence
from statistics import fmean, variance
from typing import NamedTuple, Self

from scipy.special import betaln, stdtr, stdtrit

from aer.analytics.stats.intervals import Estimate, share_difference, wilson

FEW_TASKS = 15  # with fewer, how tasks differ from one another cannot be estimated well
_ROUNDING = 1e-9


class Sample(NamedTuple):
    """The size, mean and variance of some values. `variance` is the sample's, and None for a single value."""

    n: int
    mean: float
    variance: float | None

    @classmethod
    def of(cls, values: Sequence[float]) -> Self:
        return cls(len(values), fmean(values), variance(values) if len(values) > 1 else None)


class Difference(NamedTuple):
    """An estimated difference and its test. `p` is two-sided, and None where there is too little to test."""

    estimate: Estimate
    p: float | None


def paired(differences: Sample, unequal: int, *, shares: bool = False) -> Difference:
    """The paired t test. `unequal` of the differences are not zero; `shares` says that values are from 0 to 1.

    p is never less than the chance that those all have one sign, or three equal differences would be a certainty.
    """
    n, mean, spread = differences
    if n < 2 or spread is None:
        return Difference(Estimate(mean), None)
    least_p = min(1.0, 2.0 ** (1 - unequal))
    if math.sqrt(max(spread, 0.0)) > _ROUNDING * abs(mean):
        estimate, p = _student(mean, spread / n, n - 1)
        return Difference(estimate.within(-1, 1) if shares else estimate, max(p, least_p))
    if not shares:
        return Difference(Estimate(mean), least_p)
    unseen = 1 - 0.025 ** (1 / n)  # this share of pairs could be otherwise, with none of them in the sample
    return Difference(Estimate(mean, mean - unseen * (1 + mean), mean + unseen * (1 - mean)), least_p)


def independent(strata: Sequence[tuple[Sample, Sample]], *, shares: bool = False) -> Difference:
    """The mean over strata of the difference between two independent samples; one stratum is the usual case.

    It gives the warier of Welch's test and Student's. Welch's alone trusts a small sample that happens not to vary.
    """
    mean = fmean(b.mean - a.mean for a, b in strata)
    sizes = [sum(side.n for side in sides) for sides in zip(*strata, strict=True)]
    overall = _pooled([side for stratum in strata for side in stratum])
    if overall is None or min(sizes) < 2:
        return Difference(Estimate(mean), None)
    orders = sum(-math.log(a.n + b.n + 1) - float(betaln(a.n + 1, b.n + 1)) for a, b in strata)
    least_p = min(1.0, 2 * math.exp(-orders))
    if math.sqrt(overall) <= _ROUNDING * max(abs(side.mean) for stratum in strata for side in stratum):
        p = least_p if abs(mean) > _ROUNDING else 1.0
        if not shares:
            return Difference(Estimate(mean), p)
        of_a, of_b = (wilson(fmean(stratum[at].mean for stratum in strata) * n, n) for at, n in enumerate(sizes))
        return Difference(share_difference(of_b, of_a), p)
    welch, student = [], []
    for a, b in strata:
        pooled = overall if (own := _pooled([a, b])) is None else own
        student.append((pooled / a.n + pooled / b.n, max(1, a.n + b.n - 2)))
        welch += [((pooled if s.variance is None else s.variance) / s.n, max(1, s.n - 1)) for s in (a, b)]
    results = []
    for parts in (welch, student):
        total = sum(part for part, _ in parts)
        freedom = 1 / sum((part / total) ** 2 / degrees for part, degrees in parts)
        results.append(_student(mean, total / len(strata) ** 2, freedom))
    estimate = max((estimate for estimate, _ in results), key=lambda estimate: estimate.high or 0.0)
    return Difference(estimate.within(-1, 1) if shares else estimate, max(least_p, *(p for _, p in results)))


def holm(ps: Sequence[float], weights: Sequence[float]) -> list[float]:
    """Holm's adjusted p-values. A test's weight is its part of the error allowed to them all."""
    adjusted, highest = [1.0] * len(ps), 0.0
    order = sorted(range(len(ps)), key=lambda at: ps[at] / weights[at])
    for rank, at in enumerate(order):
        highest = max(highest, ps[at] * sum(weights[later] for later in order[rank:]) / weights[at])
        adjusted[at] = min(1.0, highest)
    return adjusted


def _pooled(samples: Sequence[Sample]) -> float | None:
    freedom = sum(sample.n - 1 for sample in samples)
    return sum((sample.n - 1) * max(0.0, sample.variance or 0.0) for sample in samples) / freedom if freedom else None


def _student(mean: float, squared_error: float, freedom: float) -> tuple[Estimate, float]:
    error = math.sqrt(squared_error)
    reach = float(stdtrit(freedom, 0.975)) * error
    return Estimate(mean, mean - reach, mean + reach), 2 * float(stdtr(freedom, -abs(mean) / error))
