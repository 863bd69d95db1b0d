"""What evaluators learn from."""

from typing import Literal, NamedTuple

Winner = Literal["a", "b", "tie"]
SHARE_OF_A = {"a": 1.0, "b": 0.0, "tie": 0.5}


class Pair(NamedTuple):
    """Two outputs for one task, as text. Pairs of one `group`, or else of one task, are held out together.

    `winner` is None only for a caller that asked for unlabelled pairs.
    """

    task: str
    a: str
    b: str
    winner: Winner | None
    reason: str | None = None
    group: str | None = None
