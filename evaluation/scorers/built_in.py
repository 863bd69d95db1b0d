"""Scorers by name."""

import re
from pathlib import Path

from aer.evaluation.evaluators.shelf import load_evaluator
from aer.evaluation.models.chat import Ask
from aer.evaluation.scorers.completeness import Completeness
from aer.evaluation.scorers.measures import entity_coverage, tool_efficiency, verdict_match
from aer.evaluation.scoring import Attempt, Scorer
from aer.evaluation.user_code import load_function
from aer.sinks.results import QueryError


def convergence(attempt: Attempt) -> bool | None:
    """Whether a replay came to the same end as the run that it repeats."""
    from aer.evaluation.replay.comparison import compare

    if attempt.run is None or attempt.source is None or attempt.source.run_id is None:
        return None
    return compare(attempt.source, attempt.run).converged


_PLAIN: dict[str, Scorer] = {
    scorer.__name__: scorer for scorer in (verdict_match, convergence, entity_coverage, tool_efficiency)
}
DEFAULT = tuple(_PLAIN)


def named(name: str, *, ask: Ask, judge_model: str | None = None, home: Path | None = None) -> Scorer:
    """Raises `QueryError` for a name that cannot be used."""
    if name.startswith("evaluator:") and not _is_users(name):
        return load_evaluator(name.removeprefix("evaluator:"), home=home, ask=ask)
    if ":" in name:
        return load_function(name)
    plain = name.strip().lower().replace("-", "_").replace("tool_call_", "tool_")
    if plain in _PLAIN:
        return _PLAIN[plain]
    if plain != Completeness.name:
        choices = ", ".join([*_PLAIN, Completeness.name])
        raise QueryError(
            f"there is no scorer called {name!r}; choose from {choices}, or give module:function or evaluator:NAME"
        )
    if not judge_model:
        raise QueryError("completeness is judged by a model; name one with --judge-model")
    return Completeness(ask, judge_model)


def _is_users(name: str) -> bool:
    """evaluator:NAME is a function where the user has an evaluator.py that defines NAME."""
    module = Path("evaluator.py")
    called = re.escape(name.removeprefix("evaluator:")).encode()
    return module.is_file() and bool(re.search(rb"(?m)^(?:async def |def |class )?%b\b" % called, module.read_bytes()))
