"""Running totals and the latest windows of the metrics and quality views, for each agent, version, model and prompt."""

from collections.abc import Iterable, Sequence

from aer.analytics.queries.runs import Row
from aer.sinks.clickhouse.results import Reader

GROUP = ["agent", "agent_version", "model", "prompt_version"]
SCORE_GROUP = [*GROUP, "evaluator", "evaluator_version", "name"]


def totals(store: Reader, columns: Iterable[str]) -> list[Row]:
    """Each group's sums of `columns` over all time, and its calls of each tool as `tools`.

    A group with nothing new for a week is left out, so that retired versions do not add series for ever.
    """
    group, sums = ", ".join(GROUP), ", ".join(f"sum(m.{column}) AS {column}" for column in columns)
    key = f"cityHash64(toJSONString(({group})))"
    query = f"""
        SELECT {group}, sumMap(m.tool_mix) AS tools, {sums}
        FROM metrics AS m WHERE window_size = '1d' AND {key} IN (
            SELECT {key} FROM aer_store.metrics WHERE window_size = '1d' AND ingested_at > now() - INTERVAL 7 DAY
        )
        GROUP BY {group}
    """
    return store.query(query).records()


def latest_metrics(store: Reader) -> list[Row]:
    return _latest(store, "metrics", GROUP)


def latest_quality(store: Reader) -> list[Row]:
    return _latest(store, "quality", SCORE_GROUP)


def _latest(store: Reader, view: str, group: Sequence[str]) -> list[Row]:
    """For each group and window size, the row of the current window, or else of the one before."""
    query = f"""
        WITH transform(window_size, ['1m', '1h'], [60, 3600], 86400) AS seconds
        SELECT * FROM {view}
        WHERE window_start BETWEEN now() - 2 * 86400 AND now() AND window_start > now() - 2 * seconds
        ORDER BY window_start DESC LIMIT 1 BY window_size, {", ".join(group)}
    """
    return store.query(query).records()
