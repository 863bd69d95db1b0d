"""Rules for how a run ends: its verdict's evidence and its final output."""

import pytest

from tests.stream_processors.rules.runs import CLOSED, alerts_of, events, fired, step, verdict

ANSWER = "The outage began when /var filled on db1, because log rotation was switched off in last Tuesday's release."
ANSWERS, TIDIES, DONE = step(agent_message=ANSWER), step("write_todos"), step(agent_message="All done!")


def test_only_a_confident_verdict_needs_evidence():
    assert fired(events(step(), verdict(confidence=0.8))) == ["unsupported_verdict"]
    for fields in ({"confidence": 0.79}, {}, {"confidence": 1, "evidence_chain": ["step_001"]}):
        assert fired(events(step(), verdict(**fields), CLOSED)) == []


@pytest.mark.parametrize(
    ("recorded", "absent"),
    [
        (["step_003", "step_001", "step_1000"], "step_002"),
        (["step_001"], "step_1"),
        (["look", "0001", "step_0002"], "step_002"),
        ([f"step_{n:03d}" for n in range(0, 400, 2)], "step_397"),
        ([f"s-{n}" for n in range(50)], "s-50"),
    ],
)
def test_evidence_is_missing_only_if_its_step_was_never_recorded(recorded, absent):
    steps = [step(step_id=name) for name in recorded]
    assert fired(events(*steps, verdict(evidence_chain=recorded), CLOSED)) == []
    (alert,) = alerts_of(events(*steps, verdict(evidence_chain=[recorded[0], absent]), CLOSED))
    assert alert.rule == "missing_evidence"
    assert f'cites "{absent}",' in alert.message


@pytest.mark.parametrize(
    ("cited", "shown"),
    [([], ["step_003"]), (["nope"], ["step_003"]), (["step_001", "nope", "step_004"], ["step_001", "step_004"])],
)
def test_an_evidence_alert_shows_the_cited_steps_that_exist_or_else_the_last(cited, shown):
    later = [step()] * ("step_004" in cited)
    (alert,) = alerts_of(events(step(), step(), step(), verdict(confidence=1, evidence_chain=cited), *later, CLOSED))
    assert alert.step_ids == shown


def test_a_verdict_may_cite_a_step_that_is_still_open_and_the_last_verdict_stands():
    assert fired(events(verdict(evidence_chain=["step_001"]), step(), CLOSED)) == []
    assert fired(events(step(), verdict(evidence_chain=["nope"]), verdict(evidence_chain=["step_001"]), CLOSED)) == []


@pytest.mark.parametrize(
    "ending",
    [
        [ANSWERS, TIDIES, DONE],
        [step("TodoWrite", agent_message=ANSWER), DONE],
        [ANSWERS, step("save_memory", agent_message="Done.")],
        [ANSWERS, TIDIES, verdict(summary="Task complete")],
        [ANSWERS, TIDIES, DONE, verdict(summary="All done")],
        [ANSWERS, TIDIES, step(agent_message="")],
        [ANSWERS, TIDIES, step(agent_message="The investigation is complete.")],
        [ANSWERS, TIDIES, step(agent_message="✅")],
        [ANSWERS, TIDIES, verdict(summary="✔️")],
        [ANSWERS, step("update_plan", agent_message="Let me tick that off."), DONE],
        [ANSWERS, TIDIES, step(agent_message="I've updated the todo list. Let me know if you need anything else!")],
    ],
)
def test_an_overwritten_answer_is_named_first(ending):
    (alert,) = alerts_of(events(step("df", user_message="Why is it down?"), *ending, CLOSED))
    assert (alert.rule, alert.step_ids[0]) == ("answer_overwritten", "step_002")


@pytest.mark.parametrize(
    "ending",
    [
        [ANSWERS, DONE],
        [ANSWERS, TIDIES],
        [ANSWERS, step("restart"), DONE],
        [ANSWERS, step("check_memory"), DONE],
        [ANSWERS, TIDIES, step("restart"), DONE],
        [ANSWERS, TIDIES, step(user_message="Thanks, bye", agent_message="All done!")],
        [ANSWERS, step("save_memory", user_message="Thanks, bye"), DONE],
        [ANSWERS, TIDIES, step(agent_message="42")],
        [ANSWERS, TIDIES, step(agent_message="Done: /var is full.")],
        [ANSWERS, TIDIES, DONE, ANSWERS],
        [ANSWERS, TIDIES, DONE, verdict(summary=ANSWER)],
        [step("write_todos", agent_message=f"Let me write down what is left to check. {ANSWER}"), DONE],
    ],
)
def test_these_endings_lose_no_answer(ending):
    assert fired(events(*ending, CLOSED)) == []


def test_bookkeeping_and_filler_can_be_set():
    run = events(ANSWERS, step("notiz"), step(agent_message="Alles erledigt!"), CLOSED)
    assert fired(run) == []
    own = {"bookkeeping": ["notiz"], "filler": ["alles erledigt"]}
    assert fired(run, answer_overwritten=own) == ["answer_overwritten"]
