from random import Random

import pytest
from pydantic import ValidationError

from aer.schemas.fields import MAX_COUNT
from aer.stream_processors.baselines import DriftSettings, DriftState, observe_drift
from tests.stream_processors.baselines.runs import changes_in, numbered, run, usual

UNSURE = {"confidence": 0.3}


def saved(state):
    return state.model_dump_json(exclude_defaults=True)


@pytest.mark.parametrize(
    ("change", "phrase"),
    [
        (UNSURE, "confidence under"),
        ({"confidence": None}, "no confidence recorded"),
        ({"evidence": 0}, "no steps cited as evidence"),
        ({"plans": lambda run: run.plans + 2}, "or more plans"),
        ({"cost": lambda run: run.cost * 5}, "cost of $"),
        ({"tokens_output": lambda run: run.tokens_output // 4}, "output tokens"),
        ({"parallel_steps": 1}, "steps of parallel calls went from 0% to 100%"),
        ({"reasoned_tool_steps": 0}, "reasons for under"),
        ({"failed": True}, "fatal errors"),
        ({"tools": lambda run: {tool: n for tool, n in run.tools.items() if tool != "tool_4"}}, "no call to tool_4"),
    ],
)
def test_the_alert_names_what_moved_after_a_short_baseline(change, phrase):
    (alert,) = changes_in(usual(200) + usual(80, 1, **change))
    assert alert.run.time > 200
    assert not alert.resolved
    assert phrase in alert.message
    assert "None of version, model or prompt changed" in alert.message


def test_an_agent_that_never_varied_is_caught_using_a_new_tool():
    (alert,) = changes_in([run(tools={"a": 1})] * 300 + [run(tools={"b": 1})] * 10)
    assert "a call to a new or rarely used tool went from 0% to 100%" in alert.message


def test_new_labels_on_the_same_behaviour_raise_nothing():
    assert changes_in(usual(500, model="a") + usual(1_000, 1, model="b", agent_version="2", prompt_version="3")) == []


def test_four_wild_runs_in_a_row_are_not_drift():
    counts = ("steps", "tool_calls", "tool_errors", "parallel_steps", "plans", "answer_chars", "tokens_input", "cost")
    wild = run(**dict.fromkeys(counts, MAX_COUNT), failed=True, looped=True, confidence=0, tools={"new": 1})
    steady = [run(steps=2, confidence=0.9)] * 1_000
    assert changes_in(steady + [wild] * 4 + steady) == []


def test_a_share_that_moves_within_the_tolerance_raises_nothing():
    random = Random(0)
    assert changes_in([run(failed=random.random() < share) for share in [0.3] * 1_000 + [0.36] * 3_000]) == []


def test_the_alert_says_when_the_model_and_prompt_changed():
    (alert,) = changes_in(usual(300, model="a") + usual(50, 1, model="b", prompt_version="p2", **UNSURE))
    ago = alert.run.time - 300
    assert alert.message.endswith(
        f"The model went from a to b {ago} runs ago; the prompt went from unset to p2 {ago} runs ago. "
        "Compare runs from before and after, and roll back if they got worse."
    )


def test_the_alert_gives_the_share_of_a_canary():
    pairs = zip(usual(200, 1, model="a"), usual(200, 2, model="b", parallel_steps=1), strict=True)
    (alert,) = changes_in(usual(500, model="a") + [pair[at % 5 == 0] for at, pair in enumerate(pairs)])
    assert "model b went from 0% to 2" in alert.message
    assert "of runs, in place of a" in alert.message


def test_neither_an_old_release_nor_a_steady_mix_is_blamed():
    random = Random(0)
    mix = {"model": lambda _: random.choice("ab")}
    runs = (
        usual(200, **mix) + usual(500, 1, agent_version="2", **mix) + usual(50, 2, agent_version="2", **mix, **UNSURE)
    )
    (alert,) = changes_in(runs)
    assert "None of version, model or prompt changed" in alert.message


def test_a_rollback_resolves_the_alert_and_the_baseline_is_kept():
    runs = usual(500) + usual(150, 1, **UNSURE) + usual(300, 2) + usual(30, 3, **UNSURE)
    raised, resolved, again = changes_in(runs)
    assert (raised.resolved, resolved.resolved, again.resolved) == (False, True, False)
    assert "back at its baseline" in resolved.message
    assert 650 < resolved.run.time < 950 < again.run.time


def test_behaviour_that_holds_becomes_the_baseline_and_leaving_it_is_drift():
    runs = usual(700, model="a") + usual(330, 1, model="b", **UNSURE) + usual(40, 2, model="a")
    raised, resolved, again = changes_in(runs)
    assert resolved.run.time == raised.run.time + 300
    assert "The last 300 runs are now the baseline" in resolved.message
    assert "model went from b to a" in again.message


def test_a_second_change_restarts_the_wait_for_a_new_baseline():
    _, resolved = changes_in(usual(300) + usual(200, 1, **UNSURE) + usual(1_000, 2, failed=True, **UNSURE))
    assert 800 <= resolved.run.time < 850


def test_behaviour_that_never_settles_does_not_hold_the_alert_open_for_ever():
    restless = [run(steps=2**stretch) for stretch in range(11) for _ in range(150)]
    raised, resolved, *_ = changes_in(restless)
    assert 900 <= resolved.run.time - raised.run.time <= 1_200


@pytest.mark.parametrize("share", [0.3, 0.35, 0.4, 0.45])
def test_a_change_at_the_edge_of_detection_does_not_flap(share):
    random = Random(1)
    runs = [run(failed=random.random() < chance) for chance in [0.2] * 1_000 + [share] * 3_000]
    assert len(changes_in(runs)) <= 2


def test_batching_and_saving_change_nothing_and_the_given_state_is_left_alone():
    runs = usual(300) + usual(60, 1, model="b", **UNSURE) + usual(250, 2) + usual(400, 3, failed=True)
    named = [summary.model_copy(update={"task_digest": str(at)}) for at, summary in enumerate(runs)]
    runs = numbered(summary for at, summary in enumerate(named) for _ in range(1 + (at % 7 == 0)))
    whole, expected = observe_drift(DriftState(), runs, DriftSettings())
    random, text, changes = Random(0), "{}", []
    while runs:
        size, given = random.choice((1, 1, 2, 7, 60)), DriftState.model_validate_json(text)
        state, found = observe_drift(given, runs[:size], DriftSettings())
        assert saved(given) == text
        runs, text, changes = runs[size:], saved(state), changes + found
    assert len(expected) == 4
    assert (changes, text) == (expected, saved(whole))


def test_the_state_is_bounded_whatever_the_number_of_tools_and_versions():
    state, largest = DriftState(), 0
    for batch in range(50):
        runs = [
            summary.model_copy(
                update={
                    "tools": {f"{batch}-{at}-{tool}".ljust(900, "x"): 1 for tool in range(5)} | {"main": 1},
                    "agent_version": f"{batch}-{at}".ljust(900, "v"),
                    "task_digest": f"{batch}-{at}".ljust(900, "t"),
                }
            )
            for at, summary in enumerate(usual(100, batch))
        ]
        state, changes = observe_drift(state, runs, DriftSettings())
        assert changes == []
        largest = max(largest, len(saved(state)))
    assert largest < 40_000


def test_switching_drift_off_resolves_an_open_alert_and_raises_no_more():
    off = DriftSettings(enabled=False)
    state, _ = observe_drift(DriftState(), usual(200) + usual(50, 1, **UNSURE), DriftSettings())
    state, (change,) = observe_drift(state, usual(1), off)
    assert change.resolved
    assert observe_drift(state, usual(200) + usual(50, 1, **UNSURE), off) == (state, [])


@pytest.mark.parametrize("table", [{"threshold": 0}, {"tolerance": float("nan")}, {"baseline_runs": 1}, {"window": 5}])
def test_bad_settings_are_refused(table):
    with pytest.raises(ValidationError, match=next(iter(table))):
        DriftSettings(**table)
