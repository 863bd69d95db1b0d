"""What evaluators learn from."""

from typing import Literal, NamedTuple


class Pair(NamedTuple):
    """Two outputs for one task, as text. Pairs of one `group`, or else of one task, are held out together."""

    task: str
    a: str
    b: str
    winner: Literal["a", "b", "tie"]
    reason: str | None = None
    group: str | None = None
