-- The tables of release 0e9b095, whose stores are at migration 11. They are private: analysts use ../views.
--
-- Keys hold only what can never change. key_day is the day the run started, or 1970-01-01 when that is
-- unknown. Runs made from OTLP spans learn their agent and start last, so their keys use constants.
-- Inserts are synced to disk, because the spool or the Kafka offset is released as soon as one returns.
-- With old_parts_lifetime = 0 a replaced part is deleted at once, so that what is erased leaves the disk.

CREATE TABLE IF NOT EXISTS aer_store.events
(
    kind LowCardinality(String),
    key_day Date MATERIALIZED if(origin = 'otlp', toDate(0), ifNull(toDate(run_started_at), toDate(0))),
    key_agent LowCardinality(String) MATERIALIZED if(origin = 'otlp', '', ifNull(agent, '')),
    run_id String CODEC(ZSTD(3)),  -- '' for an event about no run
    seq Int64 CODEC(ZSTD(3)),  -- -1 for an event outside the chain
    event_id String CODEC(ZSTD(3)),
    revision UInt64 DEFAULT 0 CODEC(ZSTD(3)),  -- for revisable steps, such as those made from spans; their key has seq -1
    investigation_id Nullable(String) CODEC(ZSTD(3)),
    time Nullable(DateTime64(6, 'UTC')) CODEC(Delta, ZSTD(3)),
    run_started_at Nullable(DateTime64(6, 'UTC')) CODEC(ZSTD(3)),
    agent LowCardinality(Nullable(String)),
    agent_version LowCardinality(Nullable(String)),
    model LowCardinality(Nullable(String)),
    prompt_version LowCardinality(Nullable(String)),
    origin LowCardinality(String),
    backfill Bool,
    hash_version UInt8,
    prev_hash Nullable(String) CODEC(ZSTD(3)),
    hash String CODEC(ZSTD(3)),
    ingested_at DateTime64(3, 'UTC') DEFAULT now64(3) CODEC(ZSTD(3)),

    -- Steps and their amendments are most of the data and most of the questions, so they have columns.
    step_id Nullable(String) CODEC(ZSTD(3)),
    sequence Nullable(UInt64) CODEC(ZSTD(3)),
    plan_version Nullable(UInt64) CODEC(ZSTD(3)),
    intent Nullable(String) CODEC(ZSTD(3)),
    observation Nullable(String) CODEC(ZSTD(3)),
    inference Nullable(String) CODEC(ZSTD(3)),
    reasoning_source LowCardinality(Nullable(String)),
    user_message Nullable(String) CODEC(ZSTD(3)),
    agent_message Nullable(String) CODEC(ZSTD(3)),
    said_intent Bool,  -- the agent's message is the intent, word for word, and is not stored again
    error Nullable(String) CODEC(ZSTD(3)),
    tokens_input Nullable(UInt64) CODEC(ZSTD(3)),
    tokens_output Nullable(UInt64) CODEC(ZSTD(3)),
    cost Nullable(Float64) CODEC(ZSTD(3)),
    duration_ms Nullable(Float64) CODEC(ZSTD(3)),
    call_position Array(UInt64) CODEC(ZSTD(3)),
    call_tool Array(LowCardinality(Nullable(String))),
    call_input Array(Nullable(String)) CODEC(ZSTD(3)),
    call_output Array(Nullable(String)) CODEC(ZSTD(3)),
    call_error Array(Nullable(String)) CODEC(ZSTD(3)),
    call_duration_ms Array(Nullable(Float64)) CODEC(ZSTD(3)),
    spans String CODEC(ZSTD(3)),  -- a JSON array, or ''

    -- Whatever has no column, as JSON, including fields that a newer producer added.
    body String CODEC(ZSTD(3)),  -- of the payload
    envelope String CODEC(ZSTD(3)),  -- of the event around it, or ''

    -- For each call, the SHA-256 of an output that retention has dropped. Empty until then.
    expired_output Array(Nullable(String)) CODEC(ZSTD(3)),
    -- A run made from spans is revised as they arrive. A retracted row covers an event that the run no longer has.
    retracted Bool DEFAULT false,

    INDEX by_run run_id TYPE bloom_filter(0.001) GRANULARITY 1,
    INDEX by_investigation investigation_id TYPE bloom_filter(0.001) GRANULARITY 1,
    INDEX by_agent agent TYPE set(100) GRANULARITY 1,
    INDEX by_start run_started_at TYPE minmax GRANULARITY 1,
    INDEX by_time time TYPE minmax GRANULARITY 1
)
ENGINE = ReplacingMergeTree(revision)
PARTITION BY toYYYYMM(key_day)
ORDER BY (kind, key_day, key_agent, run_id, seq, event_id)
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1, min_bytes_for_wide_part = 67108864,
    min_rows_to_fsync_after_merge = 1, old_parts_lifetime = 0;

CREATE TABLE IF NOT EXISTS aer_store.runs
(
    key_day Date MATERIALIZED if(origin = 'otlp', toDate(0), ifNull(toDate(started_at), toDate(0))),
    run_id String CODEC(ZSTD(3)),
    version UInt64 CODEC(ZSTD(3)),
    investigation_id String CODEC(ZSTD(3)),
    agent LowCardinality(String),
    agent_version LowCardinality(Nullable(String)),
    model LowCardinality(Nullable(String)),
    prompt_version LowCardinality(Nullable(String)),
    origin LowCardinality(String),
    source LowCardinality(Nullable(String)),
    parent_run_id Nullable(String) CODEC(ZSTD(3)),
    task Nullable(String) CODEC(ZSTD(3)),
    labels Map(String, String) CODEC(ZSTD(3)),
    delegated_by Nullable(String) CODEC(ZSTD(3)),
    status LowCardinality(String),
    error Nullable(String) CODEC(ZSTD(3)),
    started_at Nullable(DateTime64(6, 'UTC')) CODEC(ZSTD(3)),
    last_event_at Nullable(DateTime64(6, 'UTC')) CODEC(ZSTD(3)),
    ended_at Nullable(DateTime64(6, 'UTC')) CODEC(ZSTD(3)),
    duration_ms Nullable(Float64) CODEC(ZSTD(3)),
    event_count UInt64 CODEC(ZSTD(3)),
    missing_events UInt64 CODEC(ZSTD(3)),
    step_count UInt64 CODEC(ZSTD(3)),
    reasoned_step_count UInt64 CODEC(ZSTD(3)),
    tool_call_count UInt64 CODEC(ZSTD(3)),
    tool_error_count UInt64 CODEC(ZSTD(3)),
    plan_count UInt64 CODEC(ZSTD(3)),
    tools Array(LowCardinality(String)) CODEC(ZSTD(3)),
    tokens_input Nullable(UInt64) CODEC(ZSTD(3)),
    tokens_output Nullable(UInt64) CODEC(ZSTD(3)),
    cost Nullable(Float64) CODEC(ZSTD(3)),
    category Nullable(String) CODEC(ZSTD(3)),
    summary Nullable(String) CODEC(ZSTD(3)),
    confidence Nullable(Float64) CODEC(ZSTD(3)),
    evidence_count Nullable(UInt64) CODEC(ZSTD(3)),
    alternatives_count Nullable(UInt64) CODEC(ZSTD(3)),
    ingested_at DateTime64(3, 'UTC') DEFAULT now64(3) CODEC(ZSTD(3)),

    INDEX by_run run_id TYPE bloom_filter(0.001) GRANULARITY 1,
    INDEX by_investigation investigation_id TYPE bloom_filter(0.001) GRANULARITY 1,
    INDEX by_start started_at TYPE minmax GRANULARITY 1
)
ENGINE = ReplacingMergeTree(version)
PARTITION BY toYYYYMM(key_day)
ORDER BY (key_day, run_id)
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1, old_parts_lifetime = 0;

CREATE TABLE IF NOT EXISTS aer_store.dead_letters
(
    dead_letter_id String,
    source LowCardinality(String),
    position String,
    reason String CODEC(ZSTD(3)),
    key Nullable(String),
    value String CODEC(ZSTD(3)),
    failed_at DateTime64(6, 'UTC'),
    ingested_at DateTime64(3, 'UTC') DEFAULT now64(3)
)
ENGINE = ReplacingMergeTree
ORDER BY dead_letter_id
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1, old_parts_lifetime = 0;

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
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1, old_parts_lifetime = 0;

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
    -- Both are keyed by a JSON array of evaluator, name and version.
    scored_runs Map(String, Int64) CODEC(ZSTD(3)),
    score_millionths Map(String, Int64) CODEC(ZSTD(3)),

    INDEX by_start window_start TYPE minmax GRANULARITY 1
)
ENGINE = ReplacingMergeTree(version)
ORDER BY (window_size, key_start, agent, key_group, source, part)
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1, old_parts_lifetime = 10;

-- Tombstones. They hold the SHA-256 of each id, since an id may itself be personal. Rows are never removed.
CREATE TABLE IF NOT EXISTS aer_store.erasures
(
    kind LowCardinality(String),  -- 'investigation' or 'run'
    digest String,
    investigation_digest String,
    requested_by Nullable(String),
    reason Nullable(String),
    erased_at DateTime64(6, 'UTC')
)
ENGINE = MergeTree
ORDER BY digest
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1, old_parts_lifetime = 10;

-- The runs that one pass of retention has chosen, so that every table loses the same ones.
CREATE TABLE IF NOT EXISTS aer_store.expiring (pass String, run_id String)
ENGINE = MergeTree
PARTITION BY pass
ORDER BY run_id
SETTINGS old_parts_lifetime = 10;
