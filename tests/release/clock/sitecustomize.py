"""Shifts the clock of a Python process that starts with this folder on its path."""

import os
import time

_time_ns, _shift = time.time_ns, int(os.environ["AER_TEST_CLOCK_SHIFT"])
time.time_ns = lambda: _time_ns() + _shift
time.time = lambda: time.time_ns() / 1e9
