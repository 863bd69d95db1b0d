from random import Random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from aer.analytics.stats.alignment import MAX_STEPS, Action, align, first_divergence
from aer.schemas.parts import ToolCall


def actions(text):
    """Each word is a step: a tool's letter, then its argument."""
    return [Action((word[0],), (word,)) for word in text.split()]


def longest_common(a, b):
    row = [0] * (len(b) + 1)
    for item in a:
        above, row = row, [0]
        for at, other in enumerate(b):
            row.append(above[at] + 1 if item == other else max(row[-1], above[at + 1]))
    return row[-1]


STEPS = st.lists(st.sampled_from(actions("a1 a2 b1 b2 c1")), max_size=12)


@given(STEPS, STEPS)
def test_every_step_appears_once_and_as_many_as_possible_are_the_same(a, b):
    aligned = align(a, b)
    assert [pair.a for pair in aligned if pair.a is not None] == list(range(len(a)))
    assert [pair.b for pair in aligned if pair.b is not None] == list(range(len(b)))
    assert all((a[x] == b[y]) == (relation == "same") for relation, x, y in aligned if None not in (x, y))
    assert sum(pair.relation == "same" for pair in aligned) == longest_common(a, b)
    start = next((at for at, (x, y) in enumerate(zip(a, b, strict=False)) if x != y), min(len(a), len(b)))
    assert first_divergence(aligned) == (None if a == b else start)


def test_steps_with_the_same_tool_are_set_side_by_side():
    aligned = align(actions("a1 b1 c1 d1"), actions("a1 c2 d1 e1"))
    assert aligned == [("same", 0, 0), ("only_a", 1, None), ("differs", 2, 1), ("same", 3, 2), ("only_b", None, 3)]


def test_arguments_are_compared_by_meaning():
    def action(text):
        return Action.of([ToolCall(tool="df", input=text)])

    assert action('{"a": 1, "b": 2}') == action('{"b":2.0,"a":1}') != action('{"a": 1, "b": 3}')


def test_long_looping_runs_are_aligned_and_longer_ones_refused():
    a = Random(1).choices(actions("a1 a2 b1"), k=5_000)
    aligned = align(a, [*a[:100], *a[101:], *actions("z1")])
    assert [pair.relation for pair in aligned if pair.relation != "same"] == ["only_a", "only_b"]
    with pytest.raises(ValueError, match="more than 20,000 steps"):
        align(actions("a1") * (MAX_STEPS + 1), [])
