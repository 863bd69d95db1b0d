"""The time at which a release is pinned and opened, so that nothing depends on today's date.

Timers give up an alert after a day and forget an open run after a month. Only Python's clock is set: ClickHouse and
Kafka keep the real one, which is always ahead.
"""

import os
import time
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path
from unittest import mock

WRITTEN = datetime(2025, 6, 2, 9, tzinfo=UTC)
UPGRADED = WRITTEN + timedelta(hours=2)
MONTHS_LATER = WRITTEN + timedelta(days=200)

_real_time_ns = time.time_ns


@contextmanager
def clock_at(moment):
    """Runs the clock on from `moment`, in this process and in those that it starts."""
    shift = round(moment.timestamp()) * 10**9 - _real_time_ns()
    path = os.pathsep.join(filter(None, [str(Path(__file__).parent), os.environ.get("PYTHONPATH")]))
    with (
        mock.patch.dict(os.environ, PYTHONPATH=path, AER_TEST_CLOCK_SHIFT=str(shift)),
        mock.patch.multiple(time, time_ns=lambda: _real_time_ns() + shift, time=lambda: time.time_ns() / 1e9),
    ):
        yield
