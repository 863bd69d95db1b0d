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

-- A replaced part is deleted at once, so that what is erased leaves the disk. Its successor has been synced by then.
ALTER TABLE aer_store.events MODIFY SETTING old_parts_lifetime = 0;
ALTER TABLE aer_store.runs MODIFY SETTING old_parts_lifetime = 0;
ALTER TABLE aer_store.alerts MODIFY SETTING old_parts_lifetime = 0;
ALTER TABLE aer_store.dead_letters MODIFY SETTING old_parts_lifetime = 0;

-- For each call, the SHA-256 of an output that retention has dropped. Empty until then.
ALTER TABLE aer_store.events ADD COLUMN IF NOT EXISTS expired_output Array(Nullable(String)) CODEC(ZSTD(3));

CREATE OR REPLACE VIEW aer_store.current_events AS
SELECT * FROM aer_store.events FINAL
SETTINGS do_not_merge_across_partitions_select_final = 1;

CREATE OR REPLACE VIEW aer_store.calls AS
SELECT
    kind, run_id, investigation_id, step_id, sequence, seq, time,
    agent, agent_version, model, prompt_version, run_started_at,
    call_position, call_tool, call_input, call_output, call_error, call_duration_ms,
    JSONExtract(body, 'tool_calls', nth, 'input_digest', 'Nullable(String)') AS input_digest,
    coalesce(
        expired_output[nth],
        JSONExtract(body, if(kind = 'step', 'tool_calls', 'results'), nth, 'output_digest', 'Nullable(String)')
    ) AS output_digest
FROM aer_store.current_events
ARRAY JOIN call_position, call_tool, call_input, call_output, call_error, call_duration_ms, arrayEnumerate(call_tool) AS nth;

CREATE OR REPLACE VIEW aer.tool_calls AS
SELECT
    c.run_id AS run_id,
    assumeNotNull(c.investigation_id) AS investigation_id,
    assumeNotNull(c.step_id) AS step_id,
    assumeNotNull(c.call_tool) AS tool,
    c.call_input AS input,
    coalesce(a.output, c.call_output) AS output,
    coalesce(a.error, c.call_error) AS error,
    coalesce(a.duration_ms, c.call_duration_ms) AS duration_ms,
    assumeNotNull(c.sequence) AS sequence,
    c.call_position AS position,
    c.time AS time,
    c.agent AS agent,
    c.agent_version AS agent_version,
    c.model AS model,
    c.prompt_version AS prompt_version,
    c.run_started_at AS run_started_at,
    c.input_digest AS input_digest,
    coalesce(a.output_digest, c.output_digest) AS output_digest
FROM aer_store.calls AS c
LEFT JOIN
(
    SELECT
        run_id, step_id, call_position,
        argMax(call_output, seq) AS output,
        argMax(call_error, seq) AS error,
        argMax(call_duration_ms, seq) AS duration_ms,
        argMax(late.output_digest, seq) AS output_digest
    FROM aer_store.calls AS late
    WHERE kind = 'amended'
    GROUP BY run_id, step_id, call_position
) AS a ON a.run_id = c.run_id AND a.step_id = c.step_id AND a.call_position = c.call_position
WHERE c.kind = 'step';

-- The runs that are in each set now.
CREATE OR REPLACE VIEW aer.pins AS
SELECT run_id, name, JSONExtract(last.1, 'reason', 'Nullable(String)') AS reason, last.2 AS time
FROM
(
    SELECT
        run_id,
        JSONExtractString(body, 'name') AS name,
        argMax((body, time), (ifNull(toUnixTimestamp64Micro(time), -1), event_id)) AS last
    FROM aer_store.current_events
    WHERE kind = 'pin'
    GROUP BY run_id, name
)
WHERE JSONExtractBool(last.1, 'pinned');

CREATE OR REPLACE VIEW aer.erasures AS
SELECT
    investigation_digest,
    uniqExactIf(e.digest, e.kind = 'run') AS run_count,
    argMin(e.requested_by, e.erased_at) AS requested_by,
    argMin(e.reason, e.erased_at) AS reason,
    min(e.erased_at) AS erased_at
FROM aer_store.erasures AS e
GROUP BY investigation_digest;
