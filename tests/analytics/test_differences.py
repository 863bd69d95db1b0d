from random import Random

import numpy as np
import pytest
from scipy import stats
from statsmodels.stats.multitest import multipletests

from aer.analytics.stats.adjustment import Effect, distinct_causes, q_values
from aer.analytics.stats.differences import Sample, holm, independent, paired


def test_paired_is_the_t_test():
    random = Random(1)
    differences = [random.gauss(0.3, 1) for _ in range(30)]
    (_, *interval), p = paired(Sample.of(differences), 30)
    expected = stats.ttest_1samp(differences, 0)
    assert (*interval, p) == pytest.approx((*expected.confidence_interval(), expected.pvalue))


@pytest.mark.parametrize("spread", [0.3, 3])
def test_independent_is_the_warier_of_welch_and_student(spread):
    random = Random(2)
    a, b = [random.gauss(0, 1) for _ in range(40)], [random.gauss(0.5, spread) for _ in range(12)]
    (_, *interval), p = independent([(Sample.of(a), Sample.of(b))])
    expected = stats.ttest_ind(b, a, equal_var=spread < 1)
    assert (*interval, p) == pytest.approx((*expected.confidence_interval(), expected.pvalue))


def test_a_sample_that_does_not_vary_is_no_certainty():
    assert paired(Sample.of([2, 2, 2]), 3) == ((2, None, None), stats.binomtest(3, 3).pvalue)
    assert paired(Sample.of([1]), 1) == ((1, None, None), None)
    same = paired(Sample.of([0] * 20), 0, shares=True)
    assert (same.p, same.estimate.high) == (1, pytest.approx(stats.binomtest(0, 20).proportion_ci().high))
    apart = independent([(Sample.of([0, 0, 0]), Sample.of([1, 1, 1]))], shares=True)
    assert apart.p == pytest.approx(stats.fisher_exact([[3, 0], [0, 3]]).pvalue)
    assert independent([(Sample.of([1] * 10), Sample.of([1] * 900 + [0] * 100))], shares=True).p > 0.2


def test_corrections_match_statsmodels():
    ps = [0.04, 0.001, 0.5, 0.012, 0.012, 1.0, 0.03]
    assert holm(ps, [1] * len(ps)) == pytest.approx(multipletests(ps, method="holm")[1])
    assert q_values(ps) == pytest.approx(multipletests(ps, method="fdr_bh")[1])
    assert holm([0.02, 0.01, 0.9], [2, 1, 1]) == pytest.approx([0.04, 0.04, 0.9])


@pytest.mark.parametrize(("runs", "rate", "wrong"), [(10, 0.03, 3), (10, 0.01, 2), (40, 0.05, 9), (200, 0.02, 13)])
def test_a_rare_patterns_p_is_not_under_the_exact_one(runs, rate, wrong):
    mean, variance, skew = stats.binom.stats(runs, rate, moments="mvs")
    exact = 2 * stats.binom.sf(wrong - 1, runs, rate)
    assert exact <= Effect(wrong - mean, runs, variance, skew).p < 5 * exact


def test_a_causes_echoes_are_folded_into_it_and_do_not_let_a_fluke_in():
    cause, echo, other, fluke = (Effect(excess, 100, 25, 0) for excess in (60, 50, 30, 14))
    products = np.diag([100.0] * 4)
    products[0, 1] = products[1, 0] = 80
    assert distinct_causes([cause, echo, other, fluke], products, 0.002) == {0: [1], 2: []}
