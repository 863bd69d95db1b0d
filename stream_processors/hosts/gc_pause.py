"""Keeps Python's cycle collector out of a batch, whose many objects have no cycles and all die at its end."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def collector_paused() -> Iterator[None]:
    """Turns the cycle collector off for a block.

    Whoever stopped it starts it again, so threads may overlap here and a program that has it off keeps it off.
    """
    if not gc.isenabled():
        yield
        return
    gc.disable()
    try:
        yield
    finally:
        gc.enable()
