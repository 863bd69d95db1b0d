from random import Random

import pandas as pd
import pytest
from statsmodels.formula.api import ols
from statsmodels.stats.contingency_tables import StratifiedTable

from aer.analytics.queries.runs import RunFilter, list_runs
from aer.analytics.reports.patterns import search as patterns_search
from aer.schemas.errors import BadInput
from tests.analytics import trials
from tests.analytics.trials import ask, fill, table

CAUSE, HARD_TASK, WEAK_MODEL = "guess → commit", "page → wait", "mumble → retry"


def found(report):
    return [row["pattern"] for row in report.tables[0].rows]


def test_a_planted_cause_is_found_once_and_mere_markers_are_not(empty_store):
    runs = trials.planted(Random(1), trials.simulated(Random(1), 80, 16))
    runs = [run for at, run in enumerate(runs) if at % 7]
    fill(empty_store, runs)
    report = ask(empty_store, "patterns")
    assert found(report) == [CAUSE]
    frame = pd.DataFrame(runs).assign(has=["guess" in run["tools"] for run in runs])
    fitted = ols("I(1 - outcome) ~ has + task + model", frame).fit(
        cov_type="cluster", cov_kwds={"groups": frame.task.factorize()[0]}
    )
    (row,), (leads_to,) = report.tables[0].rows, report.tables[0].leads_to
    assert row["adjusted"] == pytest.approx(fitted.params["has[T.True]"])
    assert row["adjusted_high"] - row["adjusted"] == pytest.approx(1.96 * fitted.bse["has[T.True]"], rel=0.25)
    assert row["naive"] == pytest.approx(frame.outcome[~frame.has].mean() - frame.outcome[frame.has].mean())
    assert len(list_runs(empty_store, RunFilter(**leads_to)).rows) == row["runs"] == frame.has.sum()
    assert [(runs[int(run[1:])]["outcome"], frame.has[int(run[1:])]) for run in row["examples"]] == [(0, True)] * 3
    why = {row["pattern"]: row["why"] for row in table(report, "naive").rows}
    assert [why.get("page", why.get("wait")), why.get("mumble", why.get("retry"))] == ["mostly task or model"] * 2
    assert all(empty_store.query(statement).rows for statement in report.sql)


def test_with_repeats_the_test_is_mantel_and_haenszels(empty_store):
    runs = trials.planted(Random(2), trials.simulated(Random(2), 4, 2, 100))
    fill(empty_store, runs)
    search = patterns_search.Search(empty_store, RunFilter(), patterns_search.ReportOptions())
    search.test()
    frame = pd.DataFrame(runs).assign(has=["guess" in run["tools"] for run in runs], cell=lambda f: f.task + f.model)
    expected = StratifiedTable.from_data(
        "has", "outcome", "cell", frame[["has", "outcome", "cell"]].astype({"has": int})
    )
    cause = next(pattern for pattern in search.patterns if pattern.tools == trials.CAUSE)
    assert cause.effect.z**2 == pytest.approx(expected.test_null_odds().statistic)


def test_shuffled_agentdojo_has_no_patterns(empty_store):
    runs = trials.agentdojo()
    fill(empty_store, runs)
    assert found(ask(empty_store, "patterns")) == ["calls no tool"]
    for within in (None, "task"):
        fill(empty_store, trials.shuffled(Random(3), runs, within))
        assert found(ask(empty_store, "patterns")) == []


def test_evidence_is_read_in_the_order_cited(empty_store):
    random, odd = Random(4), "it's {a:String}\\"
    chances = {(0, 1): 0.9, (1, 0): 0.3, (): 0.3, (0, 1, 7): 0.3}
    cites = random.choices(list(chances), [9, 1, 1, 1], k=700)
    runs = [
        {"task": f"t{at % 5}", "tools": ["df", odd], "cites": cited, "outcome": int(random.random() < chances[cited])}
        for at, cited in enumerate(cites)
    ]
    fill(empty_store, runs)
    report = ask(empty_store, "patterns")
    expected = {f"cites {odd} → df": (1, 0), "cites no evidence": (), "cites a step that does not exist": (0, 1, 7)}
    assert sorted(found(report)) == sorted(expected)
    for row, leads_to in zip(report.tables[0].rows, report.tables[0].leads_to, strict=True):
        assert {cites[int(run[1:])] for run in leads_to["run_ids"]} == {expected[row["pattern"]]}
        assert row["runs"] == cites.count(expected[row["pattern"]])


def test_without_shared_tasks_it_controls_the_model_and_says_so(empty_store):
    runs = trials.planted(
        Random(5), [{"model": f"m{at % 4}", "tools": ["df"], "outcome": int(at % 4 > 0)} for at in range(600)]
    )
    fill(empty_store, [run | {"task": f"t{at}"} for at, run in enumerate(runs)])
    report = ask(empty_store, "patterns")
    assert found(report) == [CAUSE]
    assert report.findings[-1].startswith("Task could not be controlled, because too few runs share a task")


def test_a_large_population_is_sampled_by_whole_tasks(empty_store, monkeypatch):
    monkeypatch.setattr(patterns_search, "MOST_RUNS", 1_000)
    fill(empty_store, trials.planted(Random(6), trials.simulated(Random(6), 200, 1, 10), harm=0.8))
    report = ask(empty_store, "patterns")
    analysed = report.coverage[-1].total
    assert (found(report), report.runs, analysed % 10, analysed) == ([CAUSE], 2_000, 0, pytest.approx(1_000, rel=0.2))
    assert f"sample of {analysed:,} assessed runs" in " ".join(report.notes)


@pytest.mark.parametrize(
    ("outcomes", "finding"),
    [
        ([], "There are no runs"),
        ([None], "No run has an assessment called 'correct'"),
        ([1, 1], "Every assessed run is right"),
        ([0, 1], "No pattern is in 10 or more"),
        ([0, 1] * 6, "No pattern could be tested"),
    ],
)
def test_it_says_what_is_lacking(empty_store, outcomes, finding):
    fill(empty_store, [{"outcome": outcome} for outcome in outcomes])
    report = ask(empty_store, "patterns")
    assert (found(report), report.findings[0][: len(finding)]) == ([], finding)


def test_fdr_is_a_share(empty_store):
    with pytest.raises(BadInput, match="fdr"):
        ask(empty_store, "patterns", fdr="5")
