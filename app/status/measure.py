"""One row of `aer status`."""

from typing import NamedTuple


class Measure(NamedTuple):
    """`value` is None when the service that knows it did not answer, and `detail` then says why."""

    measure: str
    value: int | None
    detail: str
