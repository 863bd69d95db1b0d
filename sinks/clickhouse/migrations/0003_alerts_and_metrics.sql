CREATE TABLE IF NOT EXISTS aer_store.alerts
(
    alert_id String CODEC(ZSTD(3)),
    rule LowCardinality(String),
    severity LowCardinality(String),
    message String CODEC(ZSTD(3)),
    agent LowCardinality(String),
    agent_version LowCardinality(Nullable(String)),
    model LowCardinality(Nullable(String)),
    prompt_version LowCardinality(Nullable(String)),
    run_id Nullable(String) CODEC(ZSTD(3)),
    investigation_id Nullable(String) CODEC(ZSTD(3)),
    step_ids Array(String) CODEC(ZSTD(3)),
    raised_at DateTime64(6, 'UTC') CODEC(ZSTD(3)),
    resolved_at Nullable(DateTime64(6, 'UTC')) CODEC(ZSTD(3)),
    resolution Nullable(String) CODEC(ZSTD(3)),
    silent Bool,
    version UInt64 MATERIALIZED resolved_at IS NOT NULL,  -- a redelivered firing does not undo its resolution
    ingested_at DateTime64(3, 'UTC') DEFAULT now64(3) CODEC(ZSTD(3)),

    INDEX by_run run_id TYPE bloom_filter(0.001) GRANULARITY 1
)
ENGINE = ReplacingMergeTree(version)
ORDER BY (rule, alert_id)
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1, old_parts_lifetime = 10;

CREATE TABLE IF NOT EXISTS aer_store.metrics
(
    window_size LowCardinality(String),
    window_start Nullable(DateTime64(6, 'UTC')) CODEC(ZSTD(3)),
    key_start DateTime('UTC') MATERIALIZED toDateTime(ifNull(window_start, toDateTime64(0, 6, 'UTC')), 'UTC') CODEC(ZSTD(3)),
    agent LowCardinality(String),
    agent_version Nullable(String) CODEC(ZSTD(3)),
    model Nullable(String) CODEC(ZSTD(3)),
    prompt_version Nullable(String) CODEC(ZSTD(3)),
    key_group UInt64 MATERIALIZED
        sipHash64(ifNull(agent_version, ''), ifNull(model, ''), ifNull(prompt_version, ''), toUInt8(window_start IS NULL)),
    source LowCardinality(String),
    part UInt64 CODEC(ZSTD(3)),
    version UInt64 CODEC(ZSTD(3)),
    runs UInt64 CODEC(ZSTD(3)),
    failed_runs UInt64 CODEC(ZSTD(3)),
    replanned_runs UInt64 CODEC(ZSTD(3)),
    looped_runs UInt64 CODEC(ZSTD(3)),
    assessed_runs Int64 CODEC(ZSTD(3)),
    outcome_nanos Int64 CODEC(ZSTD(3)),
    steps UInt64 CODEC(ZSTD(3)),
    tool_calls UInt64 CODEC(ZSTD(3)),
    tool_errors UInt64 CODEC(ZSTD(3)),
    tools Map(String, UInt64) CODEC(ZSTD(3)),
    verdicts UInt64 CODEC(ZSTD(3)),
    evidence UInt64 CODEC(ZSTD(3)),
    alternatives UInt64 CODEC(ZSTD(3)),
    runs_with_confidence UInt64 CODEC(ZSTD(3)),
    confidence_nanos UInt64 CODEC(ZSTD(3)),
    tokens_input UInt64 CODEC(ZSTD(3)),
    tokens_output UInt64 CODEC(ZSTD(3)),
    cost_nanos UInt64 CODEC(ZSTD(3)),
    latency Map(String, UInt64) CODEC(ZSTD(3)),
    ingested_at DateTime64(3, 'UTC') DEFAULT now64(3) CODEC(ZSTD(3)),

    INDEX by_start window_start TYPE minmax GRANULARITY 1
)
ENGINE = ReplacingMergeTree(version)
ORDER BY (window_size, key_start, agent, key_group, source, part)
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1, old_parts_lifetime = 10;

CREATE OR REPLACE VIEW aer.alerts AS
SELECT
    alert_id, rule, severity, message, run_id, investigation_id, step_ids,
    agent, agent_version, model, prompt_version, raised_at, resolved_at, resolution, silent, ingested_at
FROM aer_store.alerts FINAL;

-- Adds up each window's sources and parts. A latency bucket stands for its midpoint, which is within 1% of every duration in it.
CREATE OR REPLACE VIEW aer.metrics AS
WITH
    sumMap(m.latency) AS buckets,
    arrayMap(n -> 2 * pow(1.02, toInt32OrZero(n)) / 2.02, mapKeys(buckets)) AS midpoints,
    arrayReduce('quantilesExactWeighted(0.5, 0.95, 0.99)', midpoints, mapValues(buckets)) AS latencies
SELECT
    window_size, window_start, agent, agent_version, model, prompt_version,
    sum(m.runs) AS runs,
    sum(m.failed_runs) AS failed_runs,
    sum(m.assessed_runs) AS assessed_runs,
    sum(m.outcome_nanos) / 1e9 / nullIf(assessed_runs, 0) AS outcome_rate,
    sum(m.replanned_runs) AS replanned_runs,
    replanned_runs / nullIf(runs, 0) AS replan_rate,
    sum(m.looped_runs) AS looped_runs,
    looped_runs / nullIf(runs, 0) AS loop_rate,
    sum(m.steps) AS steps,
    steps / nullIf(runs, 0) AS mean_steps,
    sum(m.tool_calls) AS tool_calls,
    sum(m.tool_errors) AS tool_errors,
    tool_errors / nullIf(tool_calls, 0) AS tool_error_rate,
    sumMap(m.tools) AS tool_mix,
    sum(m.verdicts) AS verdicts,
    sum(m.runs_with_confidence) AS runs_with_confidence,
    sum(m.confidence_nanos) / 1e9 / nullIf(runs_with_confidence, 0) AS mean_confidence,
    sum(m.evidence) / nullIf(verdicts, 0) AS mean_evidence_length,
    sum(m.alternatives) / nullIf(verdicts, 0) AS mean_hypotheses_rejected,
    sum(m.tokens_input) AS tokens_input,
    sum(m.tokens_output) AS tokens_output,
    sum(m.cost_nanos) / 1e9 AS cost,
    if(empty(buckets), NULL, round(latencies[1], 6)) AS latency_p50_ms,
    if(empty(buckets), NULL, round(latencies[2], 6)) AS latency_p95_ms,
    if(empty(buckets), NULL, round(latencies[3], 6)) AS latency_p99_ms
FROM aer_store.metrics AS m FINAL
GROUP BY window_size, window_start, agent, agent_version, model, prompt_version;
