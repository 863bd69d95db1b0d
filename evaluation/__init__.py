"""Replay, scoring and experiments. What is exported here needs only the base install."""

from aer.evaluation.evaluators.shelf import load_evaluator
from aer.evaluation.recorded import RecordedRun
from aer.evaluation.replay.own_agent_handle import Replay
from aer.evaluation.scoring import Attempt, Score, Scorer

__all__ = ["Attempt", "RecordedRun", "Replay", "Score", "Scorer", "load_evaluator"]
