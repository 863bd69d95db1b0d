"""Checks that a side holds all that it was given: every count, and the text of a sample of runs."""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks.peers.processes import AER, output_of
from benchmarks.peers.results import Failed
from benchmarks.peers.workload import Run, step_count

Query = Callable[[str], Sequence[Sequence[Any]]]
_SAMPLE = 40
_COUNTS = """
SELECT (SELECT count() FROM runs WHERE status = 'completed'), (SELECT sum(step_count) FROM runs),
    (SELECT count() FROM steps), (SELECT count() FROM tool_calls), (SELECT count() FROM dead_letters)
"""
_CONTENT = """
SELECT investigation_id, [intent, user_message, agent_message] FROM steps WHERE investigation_id IN {0}
UNION ALL SELECT investigation_id, [tool, input, output, error] FROM tool_calls WHERE investigation_id IN {0}
"""


def check_count(side: str, what: str, found: int, expected: int) -> None:
    if found != expected:
        raise Failed(f"{side} has {found:,} {what}, and should have {expected:,}")


def sample_of(runs: Sequence[Run]) -> Sequence[Run]:
    return runs[:: max(1, len(runs) // _SAMPLE)]


def check_content(side: str, runs: Sequence[Run], held: Mapping[str, Any]) -> None:
    """Checks that a side holds the texts of a sample of runs.

    `held` is whatever a side has for each run's id, in any shape. Each text that it redacted excuses one.
    """
    for run in sample_of(runs):
        found = set(_texts(held.get(run["id"])))
        missing = set(_texts(run["steps"])) - found
        if len(missing) > sum("[redacted" in text for text in found):
            raise Failed(f"{side} lacks {len(missing)} texts of run {run['id']}, such as {min(missing)!r:.200}")


def _texts(value: Any) -> Iterator[str]:
    """Every string inside a value, and inside any JSON that it holds as text, since sides wrap text differently."""
    if isinstance(value, str):
        with suppress(ValueError):
            value = json.loads(value)
            yield from _texts(value)
            return
        if value.strip():
            yield value.strip()
    elif isinstance(value, Mapping | list | tuple):
        for part in value.values() if isinstance(value, Mapping) else value:
            yield from _texts(part)


def check_views(query: Query, runs: Sequence[Run], *, assembled: bool = True) -> None:
    """Checks the counts and texts in aer's store. Without a worker, nothing has `assembled` the runs' own rows."""
    ((completed, counted, steps, calls, letters),) = query(_COUNTS)
    check_count("aer", "dead letters", letters, 0)
    check_count("aer", "steps", steps, step_count(runs))
    check_count("aer", "tool calls", calls, sum(len(s.get("tool_calls", ())) for run in runs for s in run["steps"]))
    if assembled:
        check_count("aer", "completed runs", completed, len(runs))
        check_count("aer", "steps in its runs' totals", counted, step_count(runs))
    held: dict[str, list[Any]] = {}
    for run_id, texts in query(_CONTENT.format([run["id"] for run in sample_of(runs)])):
        held.setdefault(run_id, []).append(texts)
    check_content("aer", runs, held)


def command_line(home: Path) -> Query:
    """Asks with `aer sql`."""
    ask = partial(output_of, *AER, "sql", "--format", "json", folder=home.parent, AER_HOME=home)
    return lambda sql: [list(row.values()) for row in ask(sql)]
