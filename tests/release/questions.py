"""What is asked of a release when it is pinned, and of today's code when it opens what the release wrote."""

import json
import os
from pathlib import Path
from urllib.request import ProxyHandler, Request, build_opener

from aer.evaluation import Attempt, Policy, load_evaluator
from tests.commands import rows
from tests.services.model_server import ModelServer, calls

SIGNING_KEY = "a key that signs only these fixtures"
EVALUATE = ["eval", "run", "cases.jsonl", "--model", "m2", "--price", "1000,1000", "--concurrency", "1", "--quiet"]
WATCH = ["evaluator", "watch", "taste", "--sample", "1", "--once"]
DRAFTS = ["The disk on db1 is full, so writes fail.", "Something happened.", "Die Platte ist voll. 磁盘已满"]


def views(columns=None):
    """Each view's rows, with the given columns of each, or else with all but the time at which they were stored."""
    if columns is None:
        listed = "SELECT table, groupArray(name) AS names FROM system.columns WHERE database = 'aer'"
        found = rows("sql", f"{listed} AND name != 'ingested_at' GROUP BY table ORDER BY table")
        columns = {row["table"]: row["names"] for row in found}
    return {view: rows("sql", f"SELECT {', '.join(names)} FROM {view}") for view, names in columns.items()}


def scores():
    """What the saved evaluators make of some drafts, and what the judge asks its model on the way."""
    attempts = [Attempt(task="Why do writes fail?", output=draft) for draft in DRAFTS]
    with ModelServer(judge) as model:
        given = {name: list(map(load_evaluator(name), attempts)) for name in ("tone@1", "taste@1")}
    return {
        "learned": given["tone@1"],
        "judged": [score.value for score in given["taste@1"]],
        "shown_to_the_judge": sorted(json.dumps(request["messages"]) for request in model.requests),
    }


def choices():
    router = Policy("router", ["small", "large"], seed=2)
    made = [router.choose(context) for context in ({"hard": True, "words": 9}, {"hard": False, "words": 50}, {})]
    return [{"option": each.option, "version": each.version, **each.probabilities} for each in made]


def judge(request):
    """A model that rates the first draft highest."""
    return json.dumps({"reason": "Scripted", "rating": 5 if DRAFTS[0] in json.dumps(request) else 2})


def solver(request):
    """A model that calls a tool, and answers once it has the result."""
    return "/var is full" if request["messages"][-1]["role"] == "tool" else calls(("df", {"host": "db1"}))


def ask(url, body=None):
    """The text of a server's answer. With a body, the request is a POST of JSON."""
    request = Request(url, body and json.dumps(body).encode(), {"Content-Type": "application/json"})
    with build_opener(ProxyHandler({})).open(request, timeout=60) as answer:
        return answer.read().decode()


def finish_the_trace(server):
    ask(f"{server.url}/v1/traces", json.loads(Path("rest_of_trace.json").read_text()))


def settings(folder, pager):
    """The variables under which the home in `folder` is written and opened. Its route leads to the URL `pager`."""
    return {"AER_HOME": os.fspath(folder / "home"), "AER_SIGNING_KEY": SIGNING_KEY, "PAGER_URL": pager}
