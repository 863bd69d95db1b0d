"""The /metrics page: the metrics view, and the pipeline's own lag."""

import threading
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress

from prometheus_client import generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from aer.config.settings import Settings
from aer.operations.status import Measure, measures
from aer.schemas.errors import Outage
from aer.sinks.clickhouse.results import Reader

_GROUP = ["agent", "agent_version", "model", "prompt_version"]
_WAIT_FOR_KAFKA_SECONDS = 5  # half of Prometheus's default scrape timeout

_COUNTERS = {
    "runs": ("runs", "Runs that have ended."),
    "failed_runs": ("failed_runs", "Runs that ended as failed."),
    "replanned_runs": ("replanned_runs", "Runs with more than one plan."),
    "looped_runs": ("looped_runs", "Runs with three identical tool calls in a row."),
    "steps": ("steps", "Steps of ended runs."),
    "tool_errors": ("tool_errors", "Failed tool calls of ended runs."),
    "input_tokens": ("tokens_input", "Tokens read by ended runs."),
    "output_tokens": ("tokens_output", "Tokens written by ended runs."),
    "cost_dollars": ("cost", "Cost of ended runs."),
}
_GAUGES = (
    *("runs", "assessed_runs", "outcome_rate", "replan_rate", "loop_rate", "tool_error_rate", "mean_steps"),
    *("mean_confidence", "mean_evidence_length", "mean_hypotheses_rejected"),
)
_PIPELINE = {
    "spool_backlog": ("aer_spool_backlog_events", "Events in this machine's spool."),
    "dropped_events": ("aer_dropped_events", "Events that this machine's spool could not take."),
    "refused_otlp_requests": ("aer_refused_otlp_requests", "Unacknowledged OTLP requests that were not taken."),
    "rejected_spans": ("aer_rejected_spans", "Unacknowledged spans left out of OTLP requests that were taken."),
    "refused_by_kafka": ("aer_refused_events", "Events that Kafka refused, kept in this machine's spool."),
    "processor_lag": ("aer_processor_lag_messages", "Messages that aer process has not read."),
    "sink_lag": ("aer_sink_lag_messages", "Messages that the sink has not stored."),
    "missed_messages": ("aer_missed_messages", "Messages that Kafka removed unread, until they are acknowledged."),
    "discarded_runs": ("aer_discarded_runs", "Runs that were recorded under an erased id."),
    "dead_letters": ("aer_dead_letters", "Messages kept as dead letters."),
    "late_spans": ("aer_late_spans", "Stored spans that their ended runs lack."),
    "runs_with_gaps": ("aer_runs_with_gaps", "Ended runs whose totals are partial."),
    "webhooks_waiting": ("aer_webhooks_waiting", "Alerts waiting to be sent."),
    "webhooks_given_up": ("aer_webhooks_given_up", "Alerts given up on in the last 7 days."),
}

_GROUP_HASH = f"cityHash64(toJSONString(({', '.join(_GROUP)})))"
# Only groups that are still in use, so that retired versions do not add series for ever.
_TOTALS = f"""
SELECT {", ".join(_GROUP)}, sumMap(m.tool_mix) AS tools,
    {", ".join(f"sum(m.{column}) AS {name}" for name, (column, _) in _COUNTERS.items())}
FROM metrics AS m WHERE window_size = '1d' AND {_GROUP_HASH} IN (
    SELECT {_GROUP_HASH} FROM aer_store.metrics WHERE window_size = '1d' AND ingested_at > now() - INTERVAL 7 DAY
)
GROUP BY {", ".join(_GROUP)}
"""
_LATEST = """
WITH transform(window_size, ['1m', '1h'], [60, 3600], 86400) AS seconds
SELECT * FROM {view}
WHERE window_start BETWEEN now() - 2 * 86400 AND now() AND window_start > now() - 2 * seconds
ORDER BY window_start DESC LIMIT 1 BY window_size, {group}
"""
_LATEST_WINDOWS = _LATEST.format(view="metrics", group=", ".join(_GROUP))
_OF_SCORES = [*_GROUP, "evaluator", "evaluator_version", "name"]
_SCORE_GAUGES = {"mean_score": "mean_score", "scored_runs": "scored_runs", "failures": "scoring_failures"}
_LATEST_SCORES = _LATEST.format(view="quality", group=", ".join(_OF_SCORES))
_ALERTS = """
SELECT agent, rule, severity, count(), countIf(run_id IS NULL AND resolved_at IS NULL)
FROM alerts WHERE NOT silent GROUP BY ALL
"""


class Exposition(Collector):
    def __init__(self, settings: Settings, store: Reader) -> None:
        self._settings = settings
        self._store = store
        self._lock = threading.Lock()
        self._pool = ThreadPoolExecutor(1, "aer-status")
        self._measuring: Future[list[Measure]] | None = None

    def __call__(self) -> bytes:
        return generate_latest(self)

    def collect(self) -> Iterable[Metric]:
        """Gathers every series.

        A service that does not answer costs its own series and sets aer_healthy to 0. The page still loads.
        """
        with self._lock:
            if self._measuring is None or self._measuring.done():
                self._measuring = self._pool.submit(measures, self._settings, self._store)
            measuring = self._measuring
        families: list[Metric] = []
        healthy = False
        with suppress(Outage, TimeoutError):
            families += [*self._totals(), *self._windows(), *self._scores(), *self._alerts()]
            found = measuring.result(_WAIT_FOR_KAFKA_SECONDS)
            known = {"refused_by_kafka": 0}  # it comes once for each folder that has any
            for name, value, *_ in found:
                if name in _PIPELINE and value is not None:
                    known[name] = known.get(name, 0) + value
            families += [GaugeMetricFamily(*_PIPELINE[name], value=value) for name, value in known.items()]
            healthy = all(measure.value is not None for measure in found)
        return [*families, GaugeMetricFamily("aer_healthy", "1 if ClickHouse and Kafka answered.", value=healthy)]

    def _totals(self) -> Iterator[Metric]:
        groups = self._store.query(_TOTALS).records()
        for name, (_, meaning) in _COUNTERS.items():
            counter = CounterMetricFamily(f"aer_{name}", meaning, labels=_GROUP)
            for group in groups:
                counter.add_metric(_labels(group), group[name])
            yield counter
        calls = CounterMetricFamily("aer_tool_calls", "Tool calls of ended runs.", labels=[*_GROUP, "tool"])
        for group in groups:
            for tool, count in group["tools"].items():
                calls.add_metric([*_labels(group), tool], count)
        yield calls

    def _windows(self) -> Iterator[Metric]:
        windows = self._store.query(_LATEST_WINDOWS).records()
        for column in _GAUGES:
            meaning = f"{column} in the metrics view, for the current window or else the one before."
            gauge = GaugeMetricFamily(f"aer_window_{column}", meaning, labels=[*_GROUP, "window"])
            for window in windows:
                if window[column] is not None:
                    gauge.add_metric([*_labels(window), window["window_size"]], window[column])
            yield gauge
        labels = [*_GROUP, "window", "percentile"]
        latency = GaugeMetricFamily("aer_window_latency_seconds", "Run duration in that window.", labels=labels)
        for window in windows:
            for percentile in ("50", "95", "99"):
                if (ms := window[f"latency_p{percentile}_ms"]) is not None:
                    latency.add_metric([*_labels(window), window["window_size"], percentile], ms / 1_000)
        yield latency

    def _scores(self) -> Iterator[Metric]:
        windows = self._store.query(_LATEST_SCORES).records()
        for column, name in _SCORE_GAUGES.items():
            meaning = f"{column} in the quality view, for the current window or else the one before."
            gauge = GaugeMetricFamily(f"aer_window_{name}", meaning, labels=[*_OF_SCORES, "window"])
            for window in windows:
                if window[column] is not None:
                    gauge.add_metric([window[label] or "" for label in (*_OF_SCORES, "window_size")], window[column])
            yield gauge

    def _alerts(self) -> Iterator[Metric]:
        labels = ["agent", "rule", "severity"]
        raised = CounterMetricFamily("aer_alerts", "Alerts raised, apart from silent ones.", labels=labels)
        firing = GaugeMetricFamily("aer_alerts_firing", "Alerts about an agent that have not resolved.", labels=labels)
        for *group, count, unresolved in self._store.query(_ALERTS).rows:
            raised.add_metric(group, count)
            if unresolved:
                firing.add_metric(group, unresolved)
        yield from (raised, firing)


def _labels(row: dict[str, str | None]) -> list[str]:
    return [row[name] or "" for name in _GROUP]
