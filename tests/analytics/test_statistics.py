import numpy as np
import pytest
from scipy import stats
from statsmodels.stats.proportion import confint_proportions_2indep, proportion_confint

from aer.analytics.reports.calibration.scores import Level, ece, thresholds
from aer.analytics.stats.intervals import Estimate, mean_interval, share_difference, wilson


@pytest.mark.parametrize(("successes", "n"), [(0, 1), (1, 1), (3, 10), (10, 10), (2.5, 7), (999_000, 10**6)])
def test_a_share_has_wilsons_interval(successes, n):
    assert wilson(successes, n) == pytest.approx((successes / n, *proportion_confint(successes, n, method="wilson")))


def test_a_difference_of_shares_has_newcombes_interval():
    expected = confint_proportions_2indep(56, 70, 48, 80, method="newcomb")
    assert share_difference(wilson(56, 70), wilson(48, 80)) == pytest.approx((0.2, *expected))


def test_a_mean_has_students_interval():
    sample = np.array([1.0, 4, 4, 9, 30])
    expected = stats.ttest_1samp(sample, 0).confidence_interval()
    assert mean_interval(5, sample.mean(), sample.var(ddof=1)) == pytest.approx((9.6, *expected))


def test_what_a_sample_cannot_tell_is_unknown():
    assert wilson(0, 0) == mean_interval(0, None, None) == share_difference(wilson(1, 2), wilson(0, 0)) == Estimate()
    assert mean_interval(1, 3.0, None) == (3.0, None, None)


def draw(random, n, percents, accuracies):
    counts = random.multinomial(n, [1 / len(percents)] * len(percents))
    drawn = zip(percents, counts, random.binomial(counts, accuracies), strict=True)
    return [Level(percent, runs, runs * percent / 100, right) for percent, runs, right in drawn if runs]


@pytest.mark.parametrize("n", [20, 200, 5_000])
@pytest.mark.parametrize("gaps", [[0] * 10, [0.03] * 10, [0.04, 0, -0.1, 0.1, 0, 0, -0.2, -0.2, -0.3, -0.3]])
def test_the_interval_holds_the_true_ece_even_when_that_is_zero(n, gaps):
    random, percents = np.random.default_rng(1), np.arange(5, 100, 10)
    found = [ece(draw(random, n, percents, percents / 100 + gaps)) for _ in range(200)]
    assert np.mean([one.low <= np.abs(gaps).mean() <= one.high for one in found]) >= 0.94
    assert np.mean([one.high - one.low for one in found]) < 3.5 / n**0.5


def test_a_threshold_is_rarely_promised_when_none_meets_the_accuracy():
    random = np.random.default_rng(2)
    found = [thresholds(draw(random, 500, range(70, 101), 0.895), 0.9) for _ in range(200)]
    assert np.mean([seen is not None for seen, _ in found]) > 0.5
    assert np.mean([sure is not None for _, sure in found]) <= 0.05


def test_a_threshold_is_the_lowest_that_holds():
    levels = [Level(50, 100, 50, 40), Level(80, 20, 16, 14), Level(100, 200, 200, 190)]
    seen, sure = thresholds(levels, 0.9)
    assert (seen.percent, seen.runs, sure.percent, sure.runs) == (80, 220, 100, 200)
    assert thresholds([Level(90, 5, 4.5, 5)], 0.9)[1] is None
