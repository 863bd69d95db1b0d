import json
from concurrent.futures import ThreadPoolExecutor
from random import Random
from statistics import fmean

import pytest

import aer
from aer.evaluation import Policy
from aer.evaluation.policy.estimating import Estimator
from aer.evaluation.policy.log import Episode, Pick
from aer.evaluation.policy.reinforce import Design
from aer.evaluation.policy.saved import SavedPolicy
from aer.evaluation.policy.versions import Definition, Version
from aer.producers.replay import replay_context
from aer.producers.replay.interceptor import replaying
from tests.commands import rows, run_cli, sql
from tests.evaluation.policy.policy_worlds import Dojo, Noise, Planted, dojo_tasks, frozen, trained, tried

TWO = Definition(name="two", options=("a", "b"))


def test_it_finds_a_choice_that_depends_on_context_and_an_earlier_step():
    world = Planted()
    version, _ = trained(world, 0, 1, 2_000)
    fresh = tried(world, frozen(version), 200)
    assert min(fmean(world.right(*run)[step] for run in fresh) for step in (0, 1)) > 0.85


def test_it_beats_a_uniform_pick_on_agentdojo_tasks_that_it_never_saw():
    tasks = dojo_tasks()
    version, _ = trained(Dojo(tasks[::2]), 0, 1, 700)
    unseen = Dojo(tasks[1::2])
    assert unseen.value(frozen(version)) > fmean(map(unseen.always, Dojo.costs)) + 0.1


def test_the_estimate_is_not_flattered_by_what_it_learned_from():
    """Every run names a group, which can be memorised and means nothing."""
    random = Random(0)
    log = [
        Episode("", [Pick({"group": str(n % 30)}, random.choice("ab"), 0.5)], random.gauss(0, 1)) for n in range(600)
    ]
    honest, _ = Estimator(TWO, log).learned()
    flattered, _ = Estimator(TWO, log).learned(Design(TWO, log).version().model_copy(update={"until": -1}))
    assert honest.value.low < 0 < honest.value.high
    assert flattered.value.value > honest.value.value


def test_choices_of_a_biased_older_version_are_weighted():
    """It mostly sent hard work to b, so b's plain mean is the lower, though b is always the better."""
    log = []
    for n in range(400):
        hard = n % 2
        chance = 0.9 if hard else 0.1
        b = n // 2 % 10 < 10 * chance
        log.append(Episode("", [Pick({}, "ab"[b], chance if b else 1 - chance)], 0.2 * b + 0.7 * (not hard)))
    assert frozen(Design(TWO, log).version()).probabilities({}, TWO) == [0, 1]
    assert Estimator(TWO, log).always("b").value.value == pytest.approx(0.55)


def test_a_log_that_cannot_support_an_estimate_says_so():
    world = Noise()
    _, log = trained(world, 0, 1, 40)
    assert Estimator(world.definition, log).always("a").doubt == "under 30 effective runs"
    wider = Definition(name="two", options=("a", "b", "new"))
    log = [Episode("", [Pick({}, "ab"[n % 2], 0.5, frozenset("ab"))], n % 3) for n in range(100)]
    assert Estimator(wider, log).always("new").doubt == "no logged run chose as it would"
    assert Estimator(wider, log).uniform().doubt == "33% of its picks had no chance in the log"


def test_it_learns_from_the_store_and_a_running_agent_takes_it_up(store, home):
    aer.configure(redact_fields=["customer"])
    options = {"small": {"model": "s"}, "large": {"model": "l"}}
    policy, ids = Policy("router", options, costs={"large": 0.3}, seed=1), []
    for n in range(200):
        choice = policy.choose({"hard": n % 2 == 1, "customer": f"c{n % 2}"})
        with aer.start_investigation(agent="a", model=choice.value["model"]) as run:
            choice.record(run)
        aer.assess(run.run_id, "correct", int(n % 2 == 0 or choice.option == "large"), assessor="check")
        ids.append(run.run_id)
    with replaying(replay_context.ReplayContext(ids[0])), aer.start_investigation(agent="a") as replay:
        policy.choose({"hard": True}, run=replay)
    aer.assess(replay.run_id, "correct", 1, assessor="check")

    said = run_cli("policy", "learn", "router").stdout
    assert "Saved version 1, learned from 200 runs." in said
    assert "treated as missing: customer (200 runs)" in said
    assert sql("SELECT count() FROM choices WHERE origin = 'replay'") == [(1,)]
    assert "Nothing has changed" in run_cli("policy", "learn", "router").stdout
    policy.reload()
    assert 0.05 <= policy.choose({"hard": True}).probabilities["small"] < 0.15

    found = {row["policy"]: row for row in rows("policy", "estimate", "router")}
    for name, truth in {"learned, frozen": 0.85, "always small": 0.5, "always large": 0.7, "logged": 0.6}.items():
        assert found[name]["value_low"] < truth < found[name]["value_high"]
    assert found["learned, frozen"]["gain_low"] > 0

    aer.assess(ids[0], "correct", 0, assessor="check")
    run_cli("erase", ids[1], "--yes")
    assert policy.learn().findings[0] == "Saved version 2, learned from 199 runs."
    policy.freeze(version=1)
    picks = [policy.choose({"hard": hard, "customer": "new"}) for hard in (False, True)]
    assert [(pick.option, pick.probability, pick.version) for pick in picks] == [("small", 1, 3), ("large", 1, 3)]
    assert "is frozen" in run_cli("policy", "learn", "router", status=2).stderr
    run_cli("policy", "freeze", "router", "--undo")
    assert [row["frozen"] for row in rows("policy", "ls", "router")] == [False, False, True, False]
    assert "hard" not in (home / "policies" / "router" / "1.json").read_text()


def test_threads_sharing_a_run_each_see_the_choices_before_theirs(aer_events, home):
    policy = Policy("steps", ["a", "b"], home=home)
    with aer.start_investigation(agent="a") as run, ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: policy.choose({"n": float("nan"), "none": None, 3: [object()]}, run=run), range(20)))
    logged = [event.payload.choice for event in aer_events if getattr(event.payload, "choice", None)]
    contexts = [json.loads(choice.context) for choice in logged[1:]]
    assert [context["aer.count.steps"] for context in contexts] == list(range(1, 20))
    assert [context["aer.last.steps"] for context in contexts] == [choice.option for choice in logged[:-1]]


def test_a_seed_repeats_the_choices(home):
    first, second = ([p.choose().option for _ in range(30)] for p in [Policy("p", ["a", "b"], seed=3) for _ in "12"])
    assert first == second
    assert set(first) == {"a", "b"}


def test_a_damaged_version_is_a_warning_to_the_agent_and_an_error_to_a_command(home, caplog):
    (home / "policies" / "p").mkdir(parents=True)
    (home / "policies" / "p" / "1.json").write_text('{"format": 2}')
    assert Policy("p", ["a", "b"]).choose().probability == 0.5
    assert "goes on with version 0" in caplog.text
    assert "1.json cannot be used (it is in a format" in run_cli("policy", "ls", status=2).stderr


def test_a_renamed_folder_does_not_learn_from_another_policys_log(home):
    Policy("p", ["a", "b"]).choose()
    (home / "policies" / "p").rename(home / "policies" / "q")
    assert "is of the policy p" in run_cli("policy", "learn", "q", status=2).stderr


def test_slow_learning_cannot_undo_a_freeze(home):
    saved, start = SavedPolicy(home, "two"), Version(definition=TWO)
    saved.add(frozen(start), after=start)
    with pytest.raises(ValueError, match="another process changed"):
        saved.add(start, after=start)
    assert saved.latest(TWO).frozen


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"name": "../x"}, "name: "),
        ({"options": ["a"]}, "at least 2"),
        ({"options": "ab"}, "options: "),
        ({"options": ["a", "a"]}, "same name"),
        ({"costs": {"c": 1}}, "not one of the options a, b"),
        ({"costs": {"a": float("nan")}}, "costs.a"),
        ({"explore": 0}, "explore: "),
    ],
)
def test_a_bad_definition_names_its_fault(arguments, message):
    with pytest.raises(ValueError, match=message):
        Policy(**{"name": "p", "options": ["a", "b"]} | arguments)
