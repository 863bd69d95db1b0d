"""Which runs to replay, and with which real tools."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from aer.analytics.queries.runs import Row, RunFilter, named_runs
from aer.evaluation.datasets.stored_runs import whole_runs
from aer.evaluation.recorded import RecordedRun
from aer.evaluation.user_code import load_object
from aer.schemas.errors import BadInput
from aer.schemas.origins import IN_PRODUCTION, PAIRS, REPLAY
from aer.sinks.clickhouse.event_rows import stored_runs
from aer.sinks.clickhouse.results import Reader

MOST_RUNS = 10_000  # they are all read before the first is replayed, so that the store is free meanwhile


def chosen_runs(store: Reader, identifiers: Sequence[str], chosen: RunFilter, limit: int | None) -> list[Row]:
    """Rows of the runs view, for the runs that the ids name and the filters allow. Only an id reaches a replay."""
    named = {run["run_id"]: run for identifier in identifiers for run in _named(store, identifier)}
    if named and chosen == RunFilter():
        runs = list(named.values())
    else:
        where, parameters = replace(chosen, run_ids=list(named) or None).where()
        query = f"SELECT * FROM runs WHERE {where} AND {IN_PRODUCTION} ORDER BY started_at DESC NULLS LAST, run_id"
        runs = store.query(f"{query} LIMIT {min(limit or MOST_RUNS + 1, MOST_RUNS + 1):d}", parameters).records()
    if not (runs := runs[:limit]):
        raise BadInput("no run matches; see `aer ls`. Filters never choose replays, so name those by their ids")
    if len(runs) > MOST_RUNS:
        raise BadInput(f"over {MOST_RUNS:,} runs match, the most for one replay; narrow the filters, or give --limit")
    return runs


def sources_of(store: Reader, runs: Sequence[Row], *, whole: bool) -> list[RecordedRun]:
    """Reads the runs to replay.

    A user's agent starts its own children, so a `whole` source holds them, and they are not replayed apart.
    """
    if texts := next((run for run in runs if run["origin"] == PAIRS), None):
        raise BadInput(f"{texts['run_id']} only holds texts from `aer evaluator import`, so nothing can be replayed")
    if replay := next((run for run in runs if run["origin"] == REPLAY), None):
        raise BadInput(f"{replay['run_id']} is itself a replay; replay {replay['replay_of'] or 'its source'} instead")
    chosen = {run["run_id"] for run in runs}
    run_ids = [run["run_id"] for run in runs if not (whole and run["parent_run_id"] in chosen)]
    alone = ((run_id, RecordedRun.of(events)) for run_id, events in stored_runs(store, [] if whole else run_ids))
    found = whole_runs(store, run_ids).items() if whole else alone
    sources = {run_id: replace(source, events=()) for run_id, source in found}
    if absent := [run_id for run_id in run_ids if run_id not in sources]:
        raise BadInput(f"the events of {absent[0]} are not in the store, or not yet; see `aer status`")
    return [sources[run_id] for run_id in run_ids]


def load_tools(name: str) -> dict[str, Callable[..., Any]]:
    """Loads tools from `module:attribute`: a mapping by tool name, or functions that have their tools' names."""
    found = load_object(name)
    if isinstance(found, Mapping):
        tools = dict(found)
    else:
        functions = found if isinstance(found, Iterable) else [found]
        tools = {getattr(function, "__name__", None): function for function in functions}
    if not tools or not all(isinstance(tool, str) and callable(function) for tool, function in tools.items()):
        raise BadInput(f"{name} must be a mapping of tool names to functions, or a list of named functions")
    return tools


def _named(store: Reader, identifier: str) -> list[Row]:
    runs = named_runs(store, identifier).records()
    if len(runs) > 1 and any(run["investigation_id"] != identifier for run in runs):
        some = ", ".join(run["run_id"] for run in runs[:5])
        raise BadInput(f"{identifier} is the start of {len(runs):,} runs' ids, such as {some}; give more of it")
    return runs
