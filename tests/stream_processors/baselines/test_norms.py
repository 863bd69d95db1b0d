import pytest

from aer.schemas.fields import MAX_COUNT
from aer.stream_processors.baselines import Norms, NormSettings, beyond_norm, learn_norms
from tests.stream_processors.baselines.runs import run, usual

SETTINGS = NormSettings()
NORMS = learn_norms(Norms(), [run(steps=5, tokens_input=3_000, tokens_output=500, cost=0.045)] * 100)


@pytest.mark.parametrize(
    ("size", "did", "bound"),
    [
        ({"steps": 18}, "taken 18 steps", "6"),
        ({"tokens_input": 9_000, "tokens_output": 3_000}, "used 12,000 tokens", "4,000"),
        ({"cost": 1.5}, "cost $1.50", "$0.05"),
    ],
)
def test_a_run_far_beyond_the_norm_is_described(size, did, bound):
    expected = f"This run has {did}, while 98% of this agent's recent runs stayed under {bound}; "
    expected += "check what it is doing, and stop it if it is stuck."
    assert beyond_norm(NORMS, run(**size), SETTINGS) == expected


def test_a_run_that_is_only_large_passes():
    assert beyond_norm(NORMS, run(steps=17, tokens_input=11_000, cost=0.14), SETTINGS) is None


def test_a_small_run_passes_however_small_the_others_are():
    norms = learn_norms(Norms(), [run(steps=1, tokens_input=10, cost=0.0001)] * 100)
    assert beyond_norm(norms, run(steps=7, tokens_input=4_000, cost=0.01), SETTINGS) is None


def test_a_size_is_judged_only_once_enough_runs_have_reported_it():
    norms = learn_norms(Norms(), [run(steps=5, cost=0)] * 100 + [run(steps=5, cost=0.01)] * 29)
    assert beyond_norm(norms, run(cost=9), SETTINGS) is None
    assert "$9.00" in beyond_norm(learn_norms(norms, [run(cost=0.01)]), run(cost=9), SETTINGS)


def test_one_runaway_does_not_hide_the_next():
    norms = learn_norms(Norms(), [run(steps=5)] * 30 + [run(steps=MAX_COUNT)])
    assert "100 steps" in beyond_norm(norms, run(steps=100), SETTINGS)


def test_the_norm_follows_an_agent_whose_runs_grow_or_shrink():
    grown = learn_norms(NORMS, [run(steps=50)] * 20)
    assert beyond_norm(grown, run(steps=50), SETTINGS) is None
    assert "50 steps" in beyond_norm(learn_norms(grown, [run(steps=5)] * 1_000), run(steps=50), SETTINGS)


def test_nothing_is_said_when_switched_off():
    assert beyond_norm(NORMS, run(steps=1_000), NormSettings(enabled=False)) is None


def test_batching_and_saving_change_nothing_and_the_given_norms_are_left_alone():
    runs, text = usual(2_500), "{}"
    for at in range(0, len(runs), 7):
        given = Norms.model_validate_json(text)
        learned = learn_norms(given, runs[at : at + 7])
        assert given == Norms.model_validate_json(text)
        text = learned.model_dump_json(exclude_defaults=True)
    assert Norms.model_validate_json(text) == learn_norms(Norms(), runs)
    assert len(text) < 2_000
