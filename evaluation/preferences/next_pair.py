"""Which pair is most worth a person's time.

Each text has a Bradley-Terry strength with a Gaussian posterior. A comparison is worth its expected information,
log(1 + p(1 - p) * variance) / 2: most for texts that are evenly matched and little known.
"""

import math
from collections import Counter
from collections.abc import Container, Hashable, Iterator, Mapping, Sequence
from itertools import islice
from typing import Generic, NamedTuple, TypeVar

from aer.evaluation.preferences.pairs import SHARE_OF_A, Winner

Text = TypeVar("Text", bound=Hashable)

_PAIRS_A_TASK = 500
_TASKS = 100


class _Belief(NamedTuple):
    mean: float = 0.0
    variance: float = 2.0


_PRIOR = _Belief()


class Strengths(Generic[Text]):
    """Each text's estimated strength.

    It is updated one comparison at a time, as in Glicko, so the cost grows only with the number of comparisons.
    """

    def __init__(self) -> None:
        self._beliefs: dict[Text, _Belief] = {}
        self._compared: Counter[Hashable] = Counter()

    def learn(self, task: Hashable, a: Text, b: Text, winner: Winner) -> None:
        first, second = self._of(a), self._of(b)
        self._beliefs[a] = _updated(first, second, SHARE_OF_A[winner])
        self._beliefs[b] = _updated(second, first, 1 - SHARE_OF_A[winner])
        self._compared[task] += 1

    def best_pair(
        self, tasks: Mapping[Hashable, Sequence[Text]], closed: Container[frozenset[Text]]
    ) -> tuple[Text, Text] | None:
        """Picks the most informative pair.

        None only if every pair is `closed`. Among equals, earlier tasks and texts come first. A pair's information is
        divided by the root of 1 + its task's comparisons, since an evaluator learns more from many tasks than from one.
        Only the least compared tasks, and their least known texts, are weighed.
        """
        best, most, weighed = None, -1.0, 0
        for task in sorted(tasks, key=lambda task: self._compared.get(task, 0)):
            spread = math.sqrt(1 + self._compared[task])
            if weighed == _TASKS or most >= _information(_PRIOR, _PRIOR) / spread:
                break
            pairs = list(islice(self._open_pairs(tasks[task], closed), _PAIRS_A_TASK))
            weighed += bool(pairs)
            for a, b in pairs:
                if (worth := _information(self._of(a), self._of(b)) / spread) > most:
                    best, most = (a, b), worth
        return best

    def _of(self, text: Text) -> _Belief:
        return self._beliefs.get(text, _PRIOR)

    def _open_pairs(self, texts: Sequence[Text], closed: Container[frozenset[Text]]) -> Iterator[tuple[Text, Text]]:
        ordered = sorted(texts, key=lambda text: -self._of(text).variance)
        pairs = ((a, b) for place, b in enumerate(ordered) for a in islice(ordered, place))
        return (pair for pair in pairs if frozenset(pair) not in closed)


def _information(a: _Belief, b: _Belief) -> float:
    variance = a.variance + b.variance
    chance = _logistic((a.mean - b.mean) * _damping(variance))
    return math.log1p(chance * (1 - chance) * variance) / 2


def _updated(own: _Belief, other: _Belief, share: float) -> _Belief:
    damping = _damping(other.variance)
    chance = _logistic((own.mean - other.mean) * damping)
    variance = 1 / (1 / own.variance + damping**2 * chance * (1 - chance))
    return _Belief(own.mean + variance * damping * (share - chance), variance)


def _damping(variance: float) -> float:
    """How much doubt about a difference flattens the logistic curve."""
    return 1 / math.sqrt(1 + 3 * variance / math.pi**2)


def _logistic(value: float) -> float:
    return (1 + math.tanh(value / 2)) / 2
