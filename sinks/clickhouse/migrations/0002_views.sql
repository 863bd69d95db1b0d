-- The public views. They need no FINAL and hold no duplicates; docs/sql.md describes each column.

-- Every view of events reads through this one. A row never changes partition, so FINAL need not look across them.
CREATE OR REPLACE VIEW aer_store.current_events AS
SELECT * FROM aer_store.events FINAL
SETTINGS do_not_merge_across_partitions_select_final = 1;

CREATE OR REPLACE VIEW aer.runs AS
SELECT
    run_id, investigation_id, parent_run_id, task, agent, agent_version, model, prompt_version, status,
    started_at, ended_at, last_event_at, duration_ms,
    step_count, reasoned_step_count, tool_call_count, tool_error_count, plan_count, tools,
    tokens_input, tokens_output, cost,
    category, summary, confidence, evidence_count, alternatives_count,
    error, delegated_by, labels, origin, source, event_count, missing_events
FROM aer_store.runs FINAL
SETTINGS do_not_merge_across_partitions_select_final = 1;

-- Running while any run is. After that, it has the status of its latest top-level run.
CREATE OR REPLACE VIEW aer.investigations AS
SELECT
    r.investigation_id AS investigation_id,
    count() AS run_count,
    sum(r.step_count) AS step_count,
    if(countIf(r.status = 'running') > 0, 'running',
       argMax(r.status, (r.parent_run_id IS NULL, ifNull(toUnixTimestamp64Micro(r.started_at), 0), r.run_id))) AS status,
    min(r.started_at) AS started_at,
    max(r.last_event_at) AS last_event_at,
    arraySort(groupUniqArray(r.agent)) AS agents,
    sum(r.tool_call_count) AS tool_call_count,
    sum(r.tokens_input) AS tokens_input,
    sum(r.tokens_output) AS tokens_output,
    round(sum(r.cost), 9) AS cost
FROM aer.runs AS r
GROUP BY r.investigation_id;

CREATE OR REPLACE VIEW aer.steps AS
SELECT
    s.run_id AS run_id,
    assumeNotNull(s.investigation_id) AS investigation_id,
    assumeNotNull(s.step_id) AS step_id,
    assumeNotNull(s.sequence) AS sequence,
    coalesce(a.intent, s.intent) AS intent,
    coalesce(a.observation, s.observation) AS observation,
    coalesce(a.inference, s.inference) AS inference,
    if(coalesce(a.intent, a.observation, a.inference) IS NULL, assumeNotNull(s.reasoning_source), 'reported')
        AS reasoning_source,
    s.plan_version AS plan_version,
    arrayMap(tool -> assumeNotNull(tool), s.call_tool) AS tools,
    s.user_message AS user_message,
    if(s.said_intent, s.intent, s.agent_message) AS agent_message,
    s.error AS error,
    s.tokens_input AS tokens_input,
    s.tokens_output AS tokens_output,
    s.cost AS cost,
    s.duration_ms AS duration_ms,
    JSONExtract(s.body, 'attributes', 'Nullable(String)') AS attributes,
    s.time AS time,
    s.seq AS seq,
    s.agent AS agent,
    s.agent_version AS agent_version,
    s.model AS model,
    s.prompt_version AS prompt_version,
    s.run_started_at AS run_started_at
FROM aer_store.current_events AS s
LEFT JOIN
(
    SELECT
        e.run_id AS run_id,
        e.step_id AS step_id,
        argMax(e.intent, e.seq) AS intent,  -- argMax passes over nulls, so each field has its latest value
        argMax(e.observation, e.seq) AS observation,
        argMax(e.inference, e.seq) AS inference
    FROM aer_store.current_events AS e
    WHERE e.kind = 'amended'
    GROUP BY e.run_id, e.step_id
) AS a ON a.run_id = s.run_id AND a.step_id = s.step_id
WHERE s.kind = 'step';

CREATE OR REPLACE VIEW aer_store.calls AS
SELECT
    kind, run_id, investigation_id, step_id, sequence, seq, time,
    agent, agent_version, model, prompt_version, run_started_at,
    call_position, call_tool, call_input, call_output, call_error, call_duration_ms
FROM aer_store.current_events
ARRAY JOIN call_position, call_tool, call_input, call_output, call_error, call_duration_ms;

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
    c.run_started_at AS run_started_at
FROM aer_store.calls AS c
LEFT JOIN
(
    SELECT
        run_id, step_id, call_position,
        argMax(call_output, seq) AS output,
        argMax(call_error, seq) AS error,
        argMax(call_duration_ms, seq) AS duration_ms
    FROM aer_store.calls
    WHERE kind = 'amended'
    GROUP BY run_id, step_id, call_position
) AS a ON a.run_id = c.run_id AND a.step_id = c.step_id AND a.call_position = c.call_position
WHERE c.kind = 'step';

CREATE OR REPLACE VIEW aer.plans AS
SELECT
    run_id,
    investigation_id,
    JSONExtract(body, 'plan_version', 'UInt64') AS plan_version,
    JSONExtract(body, 'supersedes', 'Nullable(UInt64)') AS supersedes,
    JSONExtract(body, 'revision_trigger', 'Nullable(String)') AS revision_trigger,
    JSONExtract(body, 'rationale', 'Nullable(String)') AS rationale,
    JSONExtract(body, 'steps_intended', 'Array(String)') AS steps_intended,
    JSONExtract(body, 'attributes', 'Nullable(String)') AS attributes,
    time, seq, agent, agent_version, model, prompt_version, run_started_at
FROM aer_store.current_events
WHERE kind = 'plan';

-- One row a run: its last verdict.
CREATE OR REPLACE VIEW aer.verdicts AS
SELECT
    run_id,
    investigation_id,
    JSONExtract(last.1, 'category', 'Nullable(String)') AS category,
    JSONExtract(last.1, 'summary', 'Nullable(String)') AS summary,
    JSONExtract(last.1, 'confidence', 'Nullable(Float64)') AS confidence,
    JSONExtract(last.1, 'evidence_chain', 'Array(String)') AS evidence_chain,
    JSONExtract(last.1, 'alternatives_rejected',
        'Array(Tuple(hypothesis String, rejected_by Nullable(String), reason Nullable(String)))') AS alternatives_rejected,
    JSONExtract(last.1, 'affected_components', 'Array(String)') AS affected_components,
    JSONExtract(last.1, 'remediation', 'Nullable(String)') AS remediation,
    JSONExtract(last.1, 'attributes', 'Nullable(String)') AS attributes,
    last.2 AS time,
    agent, agent_version, model, prompt_version, run_started_at
FROM
(
    SELECT
        run_id, investigation_id, agent, agent_version, model, prompt_version, run_started_at,
        argMax((body, time), seq) AS last
    FROM aer_store.current_events
    WHERE kind = 'verdict'
    GROUP BY run_id, investigation_id, agent, agent_version, model, prompt_version, run_started_at
);

-- One row a run: why it started, on whose authority, and with what context.
CREATE OR REPLACE VIEW aer.contexts AS
SELECT
    run_id,
    investigation_id,
    JSONExtract(body, 'parent_run_id', 'Nullable(String)') AS parent_run_id,
    JSONExtract(body, 'parent_step_id', 'Nullable(String)') AS parent_step_id,
    JSONExtract(body, 'trigger', 'source', 'Nullable(String)') AS trigger_source,
    JSONExtract(body, 'trigger', 'reference', 'Nullable(String)') AS trigger_reference,
    JSONExtract(body, 'trigger', 'summary', 'Nullable(String)') AS trigger_summary,
    JSONExtract(body, 'trigger', 'severity', 'Nullable(String)') AS trigger_severity,
    JSONExtract(body, 'authority', 'delegated_by', 'Nullable(String)') AS delegated_by,
    JSONExtract(body, 'authority', 'delegation_mechanism', 'Nullable(String)') AS delegation_mechanism,
    JSONExtract(body, 'authority', 'permissions_scope', 'Array(String)') AS permissions_scope,
    JSONExtract(body, 'authority', 'authority_chain', 'Array(Tuple(principal String, type Nullable(String)))')
        AS authority_chain,
    JSONExtract(body, 'context_snapshot', 'retrieval_context', 'sources', 'Array(Tuple(type Nullable(String),
        query Nullable(String), chunks_retrieved Nullable(UInt64), chunk_ids Array(String), total_tokens Nullable(UInt64)))')
        AS retrieval_sources,
    JSONExtract(body, 'context_snapshot', 'system_context', 'Nullable(String)') AS system_context,
    JSONExtract(body, 'system_prompt', 'Nullable(String)') AS system_prompt,
    JSONExtract(body, 'tool_definitions', 'Nullable(String)') AS tool_definitions,
    JSONExtract(body, 'profile', 'Nullable(String)') AS profile,
    JSONExtract(body, 'attributes', 'Nullable(String)') AS attributes,
    agent, agent_version, model, prompt_version, run_started_at
FROM aer_store.current_events
WHERE kind = 'started';

-- The latest for each run, name and assessor. One with no time, as from an import, yields to any that has one.
CREATE OR REPLACE VIEW aer.assessments AS
SELECT
    run_id,
    name,
    JSONExtract(last.1, 'value', 'Float64') AS value,
    assessor,
    JSONExtract(last.1, 'reason', 'Nullable(String)') AS reason,
    JSONExtract(last.1, 'attributes', 'Nullable(String)') AS attributes,
    last.2 AS time
FROM
(
    SELECT
        run_id,
        JSONExtractString(body, 'name') AS name,
        JSONExtractString(body, 'assessor') AS assessor,
        argMax((body, time), (ifNull(toUnixTimestamp64Micro(time), -1), event_id)) AS last
    FROM aer_store.current_events
    WHERE kind = 'assessment'
    GROUP BY run_id, name, assessor
);

CREATE OR REPLACE VIEW aer.artifacts AS
SELECT
    run_id,
    investigation_id,
    JSONExtractString(body, 'artifact_id') AS artifact_id,
    JSONExtract(body, 'name', 'Nullable(String)') AS name,
    JSONExtract(body, 'content', 'Nullable(String)') AS content,
    JSONExtract(body, 'media_type', 'Nullable(String)') AS media_type,
    JSONExtract(body, 'step_id', 'Nullable(String)') AS step_id,
    JSONExtract(body, 'branch', 'Nullable(String)') AS branch,
    JSONExtract(body, 'attributes', 'Nullable(String)') AS attributes,
    time
FROM aer_store.current_events
WHERE kind = 'artifact';

CREATE OR REPLACE VIEW aer.preferences AS
SELECT
    event_id AS preference_id,
    JSONExtract(body, 'task', 'Nullable(String)') AS task,
    JSONExtractString(body, 'artifact_a') AS artifact_a,
    JSONExtractString(body, 'artifact_b') AS artifact_b,
    JSONExtractString(body, 'winner') AS winner,
    JSONExtractString(body, 'assessor') AS assessor,
    JSONExtract(body, 'reason', 'Nullable(String)') AS reason,
    time
FROM aer_store.current_events
WHERE kind = 'preference';

-- Spans nested in steps, and spans received on their own.
CREATE OR REPLACE VIEW aer.spans AS
SELECT
    nullIf(e.run_id, '') AS run_id,
    e.investigation_id AS investigation_id,
    e.step_id AS step_id,
    JSONExtract(span, 'trace_id', 'Nullable(String)') AS trace_id,
    JSONExtractString(span, 'span_id') AS span_id,
    JSONExtract(span, 'parent_span_id', 'Nullable(String)') AS parent_span_id,
    JSONExtractString(span, 'name') AS name,
    JSONExtract(span, 'type', 'Nullable(String)') AS type,
    fromUnixTimestamp64Micro(JSONExtract(span, 'started_at', 'Nullable(Int64)'), 'UTC') AS started_at,
    coalesce(
        JSONExtract(span, 'duration_ms', 'Nullable(Float64)'),
        (JSONExtract(span, 'ended_at', 'Nullable(Int64)') - JSONExtract(span, 'started_at', 'Nullable(Int64)')) / 1000
    ) AS duration_ms,
    JSONExtract(span, 'input', 'Nullable(String)') AS input,
    JSONExtract(span, 'output', 'Nullable(String)') AS output,
    JSONExtract(span, 'error', 'Nullable(String)') AS error,
    JSONExtract(span, 'model', 'Nullable(String)') AS model,
    JSONExtract(span, 'tokens', 'input', 'Nullable(UInt64)') AS tokens_input,
    JSONExtract(span, 'tokens', 'output', 'Nullable(UInt64)') AS tokens_output,
    JSONExtract(span, 'attributes', 'Nullable(String)') AS attributes
FROM aer_store.current_events AS e
ARRAY JOIN if(e.kind = 'span', [e.body], JSONExtractArrayRaw(e.spans)) AS span
WHERE e.kind IN ('step', 'amended', 'span');

CREATE OR REPLACE VIEW aer.events AS
SELECT
    e.event_id AS event_id,
    e.kind AS kind,
    e.run_id AS run_id,
    e.investigation_id AS investigation_id,
    nullIf(e.seq, -1) AS seq,
    e.time AS time,
    e.step_id AS step_id,
    e.body AS details,
    JSONExtract(e.envelope, 'cuts', 'Array(Tuple(path String, size UInt64, sha256 String))') AS cuts,
    agent, agent_version, model, prompt_version, run_started_at, origin, prev_hash, hash, ingested_at
FROM aer_store.current_events AS e;

CREATE OR REPLACE VIEW aer.dead_letters AS
SELECT dead_letter_id, source, position, reason, key, value, length(value) AS size, failed_at
FROM aer_store.dead_letters FINAL;
