"""Replay, scoring and experiments. What is exported here needs only the base install, and is loaded on first use."""

from importlib import import_module

TYPE_CHECKING = False  # typing is slow to import

_HOMES = {
    "evaluators.saved": ("load_evaluator",),
    "policy.policy": ("Choice", "Policy"),
    "recorded": ("RecordedRun",),
    "replay.own_agent.handle": ("Replay",),
    "scoring": ("Attempt", "Score", "Scorer"),
    "branch_search.beam": ("asearch", "search"),
    "branch_search.trails": ("Proposal", "SearchResult", "Trail"),
}

if TYPE_CHECKING:
    from aer.evaluation.branch_search.beam import asearch, search
    from aer.evaluation.branch_search.trails import Proposal, SearchResult, Trail
    from aer.evaluation.evaluators.saved import load_evaluator
    from aer.evaluation.policy.policy import Choice, Policy
    from aer.evaluation.recorded import RecordedRun
    from aer.evaluation.replay.own_agent.handle import Replay
    from aer.evaluation.scoring import Attempt, Score, Scorer
else:

    def __getattr__(name):
        for home, names in _HOMES.items():
            if name in names:
                return globals().setdefault(name, getattr(import_module(f"{__name__}.{home}"), name))
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}", name=name)

    def __dir__():
        return sorted({*globals(), *__all__})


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
