"""What is usual for an agent, learned from its own runs, and tests for departures from it.

See docs/reference/drift.md.
"""

from aer.stream_processors.baselines.drift import DriftChange, DriftSettings, DriftState, observe_drift
from aer.stream_processors.baselines.norms import Norms, NormSettings, beyond_norm, learn_norms

__all__ = [
    "DriftChange",
    "DriftSettings",
    "DriftState",
    "NormSettings",
    "Norms",
    "beyond_norm",
    "learn_norms",
    "observe_drift",
]
