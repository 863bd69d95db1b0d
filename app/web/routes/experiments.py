"""The routes of experiments: their list, a leaderboard, the gate and a replay's report.

docs/reference/api.md describes them.

What needs scipy is imported when it is first asked for, so that the server starts quickly.
"""

from collections.abc import Callable
from typing import Any

from starlette.requests import Request

from aer.evaluation.experiments.results import experiments
from aer.sinks.clickhouse.results import Reader
from aer.stream_processors.rules import Rules
from aer.web.answers import report_fields
from aer.web.parameters import Paged, Parameters, checked, read_filter, read_parameters

_REPEATED = ("score", "critical", "allow", "assessor")


class _OfRun(Parameters):
    run: str


def experiment_questions(rules: Rules) -> dict[str, Callable[[Reader, Request], object]]:
    return {
        "experiments": _experiments,
        "leaderboard": _leaderboard,
        "replay": _replay,
        "gate": lambda store, request: _gate(store, request, rules),
    }


def _experiments(store: Reader, request: Request) -> object:
    read_parameters(request, Parameters)
    return {"experiments": experiments(store).records()}


def _leaderboard(store: Reader, request: Request) -> object:
    from aer.evaluation.experiments.leaderboard import leaderboard

    chosen, options = read_filter(request)
    paging = checked(Paged, {name: options.pop(name) for name in Paged.model_fields if name in options})
    experiment, assessors = options.pop("experiment", None), request.query_params.getlist("assessor")
    return report_fields(
        leaderboard(store, experiment, chosen, options | paging.model_dump() | {"assessor": assessors})
    )


def _replay(store: Reader, request: Request) -> object:
    from aer.evaluation.replay.report import stored_report

    return report_fields(stored_report(store, read_parameters(request, _OfRun).run))


def _gate(store: Reader, request: Request, rules: Rules) -> object:
    from aer.evaluation.gate.decision import gate

    chosen, given = read_filter(request)
    experiment = given.pop("experiment", None)
    options: dict[str, Any] = {**given, **{name: request.query_params.getlist(name) for name in _REPEATED}}
    return gate(store, experiment, chosen, options, rules).as_json()
