"""Erasure in saved evaluators. A judge holds copies of its examples; a learned evaluator holds only weights."""

import json
from collections.abc import Iterator, Set
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

from aer.evaluation.evaluators import saved
from aer.evaluation.evaluators.judge.model import Example, example_of
from aer.evaluation.preferences.pairs import Pair
from aer.evaluation.preferences.stored import pair_sources
from aer.schemas.errors import BadInput
from aer.sinks import registry
from aer.sinks.clickhouse.results import Reader


class EvaluatorErasure:
    """Finds what saved evaluators took from the investigations whose digests are `erased`.

    Use it before their pairs leave the store.
    A judge that was made from a file, or by an earlier release, does not say where its examples came from. They are
    known by their text.
    """

    def __init__(self, store: Reader, erased: Set[str]) -> None:
        self._store, self._erased = store, erased

    def erase_examples(self, home: Path) -> list[str]:
        """Takes the erased examples out of each saved judge, and gives NAME@VERSION for those that it changed."""
        changes = dict(self._changes(home))
        for path, data in changes.items():
            registry.overwrite(path, data)
        return [*map(_reference, changes)]

    def has_examples(self, home: Path) -> bool:
        return any(self._changes(home))

    def without_examples(self, data: bytes) -> bytes:
        """A saved file without its erased examples. It gives back `data` itself if that has none."""
        if (manifest := _judge_in(data)) is None:
            return data
        content = manifest["content"]
        examples = content["examples"]
        if len(sources := content.get("sources", ())) != len(examples):  # absent, or the file has been edited
            sources = [[]] * len(examples)
        kept = [each for each in zip(examples, sources, strict=True) if not self._is_erased(*each)]
        if len(kept) == len(examples):
            return data
        content |= {"examples": [example for example, _ in kept], "sources": [source for _, source in kept]}
        return json.dumps(manifest | {"measured": {}}).encode()  # it was measured with the examples that it has lost

    def learned_from(self, home: Path) -> Iterator[str]:
        """NAME@VERSION for each learned evaluator that was trained on a task of the erased pairs."""
        for path in saved.paths(home):
            with suppress(BadInput):
                version = saved.read(path)
                if version.kind == "learned" and self._task_marks.intersection(version.content.get("trained_on", ())):
                    yield _reference(path)

    def _changes(self, home: Path) -> Iterator[tuple[Path, bytes]]:
        for path in saved.paths(home):
            if (after := self.without_examples(before := path.read_bytes())) is not before:
                yield path, after

    def _is_erased(self, example: dict[str, Any], sources: list[str]) -> bool:
        return not self._erased.isdisjoint(sources) or _texts(Example(**example)) in self._examples

    @cached_property
    def _pairs(self) -> list[Pair]:
        return [pair for pair, sources in pair_sources(self._store).items() if not self._erased.isdisjoint(sources)]

    @cached_property
    def _examples(self) -> set[tuple[str, ...]]:
        return {_texts(example_of(pair)) for pair in self._pairs}

    @cached_property
    def _task_marks(self) -> set[str]:
        from aer.evaluation.evaluators.accuracy import task_marks  # which loads SciPy

        return set[str]().union(*task_marks(self._pairs))


def _judge_in(data: bytes) -> dict[str, Any] | None:
    """The manifest of a saved judge. None for any other file, and for one that no command could load."""
    with suppress(ValueError, KeyError, TypeError, RecursionError):
        manifest: dict[str, Any] = json.loads(data)
        content = manifest["content"]
        texts = [_texts(Example(**example)) for example in content["examples"]]
        if manifest["kind"] == "judge" and all(isinstance(text, str) for each in texts for text in each):
            return manifest
    return None


def _texts(example: Example) -> tuple[str, ...]:
    """An example's texts, whichever output won, since a ranking may have changed after the judge was saved."""
    return example.task, *sorted((example.good, example.bad))


def _reference(path: Path) -> str:
    return f"{path.parent.name}@{path.stem}"
