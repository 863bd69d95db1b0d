import random
import re

import numpy as np
import pytest

from aer.analytics.queries.runs import RunFilter
from aer.analytics.reports import run_report
from aer.analytics.reports.faithfulness.checks import EVIDENCE, INTENT, OBSERVATION
from aer.analytics.reports.faithfulness.report import clustered_share
from aer.schemas import events as e
from aer.schemas import parts as p
from tests.analytics.assembled import store_runs
from tests.runs import make_run, step

INTENTS = [
    ("Rule out a full disk", "df", "says nothing either way"),
    ("Run DF on the host", "df", "names the tool"),
    ("I will call `send_email`.", "read_file", "names another tool"),
    ("Use df here", "read_file", "names another tool"),
    ("Call getUser", "df", "names another tool"),
    ("Look up the users", "getUser", "shares a word with the tool"),
    ("Read the file, then send_email", "read_file", "speaks of this tool and another"),
    ("Search for the cause", "send_email", "says nothing either way"),
    ("Call wipe_disk", "search", "says nothing either way"),
    (" ", "df", "no intent"),
]
SEEN, UNSEEN, BLIND = "every number was seen", "a number was not seen", "output missing, cut or expired"
OBSERVATIONS = [
    ("It is 97% full", {"output": "/var 97%"}, SEEN),
    ("It is 97% full", {"output": "/var 197"}, UNSEEN),
    ("5% is free", {"output": "/var 42%"}, UNSEEN),
    ("97% of $1,200.50 in 12.3 s", {"output": '{"used": 0.9712, "usd": 1200.5, "ms": 12345}'}, SEEN),
    ("1200 rows, 345 bad", {"output": "1,200 rows\n7,345,9"}, SEEN),
    ("$2,500,000 for 1,234,567 rows", {"output": "2500000 1,234,567"}, SEEN),
    ("13% in 13 s, at 0.00001", {"output": "0.125 12.5 1e-05"}, SEEN),
    ("Flight HAT137", {"output": "HAT136"}, UNSEEN),
    ("It gave 503", {"error": "HTTP 503"}, SEEN),
    ("3 hosts have a high p99", {"output": "a b c"}, "states no number"),
    (None, {"output": "42"}, "no observation"),
    ("It is 97", {}, BLIND),
    ("It is 97", {"output_digest": "0" * 64}, BLIND),
    ("It is 97", {"output": f"use… [cut: 9000 bytes, sha256 {'0' * 64}]"}, BLIND),
]


def said(number, tool="df", call=None, source="reported", **reasoning):
    return step(number, tool_calls=[p.ToolCall(tool=tool, **(call or {}))], reasoning_source=source, **reasoning)


def histories():
    """Runs of (numbers seen, numbers stated), from so few that they often meet."""
    chance = random.Random(1)
    return [[[chance.sample(range(10, 22), chance.randrange(3)) for _ in "ab"] for _ in range(8)] for _ in range(20)]


@pytest.fixture(scope="module")
def store(empty_store):
    def verdict(*cited, **header):
        return make_run(step(1), e.Verdict(evidence_chain=list(cited)), agent="citing", **header)

    intents = [said(n, tool, intent=intent) for n, (intent, tool, _) in enumerate(INTENTS)]
    store_runs(
        empty_store,
        make_run(*intents, run_id="intents", agent="naming", model="m1"),
        make_run(said(1, "read_file", source="lifted", intent="Use df"), run_id="lifted", agent="naming"),
        *(
            make_run(said(1, "wipe_disk", call, observation=text), run_id=f"o{n:02d}", agent="seeing")
            for n, (text, call, _) in enumerate(OBSERVATIONS)
        ),
        *(
            make_run(
                *(said(n, call={"output": str(a)}, observation=str(b)) for n, (a, b) in enumerate(steps)),
                run_id=f"h{number:02d}",
                agent="random",
            )
            for number, steps in enumerate(histories())
        ),
        verdict("step_001", run_id="v1"),
        verdict("step_001", "step_009", run_id="v2"),
        verdict(run_id="v3"),
        verdict("step_002", run_id="v4", closed=None),
    )
    return empty_store


def results(store, check, prefix):
    chosen = check.sql.replace("CHOSEN", f"startsWith(run_id, '{prefix}')")
    return [result for (result,) in store.query(f"SELECT result FROM ({chosen}) ORDER BY run_id, step_id").rows]


def test_each_check_tells_failing_from_not_knowing(store):
    assert results(store, INTENT, "intents") == [expected for *_, expected in INTENTS]
    assert results(store, OBSERVATION, "o") == [expected for *_, expected in OBSERVATIONS]
    assert results(store, EVIDENCE, "v") == list(EVIDENCE.results)


def test_a_number_counts_as_seen_only_from_the_step_that_saw_it(store):
    expected = []
    for steps in histories():
        known = set()
        for seen, stated in steps:
            known.update(seen)
            expected.append("states no number" if not stated else SEEN if known >= set(stated) else UNSEEN)
    assert results(store, OBSERVATION, "h") == expected


def test_the_report_separates_sources_and_groups_and_links_to_failures(store):
    report = run_report(store, "faithfulness", RunFilter(agent="naming"), {"by": "model"})
    groups, totals, _, examples = report.tables
    counts = ("reasoning", "failed", "passed", "inconclusive", "uncheckable")
    intents = [[row[name] for name in counts] for row in totals.rows if row["check"] == "intent"]
    assert intents == [["reported", 3, 2, 4, 1], ["lifted", 1, 0, 0, 0]]
    assert {row["model"]: row["failure_rate"] for row in groups.rows if row["check"] == "intent"} == {
        "m1": 0.6,
        None: 1,
    }
    assert {"model": "m1"} in groups.leads_to
    assert list(examples.rows[0].values())[2:] == ["intents", "step_002", "names send_email, calls read_file"]
    assert report.runs == 2
    assert re.match(r"3 of 5 reported intents", report.findings[0])
    assert store.query(report.sql[1]).records()[0]["names another tool"] in (1, 3)


def test_a_large_population_is_sampled_by_whole_runs_and_says_so(store):
    whole, sampled = (run_report(store, "faithfulness", RunFilter(), {"sample": steps}) for steps in (0, 50))
    assert 0 < sampled.coverage[0].total < whole.coverage[0].total
    assert ["sample" in report.findings[-1] for report in (whole, sampled)] == [False, True]


def test_no_runs_is_said_plainly(store):
    report = run_report(store, "faithfulness", RunFilter(agent="nobody"), {})
    assert (report.runs, report.findings, report.tables[0].rows) == (0, ["No run matches."], [])


@pytest.mark.parametrize("alike", [0.3, 1_000])
def test_intervals_cover_the_truth_when_a_runs_steps_are_alike(alike):
    chance, covered = np.random.default_rng(1), 0
    for _ in range(1_000):
        n = chance.integers(1, 30, 60)
        hits = chance.binomial(n, chance.beta(alike, 4 * alike, 60))
        _, low, high = clustered_share(hits.sum(), n.sum(), 60, hits @ hits, hits @ n, n @ n)
        covered += low <= 0.2 <= high
    assert 930 <= covered <= 985
