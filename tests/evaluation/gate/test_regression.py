import math
from itertools import product
from random import Random

import pytest
from scipy.stats import binomtest, permutation_test

from aer.evaluation.gate.regression import decide
from tests.analytics.trials import agentdojo
from tests.evaluation.gate.boards import failure_rate


def pairs(before, after):
    return [([old], [new]) for old, new in zip(before, after, strict=True)]


def check(before, after, **options):
    return decide({"correct": pairs(before, after)}, **options)[0]


def test_five_cases_that_all_go_wrong_fail_beside_nine_noisy_scores():
    random = Random(1)
    noisy = {f"s{at}": [([random.random()], [random.random()]) for _ in range(5)] for at in range(9)}
    assert decide({"correct": pairs([1] * 5, [0] * 5), **noisy})[0].regressed


@pytest.mark.parametrize(("cases", "fewest"), [(1, None), (3, None), (4, 4), (5, 4), (10, 5), (73, 5), (2_000, 5)])
def test_it_says_how_many_cases_would_have_to_go_wrong(cases, fewest):
    assert check([1] * cases, [1] * cases).fewest == fewest
    for lost in {fewest - 1, fewest} if fewest else {cases}:
        assert check([1] * cases, [0] * lost + [1] * (cases - lost)).regressed == (lost == fewest)


@pytest.mark.parametrize(("lost", "gained", "within"), [(9, 2, 1e-9), (3, 3, 1e-9), (330, 280, 0.01)])
def test_right_or_wrong_is_mcnemars_exact_test(lost, gained, within):
    found = check([1] * lost + [0] * gained + [1] * 20, [0] * lost + [1] * gained + [1] * 20)
    assert found.p == pytest.approx(binomtest(gained, lost + gained, alternative="less").pvalue, rel=within)


def test_other_scores_have_the_permutation_test():
    random = Random(2)
    after = [random.gauss(-30, 50) for _ in range(10)]
    exact = permutation_test([after], sum, permutation_type="samples", alternative="less", vectorized=False)
    assert check([0] * 10, after).p == pytest.approx(exact.pvalue, abs=0.003)


@pytest.mark.parametrize("cases", [4, 5, 8, 14])
def test_the_rate_holds_exactly_for_small_suites_of_coin_tosses(cases):
    rate = sum(
        math.comb(cases, lost) * math.comb(cases - lost, gained) / 4 ** (lost + gained) / 2 ** (cases - lost - gained)
        for lost, gained in product(range(cases + 1), repeat=2)
        if lost + gained <= cases
        and check([1] * lost + [0] * (cases - lost), [0] * (cases - gained) + [1] * gained).regressed
    )
    assert 0 < rate <= 0.05


def test_the_tolerance_and_strict_mode():
    before, after = [0.9] * 30, [0.85] * 30
    assert [check(before, after, tolerance=each).regressed for each in (0, 0.04, 0.05)] == [True, True, False]
    assert [check([1, 1], [1, 0], strict=strict).regressed for strict in (False, True)] == [False, True]
    assert not check([1, 1], [1, 0], strict=True, tolerance=0.5).regressed


def test_unequal_repeats_raise_no_false_alarms():
    flaky = [{"task": task, "outcome": int(at > 0)} for task in range(8) for at in range(8)]
    assert failure_rate(Random(3), flaky, 100, repeats=(1, 20)) <= 0.05


def test_agentdojo_resampled_against_itself_passes_and_a_real_drop_does_not():
    random, runs = Random(4), agentdojo()
    assert failure_rate(random, runs, 300) <= 0.05
    assert failure_rate(random, runs, 150, scores=3, cases=20) <= 0.06
    assert failure_rate(random, runs, 50, drop=0.2) > 0.7
