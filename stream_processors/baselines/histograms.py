"""Bounded histograms of how some runs behaved."""

from collections.abc import Sequence
from typing import Self

from pydantic import BaseModel, ConfigDict

from aer.stream_processors.baselines.autocorrelation import Autocorrelation
from aer.stream_processors.baselines.measures import MEASURES, Reading

MAX_TOOLS = 96
_KEPT_TOOLS = 80


class Histograms(BaseModel):
    """Counts of runs: at each level of each measure, and using each tool.

    The least used tools are dropped to make room. dropped_uses is the sum of their counts, and undercount is the
    most that any one tool can have lost that way.
    """

    model_config = ConfigDict(defer_build=True)

    runs: int = 0
    levels: dict[str, dict[int, int]] = {}
    tools: dict[str, int] = {}
    dropped_uses: int = 0
    undercount: int = 0
    likeness: Autocorrelation = Autocorrelation()

    def copied(self) -> Self:
        levels = {name: histogram.copy() for name, histogram in self.levels.items()}
        return self.model_copy(update={"levels": levels, "tools": self.tools.copy()})

    def add(self, readings: Sequence[Reading], likeness: Autocorrelation) -> None:
        self.runs += len(readings)
        self.likeness = self.likeness.plus(likeness)
        for name, levels in zip(MEASURES, zip(*(reading.levels for reading in readings), strict=True), strict=True):
            histogram = self.levels.setdefault(name, {})
            for level in levels:
                histogram[level] = histogram.get(level, 0) + 1
        for reading in readings:
            tools = self.tools
            for tool in sorted(reading.tools):
                tools[tool] = tools.get(tool, 0) + 1
            self._make_room()

    def merged(self, other: "Histograms") -> Self:
        both = self.copied()
        both.runs += other.runs
        both.dropped_uses += other.dropped_uses
        both.undercount += other.undercount
        both.likeness = self.likeness.plus(other.likeness)
        for name, counts in other.levels.items():
            histogram = both.levels.setdefault(name, {})
            for level, count in counts.items():
                histogram[level] = histogram.get(level, 0) + count
        for tool, count in other.tools.items():
            both.tools[tool] = both.tools.get(tool, 0) + count
        both._make_room()
        return both

    def halved(self) -> "Histograms":
        return Histograms(
            runs=self.runs // 2,
            levels={
                name: {level: count // 2 for level, count in histogram.items() if count > 1}
                for name, histogram in self.levels.items()
            },
            tools={tool: count // 2 for tool, count in self.tools.items() if count > 1},
            dropped_uses=(self.dropped_uses + sum(count == 1 for count in self.tools.values())) // 2,
            undercount=self.undercount // 2,
            likeness=self.likeness.halved(),
        )

    def commonest_tools(self) -> list[tuple[str, int]]:
        return sorted(self.tools.items(), key=lambda item: (-item[1], item[0]))

    def _make_room(self) -> None:
        if len(self.tools) > MAX_TOOLS:
            ranked = self.commonest_tools()
            self.tools = dict(ranked[:_KEPT_TOOLS])
            self.dropped_uses += sum(count for _, count in ranked[_KEPT_TOOLS:])
            self.undercount += ranked[_KEPT_TOOLS][1]
