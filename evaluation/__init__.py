"""Replay, scoring and experiments. What is exported here needs only the base install, and is loaded on first use."""

TYPE_CHECKING = False  # typing is slow to import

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
        match name:
            case "asearch" | "search":
                from aer.evaluation.branch_search import beam as home
            case "Proposal" | "SearchResult" | "Trail":
                from aer.evaluation.branch_search import trails as home
            case "load_evaluator":
                from aer.evaluation.evaluators import saved as home
            case "Choice" | "Policy":
                from aer.evaluation.policy import policy as home
            case "RecordedRun":
                from aer.evaluation import recorded as home
            case "Replay":
                from aer.evaluation.replay.own_agent import handle as home
            case "Attempt" | "Score" | "Scorer":
                from aer.evaluation import scoring as home
            case _:
                raise AttributeError(f"module {__name__!r} has no attribute {name!r}", name=name)
        return globals().setdefault(name, getattr(home, name))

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
