"""What lookups and reports cost on a simulated store of 1.5M runs and 10M steps, beside one a tenth its size.

    python -m benchmarks.analytics [--keep DIR] [--only NAME]...

Exits 1 if a lookup reads 5% of the rows, or a report needs 2 GB or costs over 12 times what it does on the tenth.
Cost is CPU time, which other work on the machine moves far less than it moves wall time.
"""

import argparse
import json
import resource
import sys
import tempfile
import time
from collections.abc import Callable, Mapping
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from importlib import import_module
from multiprocessing import get_context
from pathlib import Path
from typing import Any, NamedTuple

from aer.analytics.queries.runs import RunFilter, list_runs, named_runs
from aer.analytics.reports import NAMES, run_report
from aer.cli.read.show import read_run
from aer.schemas.fields import now
from aer.sinks.clickhouse.migrate import migrate
from aer.sinks.clickhouse.results import Reader, Result, TypedResult
from aer.sinks.clickhouse.store import Store
from benchmarks.analytics_fleet import simulate

MOST_READ, MOST_RATIO, MOST_BYTES = 0.05, 12, 2e9
_DAY = 86_400_000_000
_OPTIONS = {"compare": {"a": "model-0", "b": "model-4", "by": "model"}}
_CASES = {name: (name, _OPTIONS.get(name, {})) for name in NAMES} | {
    f"{name} --by task": (name, {"by": "task"}) for name in ("overview", "replans", "calibration")
}


class Cost(NamedTuple):
    cpu: float
    wall: float
    peak: int


class Counting:
    """A reader that adds up the rows that ClickHouse says it read."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self.rows_read = 0

    def query(self, sql: str, parameters: Mapping[str, Any] | None = None) -> Result:
        body = self._store.read_raw(sql, "JSONCompact", parameters)
        self.rows_read += json.loads(body)["statistics"]["rows_read"]
        return TypedResult.from_json_compact(body)


def lookups(store: Store) -> dict[str, tuple[int, int]]:
    """For each lookup, the rows read, and the runs or steps that there are. Other events do not swell the total."""
    runs, newest = store.query("SELECT count(), toUnixTimestamp64Micro(max(started_at)) FROM aer_store.runs").rows[0]
    ((steps,),) = store.query("SELECT count() FROM aer_store.events WHERE kind = 'step'").rows
    ((run_id,),) = store.query(f"SELECT run_id FROM runs ORDER BY run_id LIMIT 1 OFFSET {runs // 2}").rows
    day = RunFilter(agent="agent-0", since=newest - _DAY)  # the busiest agent
    recent = "WHERE agent = {agent:String} AND run_started_at >= fromUnixTimestamp64Micro({since:Int64})"

    def show(reader: Reader, form: str) -> object:
        return read_run(reader, named_runs(reader, run_id).records()[0], form)

    asked: dict[str, tuple[Callable[[Reader], object], int]] = {
        "aer show": (lambda reader: show(reader, "table"), steps),
        "aer show --format csv": (lambda reader: show(reader, "csv"), steps),
        "an agent's last day: runs": (lambda reader: list_runs(reader, day), runs),
    }
    for view in ("steps", "tool_calls"):
        sql = f"SELECT * FROM {view} {recent}"
        asked[f"an agent's last day: {view}"] = (lambda reader, sql=sql: reader.query(sql, day.where()[1]), steps)
    found = {}
    for name, (ask, total) in asked.items():
        ask(counting := Counting(store))
        found[name] = (counting.rows_read, total)
    return found


def _opened(home: Path) -> closing[Store]:
    store = Store.embedded(home / "store")
    migrate(store)
    return closing(store)


def _build(home: Path, runs: int) -> None:
    """Returns once merges are over, so that no report is charged for one."""
    home.mkdir(parents=True, exist_ok=True)
    with _opened(home) as store:
        ((stored,),) = store.query("SELECT count() FROM aer_store.runs").rows
        if not stored:
            simulate(store, runs, now())
        elif stored != runs:
            sys.exit(f"{home} has {stored:,} runs, not {runs:,}. Remove it, or --keep another folder.")
        quiet = 0
        while quiet < 3:
            time.sleep(1)
            quiet = 0 if store.query("SELECT 1 FROM system.merges").rows else quiet + 1


def _look_up(home: Path) -> dict[str, tuple[int, int]]:
    with _opened(home) as store:
        return lookups(store)


def _report(home: Path, case: str) -> Cost:
    name, options = _CASES[case]
    import_module(f"aer.analytics.reports.{name}")
    with _opened(home) as store:
        store.command("SYSTEM STOP MERGES aer_store.events")
        cpu, wall = time.process_time(), time.perf_counter()
        run_report(store, name, RunFilter(), options)
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
        return Cost(time.process_time() - cpu, time.perf_counter() - wall, peak)


def _alone(function: Callable[..., Any], *arguments: object) -> Any:
    """Calls a function in a new process, which has its own peak memory, and no cache from the one before."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def measure(folder: Path, runs: int, only: list[str]) -> bool:
    small, large, passed = folder / "small", folder / "large", True
    _alone(_build, small, runs // 10)
    _alone(_build, large, runs)
    if not only or "lookups" in only:
        print(f"{'lookup':32} {'rows read':>10} {'of':>11}  share")
        for name, (read, total) in _alone(_look_up, large).items():
            passed &= (within := read < MOST_READ * total)
            print(f"{name:32} {read:10,} {total:11,} {read / total:6.2%}{'' if within else '  OVER'}", flush=True)
    print(f"\n{'report':22} {'CPU s, tenth':>12} {'whole':>6} ratio {'wall s, tenth':>14} {'whole':>6} ratio  peak GB")
    for case, (name, _) in _CASES.items():
        if not only or name in only:
            tenth, whole = _alone(_report, small, case), _alone(_report, large, case)
            passed &= (within := whole.cpu <= MOST_RATIO * tenth.cpu and whole.peak < MOST_BYTES)
            print(
                f"{case:22} {tenth.cpu:12.2f} {whole.cpu:6.1f} {whole.cpu / tenth.cpu:5.1f} {tenth.wall:14.2f} "
                f"{whole.wall:6.1f} {whole.wall / tenth.wall:5.1f} {whole.peak / 1e9:8.2f}{'' if within else '  OVER'}",
                flush=True,
            )
    return passed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--keep", type=Path, metavar="DIR", help="keep, or reuse, the homes DIR/small and DIR/large")
    parser.add_argument("--only", action="append", default=[], choices=("lookups", *NAMES))
    parser.add_argument("--runs", type=int, default=1_500_000)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        sys.exit(0 if measure(given.keep or Path(temporary), given.runs, given.only) else 1)


if __name__ == "__main__":
    main()
