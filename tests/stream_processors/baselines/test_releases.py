import pytest
from hypothesis import given
from hypothesis import strategies as st

from aer.stream_processors.baselines.releases import LabelHistory


def change(labels, within=120):
    trail = LabelHistory()
    for label in labels:
        trail.add(label)
    return trail.change("model", within)


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        ("a" * 2_000, None),
        ("a" * 500 + "b" * 130, None),
        ("a" * 700 + "b" * 200 + "a" * 6, "model went from b to a 6 runs ago"),
        ([str(n) for n in range(30) for _ in range(200)] + ["x"] * 9, "model went from 29 to x 9 runs ago"),
        ("baaaaaaaaa" * 50 + "bbba" * 10, "model b went from 10% to 75% of runs, in place of a, 40 runs ago"),
        ([str(n) for n in range(500)], "model took too many values to follow"),
    ],
    ids=["steady", "too long ago", "rollback", "many releases", "canary widened", "new for each run"],
)
def test_a_change_of_label_is_described(labels, expected):
    assert change(labels) == expected


@given(st.lists(st.tuples(st.sampled_from("abcdefghijklm"), st.integers(1, 200)), min_size=1, max_size=20))
def test_a_label_that_held_still_is_never_blamed(stretches):
    labels = "".join(label * runs for label, runs in stretches)
    described = change(labels)
    assert described is None or len(set(labels[-121:])) > 1
