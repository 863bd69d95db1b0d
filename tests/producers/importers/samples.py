"""Small records of each format, and short ways to read them."""

import json
from pathlib import Path
from typing import Any, TypeVar

from aer.producers.importers import ImportedRun, ImportOptions, Notice, Problem, read_runs

T = TypeVar("T")


def call(call_id: str | None, name: str = "df", arguments: str = "{}") -> dict[str, Any]:
    return {"id": call_id, "type": "function", "function": {"name": name, "arguments": arguments}}


def chat(question: str = "Is the disk of café-1 full?") -> list[dict[str, Any]]:
    return [
        {"role": "system", "content": "You are on call."},
        {"role": "user", "content": question},
        {"role": "assistant", "content": "Checking.", "tool_calls": [call("c1", "df", '{"host": "db1"}')]},
        {"role": "tool", "tool_call_id": "c1", "content": "/var 100%"},
        {"role": "assistant", "content": "It is full."},
        {"role": "user", "content": "Thanks"},
    ]


def chats(count: int) -> list[dict[str, Any]]:
    return [{"model": "m1", "messages": chat(f"Is disk {n} of café-1 full?")} for n in range(count)]


def lines(records: list[Any]) -> str:
    return "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in records)


def write(path: Path, content: object) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    text = content if isinstance(content, str | bytes) else json.dumps(content, indent=2)
    path.write_bytes(text.encode() if isinstance(text, str) else text)
    return path


def read(path: Path, **options: str) -> tuple[list[ImportedRun], list[str], list[str]]:
    """Runs, problems and notices."""
    found = list(read_runs([path], ImportOptions(**options)))
    return (
        [item for item in found if isinstance(item, ImportedRun)],
        [str(item) for item in found if isinstance(item, Problem)],
        [str(item) for item in found if isinstance(item, Notice)],
    )


def only_run(path: Path, **options: str) -> ImportedRun:
    runs, problems, _ = read(path, **options)
    assert problems == []
    assert len(runs) == 1
    return runs[0]


def payloads(run: ImportedRun, kind: type[T]) -> list[T]:
    return [event.payload for event, _ in run.events if isinstance(event.payload, kind)]


def messages_of(runs: list[ImportedRun]) -> list[bytes]:
    return [message for run in runs for _, message in run.events]
