"""Bytes a run for the first 100 tau-bench runs, beside LangGraph's SQLite checkpointer, default and with DeltaChannel.

The targets are for all that is left on disk once the process has ended: aer's whole home, after the SDK has recorded
the runs and one command has taken them in, and LangGraph's database. Apparent bytes are the files' lengths. Allocated
bytes are the file system's blocks, folders included. Neither side is compacted by hand. Both hold each run's system
prompt, which in LangGraph is the first message; "no prompt" shows the checkpoints of an agent that keeps it out of its
state.

The other figures leave out fixed costs, to show where the difference comes from. They set the bytes of aer's tables, as
ClickHouse counts them before and after compression, beside the bytes of LangGraph's checkpoints and writes. "Not raw"
is capture = "hash", which keeps only digests of tools' inputs and outputs. The paper that proposed the record (arXiv
2603.21692) estimated it at 1/4 to 1/22 of cumulative checkpoints. Compare that with the uncompressed lines: the rest is
owed to how much these runs repeat each other, as the line for LangGraph's own file under zstd shows.
"""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from benchmarks.peers.completeness import check_content, check_count, check_views, command_line
from benchmarks.peers.harness import Harness
from benchmarks.peers.processes import output_of, program
from benchmarks.peers.results import Measure
from benchmarks.peers.workload import Run, runs_of, step_count

_RUNS = 100
_LENGTHS = (range(1, 10), range(10, 20), range(20, 1_000))
_NAMES = {"default": "LangGraph", "delta": "LangGraph, DeltaChannel", "promptless": "LangGraph, no prompt"}
_TABLES = """
SELECT sum(data_compressed_bytes), sum(data_uncompressed_bytes), (SELECT count() FROM steps)
FROM system.parts WHERE active AND database = 'aer_store'
"""
_UNIT = "bytes a run"


class Disk(NamedTuple):
    apparent: int
    allocated: int

    @classmethod
    def of(cls, folder: Path) -> "Disk":
        found = [(path.is_dir(), path.lstat()) for path in folder.rglob("*")]
        return cls(sum(s.st_size for is_dir, s in found if not is_dir), sum(s.st_blocks * 512 for _, s in found))


class Stored(NamedTuple):
    home: Path
    disk: Disk
    compressed: int
    uncompressed: int


class Checkpoints(NamedTuple):
    disk: Disk
    by_run: dict[str, int]
    under_zstd: int


def measure(harness: Harness) -> Iterator[Measure]:
    runs = runs_of("tau-bench")[: harness.size(_RUNS)]
    count, ours = len(runs), _record(harness, runs, "full")
    check_views(command_line(ours.home), runs)
    peers = {variant: _checkpoint(harness, runs, variant) for variant in _NAMES if harness.peers}
    for kind in Disk._fields:
        for variant, target in (("default", 1 / 100), ("delta", 1 / 10), ("promptless", None)):
            theirs = getattr(peers[variant].disk, kind) / count if peers else None
            size = getattr(ours.disk, kind) / count
            yield Measure(f"the whole home, {kind}", size, _UNIT, _NAMES[variant], theirs, at_most=target)
    for kind, size in _record(harness, [], "full").disk._asdict().items():
        yield Measure(f"an empty home, {kind}", size, "bytes")
    squeezed = peers["default"].under_zstd / count if peers else None
    yield Measure("tables, compressed", ours.compressed / count, _UNIT, "LangGraph's file under zstd", squeezed)
    yield from _tables(harness, "all runs", runs, peers, ours)
    for lengths in _LENGTHS if harness.repeats > 1 else ():
        chosen = [run for run in runs if len(run["steps"]) in lengths]
        steps = [len(run["steps"]) for run in chosen]
        label = f"{len(chosen)} runs of {min(steps)}-{max(steps)} steps"
        yield from _tables(harness, label, chosen, peers, _record(harness, chosen, "full"))


def _tables(
    harness: Harness, label: str, runs: Sequence[Run], peers: dict[str, Checkpoints], raw: Stored
) -> Iterator[Measure]:
    captures = {"raw": raw, "not raw": _record(harness, runs, "hash")}
    for variant in ("default", "delta") if peers else ("default",):
        theirs = sum(peers[variant].by_run[run["id"]] for run in runs) / len(runs) if peers else None
        for capture, stored in captures.items():
            for form in ("uncompressed", "compressed"):
                size = getattr(stored, form) / len(runs)
                yield Measure(f"{label}: {capture}, {form}", size, _UNIT, _NAMES[variant], theirs)


def _record(harness: Harness, runs: Sequence[Run], capture: str) -> Stored:
    home = harness.folder() / "home"
    if runs:
        output_of(*program("aer_agent"), harness.saved([runs]), folder=home.parent, AER_HOME=home, AER_CAPTURE=capture)
    ((compressed, uncompressed, steps),) = command_line(home)(_TABLES)
    check_count("aer", "steps", steps, step_count(runs))
    return Stored(home, Disk.of(home), compressed, uncompressed)


def _checkpoint(harness: Harness, runs: Sequence[Run], variant: str) -> Checkpoints:
    folder, agent = harness.folder(), program("langgraph_agent", harness.python_of("langgraph"))
    found = output_of(*agent, harness.saved([runs]), variant, folder=folder, LANGSMITH_TRACING="false")
    replies = sum(kind == "ai" for messages in found["held"].values() for kind, *_ in messages)
    check_count(_NAMES[variant], "replies of the model", replies, step_count(runs))
    check_content(_NAMES[variant], runs, found["held"])
    return Checkpoints(Disk.of(folder), found["bytes"], found["under_zstd"])
