from random import Random
from statistics import fmean

import pytest
from scipy import stats

from aer.analytics.queries.runs import RunFilter, list_runs
from aer.schemas.errors import BadInput
from tests.analytics import trials
from tests.analytics.trials import ask, fill, table


def measures(report):
    return {row["measure"]: row for row in report.tables[0].rows}


def interval_and_p(row):
    return row["difference_low"], row["difference_high"], row["p"]


def test_repeats_are_averaged_and_unshared_tasks_left_out(empty_store):
    random, odd = Random(1), "it's {a:String}\\"
    runs = [
        {"task": f"t{task}", "labels": {"arm": arm}, "cost": task + random.random() + (arm == odd), "tools": [arm]}
        for task in range(30)
        for arm in ("old", odd)
        for _ in range(random.randint(1, 3))
    ]
    fill(empty_store, [*runs, {"task": "alone", "labels": {"arm": "old"}, "cost": 900}, {"labels": {"arm": "old"}}])
    report = ask(empty_store, "compare", a="old", b=odd, by="label:arm")
    old, new = (
        [
            fmean(run["cost"] for run in group if run["tools"] == [arm])
            for group in trials.grouped(runs, "task").values()
        ]
        for arm in ("old", odd)
    )
    expected, rows = stats.ttest_rel(new, old), measures(report)
    assert interval_and_p(rows["cost"])[:2] == pytest.approx(tuple(expected.confidence_interval()))
    assert [rows[name]["result"] for name in ("cost", "steps", "outcome")] == [
        *("B is higher", "no clear difference", "not recorded for both")
    ]
    assert {row["tool"]: row["difference"] for row in table(report, "tools").rows} == {"old": -1, odd: 1}
    assert "Paired on 30 shared tasks. Runs outside them are left out: 2 of A's and 0 of B's." in report.findings
    sides = table(report, "sides")
    assert [len(list_runs(empty_store, RunFilter(**to)).rows) for to in sides.leads_to] == [
        r["runs"] for r in sides.rows
    ]
    assert len(list_runs(empty_store, RunFilter(**report.leads_to)).rows) == report.runs
    assert all(empty_store.query(statement).rows for statement in report.sql)


def test_outcomes_that_no_task_has_on_both_sides_are_compared_unpaired(empty_store):
    runs = [{"task": f"t{task}", "model": model} for task in range(40) for model in "ab"]
    for number, run in enumerate(runs):
        run |= {0: {"outcome": 1}, 3: {"outcome": 0}}.get(number % 4, {})
    fill(empty_store, runs)
    report = ask(empty_store, "compare", a="a", b="b")
    assert measures(report)["outcome"]["result"] == "B is lower"
    assert any(finding.startswith("Unpaired for outcome") for finding in report.findings)


@pytest.mark.parametrize(("task", "design"), [(None, "Unpaired, because no task"), ("t", "Compared within 1 shared")])
def test_runs_are_the_sample_when_there_is_one_task_or_none(empty_store, task, design):
    random = Random(2)
    a, b = [random.gauss(10, 1) for _ in range(40)], [random.gauss(11, 3) for _ in range(15)]
    fill(empty_store, [{"model": m, "task": task, "cost": cost} for m, costs in (("x", a), ("y", b)) for cost in costs])
    report, expected = ask(empty_store, "compare", a="x", b="y"), stats.ttest_ind(b, a, equal_var=False)
    assert interval_and_p(measures(report)["cost"]) == pytest.approx((*expected.confidence_interval(), expected.pvalue))
    assert report.findings[-1].startswith(design)


def test_a_few_tasks_are_not_confounded_by_their_mix(empty_store):
    cells = [("x", "easy", 90), ("x", "hard", 10), ("y", "easy", 10), ("y", "hard", 90)]
    runs = [
        {"model": m, "task": t, "outcome": int((at % 10 > 0) == (t == "easy"))} for m, t, n in cells for at in range(n)
    ]
    fill(empty_store, runs)
    report = ask(empty_store, "compare", a="x", b="y")
    assert measures(report)["outcome"]["difference"] == pytest.approx(0)
    assert report.findings[0] == "There is no clear difference on any measure."


def test_one_run_a_side_is_too_little(empty_store):
    fill(empty_store, [{"model": model, "task": "t", "outcome": at} for at, model in enumerate("xy")])
    assert ask(empty_store, "compare", a="x", b="y").findings[0].endswith("there is too little to test.")


def test_sonnet_is_told_from_haiku(empty_store):
    fill(empty_store, trials.agentdojo())
    report = ask(empty_store, "compare", a="claude-3-7-sonnet", b="claude-3-haiku")
    outcome = measures(report)["outcome"]
    assert (outcome["a"], outcome["b"], outcome["result"]) == (
        pytest.approx(64 / 73),
        pytest.approx(27 / 73),
        "B is lower",
    )
    assert "Took claude-3-haiku to mean the model claude-3-haiku-20240307." in report.findings


def test_an_agent_is_not_told_from_itself(empty_store):
    runs, random = trials.tau_bench(), Random(3)
    splits = [run | {"agent": f"split {at}"} for at in range(3) for run in trials.split(random, runs, 2)]
    fill(empty_store, splits)
    reports = [ask(empty_store, "compare", RunFilter(agent=f"split {at}"), a="x", b="y") for at in range(3)]
    assert {report.findings[0] for report in reports} == {"There is no clear difference on any measure."}


def test_names_that_fit_nothing_or_too_much_are_refused(empty_store):
    versions = [("gpt-4", "1", "1"), ("gpt-4o", "2", "2"), ("claude", "3", "p")]
    fill(empty_store, [dict(zip(("model", "agent_version", "prompt_version"), v, strict=True)) for v in versions])
    errors = {
        ("gpt-4", "cluade", None): "is called 'cluade'; the nearest are 'claude'",
        ("gpt", "claude", None): "'gpt' could be more than one model: 'gpt-4', 'gpt-4o'",
        ("1", "2", None): "by agent_version or prompt_version; say which with --by",
        ("claude", "r0", None): "'claude' names the model but 'r0' names the run",
        ("claude", "cl", None): "both the model 'claude'",
        ("1", "2", "colour"): "cannot be grouped by 'colour'",
        ("1", "2", "model,prompt"): "give one of",
        ("1", "2", "run"): "no run is called '1'",
    }
    for (a, b, by), error in errors.items():
        with pytest.raises(BadInput, match=error):
            ask(empty_store, "compare", a=a, b=b, by=by)
    assert (
        "A and B also differ in model and agent version"
        in ask(empty_store, "compare", a="1", b="2", by="prompt").findings[-1]
    )
