"""What a benchmark reports, and the command line that prints it."""

import argparse
import json
import os
import platform
import subprocess
import sys
import time
import traceback
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any


class Failed(Exception):
    """A side broke, or its results are incomplete, so it has no figure."""


class Unavailable(Exception):
    """This machine cannot run a side. The message says why."""


@dataclass(frozen=True)
class Measure:
    """One figure beside a peer's. The ratio is `value` over `theirs`, and a target bounds it."""

    what: str
    value: float | None
    unit: str
    beside: str = ""
    theirs: float | None = None
    at_most: float | None = None
    at_least: float | None = None

    @property
    def ratio(self) -> float | None:
        return self.value / self.theirs if self.theirs and self.value is not None else None

    @property
    def met(self) -> bool | None:
        if self.ratio is None or not (self.at_most or self.at_least):
            return None
        return (self.at_least or 0) <= self.ratio <= (self.at_most or self.ratio)


def parser_for(package: str, description: str | None, names: Iterable[str]) -> argparse.ArgumentParser:
    known = list(names)

    def name(given: str) -> str:
        if given not in known:
            raise argparse.ArgumentTypeError(f"there is no {given!r}; choose from {', '.join(known)}")
        return given

    parser = argparse.ArgumentParser(
        f"python -m {package}", description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("names", nargs="*", type=name, metavar="NAME", help="by default, all of them")
    parser.add_argument("--format", choices=("table", "json"), default="table")
    return parser


def report(
    benchmarks: Mapping[str, Callable[[], Iterable[Measure]]], form: str, versions: Mapping[str, str], notes: list[str]
) -> int:
    """Runs each, though another has failed. `versions` and `notes` are read at the end. Gives the exit status."""
    load, found, seconds, failures = os.getloadavg()[0], {}, {}, {}
    for name, measure in benchmarks.items():
        print(f"{name} ...", file=sys.stderr, flush=True)
        began = time.monotonic()
        try:
            found[name] = list(measure())
        except Unavailable as reason:
            notes.append(f"{name} was skipped: {reason}")
        except Failed as reason:
            failures[name] = str(reason)
        except Exception:  # the others took minutes, and their figures stand
            failures[name] = traceback.format_exc()
        seconds[name] = round(time.monotonic() - began, 1)
    setting = {"machine": _machine(load), "versions": {**_own_versions(), **versions}, "seconds": seconds}
    if form == "json":
        measures = [
            {"name": name, **asdict(each), "ratio": each.ratio, "met": each.met}
            for name in found
            for each in found[name]
        ]
        print(json.dumps({"measures": measures, **setting, "notes": notes, "failures": failures}, indent=1))
    else:
        _print_tables([(name, each) for name in found for each in found[name]])
        for heading, facts in setting.items():
            print(f"{heading}:", ", ".join(f"{name} {value}" for name, value in facts.items()))
        for line in (*notes, *(f"{name} FAILED: {reason}" for name, reason in failures.items())):
            print(line)
    return 1 if failures else 0


def _print_tables(measures: Sequence[tuple[str, Measure]]) -> None:
    for has_target in (True, False):
        rows = [_cells(name, each) for name, each in measures if bool(each.at_most or each.at_least) == has_target]
        if rows:
            table = [["", "", "aer", "", "beside", "", "ratio", "target" * has_target, ""], *rows]
            widths = [max(map(len, column)) for column in zip(*table, strict=True)]
            for row in table:
                cells = zip(row, "<<><<>><<", widths, strict=True)
                print("  ".join(f"{cell:{side}{width}}" for cell, side, width in cells).rstrip())
            print()


def _cells(name: str, measure: Measure) -> list[str]:
    bound = measure.at_most or measure.at_least
    target = f"at {'most' if measure.at_most else 'least'} {_times(bound)}" if bound else ""
    verdict = {True: "met", False: "MISSED", None: ""}[measure.met]
    figures = [_figure(measure.value), measure.unit, measure.beside, _figure(measure.theirs)]
    return [name, measure.what, *figures, _times(measure.ratio), target, verdict]


def _figure(value: float | None) -> str:
    return "" if value is None else f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def _times(ratio: float | None) -> str:
    return "" if not ratio else f"1/{_figure(1 / ratio)}" if 0 < ratio < 0.3 else f"{_figure(ratio)}x"


def _machine(load: float) -> dict[str, Any]:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    models = [line.partition(": ")[2] for line in lines if line.startswith("model name")]
    return {
        "cpu": models[0] if models else platform.machine(),
        "cores": len(os.sched_getaffinity(0)),
        "memory_gib": round(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30),
        "system": f"{platform.system()} {platform.release()}",
        "load_before": round(load, 1),
    }


def _own_versions() -> dict[str, str]:
    commit = ""
    with suppress(OSError):
        asked = ["git", "describe", "--always", "--dirty"]
        commit = subprocess.run(asked, cwd=Path(__file__).parent, capture_output=True, text=True).stdout.strip()
    return {
        "aer": f"{version('aer-backbone')} {commit}".strip(),
        "python": platform.python_version(),
        **{name: version(name) for name in ("chdb-core", "confluent-kafka", "faust-streaming")},
    }
