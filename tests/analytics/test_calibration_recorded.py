"""A slice of what benchmarks/calibration.py records whole."""

from collections import Counter

import pytest

from tests.analytics.confidence import answers, record
from tests.commands import rows


def test_answers_recorded_through_the_sdk_give_each_models_ece():
    given = answers()[::1000]
    record(given)
    runs, gaps = Counter(answer.model for answer in given), Counter()
    for model, _, confidence, correct in given:
        gaps[model, sum(confidence >= edge / 10 for edge in range(1, 10))] += confidence - correct
    expected = {
        model: pytest.approx((n, sum(abs(gap) for (whose, _), gap in gaps.items() if whose == model) / n))
        for model, n in runs.items()
    }
    found = rows("report", "calibration", "--by", "model")
    assert {row["model"]: (row["runs"], row["ece"]) for row in found} == expected
