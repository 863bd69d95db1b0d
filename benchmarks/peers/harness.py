"""What the benchmarks of one command share: sizes, a scratch folder, the broker, and the peers' environments."""

import json
import tempfile
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

from benchmarks.peers.environments import PINS, install
from benchmarks.peers.results import Unavailable
from benchmarks.peers.workload import CACHE, Run

T = TypeVar("T")
WARM_UP_STEPS = 300


class Harness(ExitStack):
    """What the benchmarks of one command share. `share` scales every workload."""

    def __init__(self, environments: Path = CACHE, share: float = 1, repeats: int = 3, peers: bool = True) -> None:
        super().__init__()
        self.repeats, self.peers = repeats, peers
        self.versions: dict[str, str] = {}
        self.notes: list[str] = []
        self._environments, self._share = environments, share
        self._scratch = self.enter_context(tempfile.TemporaryDirectory(prefix="aer-benchmark-"))
        self._kept: dict[object, Any] = {}

    def size(self, whole: int) -> int:
        return max(1, round(whole * self._share))

    def folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self._scratch))

    def saved(self, lots: Sequence[Sequence[Run]]) -> Path:
        """A file for one of `programs`."""
        path = self.folder() / "lots.json"
        path.write_text(json.dumps(lots))
        return path

    def python_of(self, peer: str) -> Path:
        python = install(peer, self._environments)
        self.versions[peer] = f"({' '.join(PINS[peer])})"
        return python

    def once(self, work: Callable[["Harness"], T]) -> T:
        """Does work that two benchmarks both need only once."""
        if work not in self._kept:
            self._kept[work] = work(self)
        return self._kept[work]

    @cached_property
    def kafka(self) -> str:
        from tests.services.kafka import kafka_cluster

        cluster = self.enter_context(kafka_cluster())
        if not cluster.real:
            raise Unavailable("it needs a real Kafka broker; see docs/contributing.md")
        return cluster.bootstrap
