"""`aer eval score`."""

from collections.abc import Sequence
from contextlib import nullcontext
from statistics import fmean
from typing import TYPE_CHECKING

import click

from aer.analytics.queries.runs import RunFilter
from aer.cli.eval.work import CONCURRENCY, conclude, scoring_with, work, work_options
from aer.cli.options.help import Sectioned
from aer.cli.options.models import record_here
from aer.cli.options.shared import connect, filter_options, settings
from aer.cli.options.values import Named
from aer.cli.output import notice, print_rows
from aer.producers.wording import counted
from aer.schemas.errors import BadInput
from aer.sinks.clickhouse.results import Reader, Result

if TYPE_CHECKING:
    from aer.evaluation.models.client import Client


@click.command(cls=Sectioned)
@click.argument("experiment", type=Named(), required=False)
@click.option("--again", is_flag=True, help="Also where this version of a scorer has scored already.")
@work_options
@filter_options
def score(
    experiment: str | None,
    chosen: RunFilter,
    again: bool,
    scorers: Sequence[str],
    judge_model: str | None,
    concurrency: int | None,
    max_cost: float | None,
    client: "Client",
    dry_run: bool,
    form: str,
) -> None:
    """Score stored runs: an experiment's, a pinned set's, or those that filters choose.

    A scorer's new scores replace its old ones. Only completed runs are scored, unless --status says otherwise.
    """
    from aer.cli.eval.wait_for_store import await_evaluations
    from aer.evaluation.experiments.budget import Budget
    from aer.evaluation.experiments.journal import ExperimentFolder
    from aer.evaluation.scoring import name_of

    record_here()
    folder = ExperimentFolder(settings().home, experiment or "stored runs")
    budget = Budget(max_cost, on_charge=folder.charge if experiment else None)
    scoring = scoring_with(scorers, judge_model, client, budget, folder)
    click.get_current_context().with_resource(nullcontext() if dry_run else folder.held())
    with connect() as store:
        await_evaluations(store, experiment)
        run_ids = _scorable(store, experiment, chosen)
        owed = dict.fromkeys(run_ids, scoring.scorers) if again else scoring.owed(store, run_ids, unversioned=True)
    if dry_run:
        to_score = [[name_of(one), sum(one in its for its in owed.values())] for one in scoring.scorers]
        print_rows(Result(["scorer", "to_score"], to_score), form)
        return
    rest = " The others have these scores already; --again replaces them." * (len(owed) < len(run_ids))
    notice(f"Scoring {len(owed):,} of {counted(len(run_ids), 'run')}.{rest}")
    counts = work(scoring.jobs(connect, owed), len(owed), concurrency or CONCURRENCY, budget, client)
    with connect() as store:
        await_evaluations(store, experiment)
    means = [[name, len(values), round(fmean(values), 6)] for name, values in sorted(counts.scores.items())]
    print_rows(Result(["name", "runs", "mean"], means), form)
    if counts.finished and not counts.scores:
        notice("No scorer applied to these runs: most need a case's expected fields, or a run that was replayed.")
    conclude(counts, budget, "Run the same command" + " without --again" * again)


def _scorable(store: Reader, experiment: str | None, chosen: RunFilter) -> list[str]:
    from aer.analytics.queries.runs import list_runs
    from aer.evaluation.experiments.results import Experiment

    if experiment is None and (chosen.pinned or chosen.asks_for_replays):
        runs = list_runs(store, chosen, columns="run_id, status").rows
    else:
        runs = Experiment.find(store, experiment, chosen).statuses(store).rows
    run_ids = sorted(run_id for run_id, status in runs if status == (chosen.status or "completed"))
    if not runs:
        raise BadInput("no run matches, so there is nothing to score; `aer ls` takes the same filters")
    if len(run_ids) < len(runs):
        notice(f"Leaving out {counted(len(runs) - len(run_ids), 'run')} that did not complete.")
    return run_ids
