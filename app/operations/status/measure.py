"""What `aer status` is made of: its rows, and the losses that add up to some of them."""

from typing import NamedTuple


class Measure(NamedTuple):
    """One row of `aer status`.

    `value` is None when the service that knows it did not answer, and `detail` then says why.
    """

    measure: str
    value: int | None
    detail: str
    is_loss: bool = False

    @property
    def fails(self) -> bool:
        return self.value is None or (self.is_loss and self.value > 0)


class Loss(NamedTuple):
    """All that one source has ever lost. Those of one `measure` make one row, less what has been acknowledged.

    `source` tells this count from the measure's others, on any machine. `total` only grows: a lower one than was
    acknowledged is taken for a count that has started again. A total of 0 gives the row and adds nothing to it.
    """

    measure: str
    source: str = ""
    total: int = 0
    detail: str = ""
