"""A fixed set of cases, from a file or from pinned runs, and its version."""

import json
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from aer.analytics.queries.runs import RunFilter, list_runs
from aer.evaluation.datasets.rows import CONTENTS, HEADINGS, CaseRow, case_row
from aer.evaluation.datasets.stored_runs import whole_runs
from aer.evaluation.recorded import RecordedRun
from aer.evaluation.row_files import bad_rows, read_rows
from aer.producers.importers.files.csv_table import heading_key
from aer.producers.values import as_text
from aer.schemas.digests import sha256
from aer.schemas.errors import BadInput
from aer.schemas.events import Started, Step
from aer.sinks.clickhouse.results import Reader

CRITICAL_SET = "critical"


@dataclass(frozen=True)
class Case:
    """One case of a dataset.

    `source` is what is replayed: a stored run, or what a file's row says. `content` goes into the version.
    """

    id: str
    source: RecordedRun
    expected: Mapping[str, Any] = field(default_factory=dict)
    critical: bool = False
    content: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Dataset:
    name: str
    cases: Sequence[Case]

    @property
    def version(self) -> str:
        """A digest that is the same for the same cases, in any order and any form of file."""
        return digest(sorted([case.id, case.critical, digest(_as_saved(case.content))] for case in self.cases))[:12]

    def marking_critical(self, names: Collection[str]) -> "Dataset":
        """The dataset with these cases marked critical. A name is a case's id, or the id or task of its stored run."""
        known = [{case.id, case.source.run_id, case.source.started.task} for case in self.cases]
        for name in set(names).difference(*known):
            like = get_close_matches(name, [case.id for case in self.cases], cutoff=0)
            raise BadInput(f"--critical: {self.name} has no case called {name!r}; it has {', '.join(like)}")
        marked = zip(self.cases, known, strict=True)
        return replace(
            self, cases=[case if its.isdisjoint(names) else replace(case, critical=True) for case, its in marked]
        )


def digest(value: object) -> str:
    return sha256(json.dumps(value, sort_keys=True, default=str))


def pinned_dataset(store: Reader, name: str) -> Dataset:
    run_ids = [run_id for (run_id,) in list_runs(store, RunFilter(pinned=name), columns="run_id").rows]
    if not run_ids:
        raise BadInput(f"no run is pinned in the set {name!r}; `aer pin` lists the sets, and `aer pin --set` fills one")
    critical = {run_id for (run_id,) in list_runs(store, RunFilter(pinned=CRITICAL_SET), columns="run_id").rows}
    cases = [
        Case(_id_of(source), source, critical=run_id in critical, content={"run_id": run_id})
        for run_id, source in whole_runs(store, run_ids).items()
    ]
    return Dataset(name, sorted(cases, key=lambda case: case.id))


def file_dataset(store: Reader, path: Path) -> Dataset:
    """Reads a dataset from a file.

    Raises `BadInput`, naming each bad row. The store is asked only about rows that have a run_id.
    """
    rows, problems = [], []
    for row in read_rows(path, HEADINGS, CONTENTS):
        try:
            rows.append((row.line, case_row(row)))
        except ValueError as error:
            problems.append((row.line, str(error)))
    sources = whole_runs(store, {row.run_id for _, row in rows if row.run_id})
    cases: dict[str, tuple[int, Case]] = {}
    for line, given in rows:
        if given.run_id and given.run_id not in sources:
            problems.append((line, f"no stored run has the id {given.run_id[:80]!r}; give a whole id from `aer ls`"))
        elif (case := _case(given, sources.get(given.run_id or ""))).id in cases:
            same = f"has the id {case.id!r}" if given.id else "has the same input"
            problems.append((line, f"the row on line {cases[case.id][0]} {same} too; give each an id of its own"))
        else:
            cases[case.id] = line, case
    if problems:
        raise bad_rows(path, problems)
    if not cases:
        raise BadInput(f"{path} has no cases")
    name = re.sub(r"(?i)(\.(csv|tsv|txt|jsonl?|ndjson|gz|bz2|xz))+$", "", path.name)
    return Dataset(name or path.name, [case for _, case in cases.values()])


def _id_of(source: RecordedRun) -> str:
    """A stored run's id as a case. It depends on no other case, so it is the same in every version of the set."""
    task, run_id = source.started.task, source.run_id or ""
    return f"{task[:200]}@{sha256(run_id)[:8]}" if task else run_id


def _case(row: CaseRow, stored: RecordedRun | None) -> Case:
    tools = None if row.tools is None else as_text(row.tools)
    changed = {
        name: value for name, value in (("system_prompt", row.system_prompt), ("tool_definitions", tools)) if value
    }
    content = {**row.expected, "run_id": row.run_id, "system_prompt": row.system_prompt, "tools": row.tools}
    if stored:
        source = replace(stored, started=stored.started.model_copy(update=changed))
        return Case(row.id or _id_of(stored), source, row.expected, row.critical, content)
    case_id = row.id or f"case-{digest([row.input, row.system_prompt])[:10]}"
    asked = Step(step_id="step_001", sequence=1, user_message=row.input, tool_calls=row.tool_calls)
    source = RecordedRun(started=Started(task=case_id).model_copy(update=changed), steps=(asked,))
    content |= {"input": row.input, "tool_calls": [call.model_dump(exclude_none=True) for call in row.tool_calls]}
    return Case(case_id, source, row.expected, row.critical, content)


def _as_saved(content: Mapping[str, Any]) -> dict[str, Any]:
    """A case's content without what CSV cannot keep: a heading's spelling, and whether 3 is a number or text."""

    def cell(value: Any) -> Any:
        if isinstance(value, float) and value.is_integer():
            value = int(value)
        text = value if isinstance(value, str) else json.dumps(value, sort_keys=True)
        return text.lower() if text.lower() in ("true", "false") else text.strip()

    return {heading_key(name): cell(value) for name, value in content.items() if value is not None}
