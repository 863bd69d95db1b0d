-- Private tables. Analysts use the views in database aer.
--
-- Keys hold only what can never change. key_day is the day the run started, or 1970-01-01 when that is
-- unknown. Runs made from OTLP spans learn their agent and start last, so their keys use constants.
-- Inserts are synced to disk, because the spool or the Kafka offset is released as soon as one returns.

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
    min_rows_to_fsync_after_merge = 1, old_parts_lifetime = 10;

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
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1, old_parts_lifetime = 10;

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
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1, old_parts_lifetime = 10;
