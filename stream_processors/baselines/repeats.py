"""Finds the runs that repeat a recent task, such as retries and trials. They are no fresh evidence."""

from dataclasses import dataclass
from math import inf
from operator import attrgetter
from zlib import crc32

from aer.schemas.monitoring import RunSummary
from aer.stream_processors.baselines.releases import LABELS

_task_and_labels = attrgetter("task_digest", *LABELS)
_NO_TASK = "#----"
_WIDTH = len(_NO_TASK)
_REMEMBERED_RUNS = 512
_RECENT_RUNS = 64
_LARGEST_GROUP = 16
_LARGEST_SCATTERED = 24
# A gap between two runs of a task is measured in that task's usual gaps. Of independent runs, about a share x has a
# gap under x, and leaving them out slows the test. So longer gaps count only while short ones are well above chance.
_SURE_GAP = 0.04
_SHORT_GAP = 0.15
_LIKELY_GAP = 0.6
_ABOVE_CHANCE = 0.25


@dataclass(slots=True)
class Repeats:
    """An agent's recent tasks. marks has a short hash of each run's task, oldest first.

    share and short_gaps are moving averages: of the runs taken for repeats, and of those with a short gap.
    """

    marks: str = ""
    share: float = 0
    short_gaps: float = 0

    def add(self, run: RunSummary) -> bool:
        """Whether the run's task came back sooner than its frequency among older runs explains."""
        if not run.task_digest and not self.marks:
            return False
        mark = _mark(run)
        older, recent = self.marks[: -_RECENT_RUNS * _WIDTH], self.marks[-_RECENT_RUNS * _WIDTH :]
        gap = inf
        if mark != _NO_TASK and _may_be_a_group(recent, mark):
            runs_ago = (len(recent) - recent.rfind(mark)) // _WIDTH
            gap = runs_ago * (older.count(mark) + 1) / (len(older) // _WIDTH + _RECENT_RUNS)
        self.short_gaps += ((gap <= _SHORT_GAP) - self.short_gaps) / _RECENT_RUNS
        if self.short_gaps > _ABOVE_CHANCE:
            repeat = gap <= _LIKELY_GAP
        else:
            # A familiar task often comes twice in a row by chance.
            repeat = gap <= _SURE_GAP and (mark not in older or recent[-_LARGEST_GROUP * _WIDTH :].count(mark) > 1)
        self.marks = (self.marks + mark)[-_REMEMBERED_RUNS * _WIDTH :]
        self.share += (repeat - self.share) / _RECENT_RUNS
        return repeat


def _may_be_a_group(recent: str, mark: str) -> bool:
    """Whether a task's recent runs are few enough to be retries or trials.

    A task with more runs than this is the agent's workload, and has to be watched even while it is new.
    """
    if recent.endswith(mark):
        return not recent.endswith(mark * _LARGEST_GROUP)
    return 0 < recent.count(mark) < _LARGEST_SCATTERED


def _mark(run: RunSummary) -> str:
    """A short hash of a run's task and labels.

    Without the labels, a release that shadows another on the same tasks would never be watched.
    """
    if not run.task_digest:
        return _NO_TASK
    task = ascii([*_task_and_labels(run)])
    return f"#{crc32(task.encode()) & 0xFFFF:04x}"
