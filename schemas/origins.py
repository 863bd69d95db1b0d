"""The origins of runs that are no part of production, which metrics, alerts, drift and reports leave out."""

REPLAY = "replay"
"""A run that repeats another, or a case of an experiment."""
PAIRS = "pairs"
"""A run that only holds texts from `aer evaluator import`. The views show it where 0e9b095 wrote REPLAY."""
PAIRS_AGENT = "aer.pairs"  # stored, so it never changes

OUTSIDE_PRODUCTION = (REPLAY, PAIRS)
IN_PRODUCTION = f"origin NOT IN {OUTSIDE_PRODUCTION}"
"""A condition in SQL."""
