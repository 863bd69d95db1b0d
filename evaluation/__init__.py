"""Replay, scoring and experiments. What is exported here needs only the base install."""

from aer.evaluation.evaluators.shelf import load_evaluator
from aer.evaluation.policy.choosing import Choice, Policy
from aer.evaluation.recorded import RecordedRun
from aer.evaluation.replay.own_agent_handle import Replay
from aer.evaluation.scoring import Attempt, Score, Scorer
from aer.evaluation.searching.beam import asearch, search
from aer.evaluation.searching.trails import Proposal, SearchResult, Trail

__all__ = [
    "Attempt",
    "Choice",
    "Policy",
    "Proposal",
    "RecordedRun",
    "Replay",
    "Score",
    "Scorer",
    "SearchResult",
    "Trail",
    "asearch",
    "load_evaluator",
    "search",
]
