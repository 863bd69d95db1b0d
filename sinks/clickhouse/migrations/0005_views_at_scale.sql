-- The same columns and rows as before, for less work.

-- All of a run's events have the same agent and start. Joining on them too lets a filter on either skip amendments.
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
        e.agent AS agent,
        e.run_started_at AS run_started_at,
        argMax(e.intent, e.seq) AS intent,  -- argMax passes over nulls, so each field has its latest value
        argMax(e.observation, e.seq) AS observation,
        argMax(e.inference, e.seq) AS inference
    FROM aer_store.current_events AS e
    WHERE e.kind = 'amended'
    GROUP BY e.run_id, e.step_id, e.agent, e.run_started_at
) AS a ON a.run_id = s.run_id AND a.step_id = s.step_id
    AND a.agent = s.agent AND a.run_started_at IS NOT DISTINCT FROM s.run_started_at
WHERE s.kind = 'step';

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
        run_id, step_id, call_position, agent, run_started_at,
        argMax(call_output, seq) AS output,
        argMax(call_error, seq) AS error,
        argMax(call_duration_ms, seq) AS duration_ms,
        argMax(late.output_digest, seq) AS output_digest
    FROM aer_store.calls AS late
    WHERE kind = 'amended'
    GROUP BY run_id, step_id, call_position, agent, run_started_at
) AS a ON a.run_id = c.run_id AND a.step_id = c.step_id AND a.call_position = c.call_position
    AND a.agent = c.agent AND a.run_started_at IS NOT DISTINCT FROM c.run_started_at
WHERE c.kind = 'step';

-- The latest for each run, name and assessor. One with no time, as from an import, yields to any that has one.
-- Each body is parsed once, and none is held in memory unless the reason or the attributes are asked for.
CREATE OR REPLACE VIEW aer.assessments AS
WITH
    JSONExtract(e.body, 'Tuple(name String, assessor String, value Float64)') AS parsed,
    concat(ifNull(toString(e.time), ''), ' ', e.event_id) AS recency  -- argMax is far quicker on text than on a tuple
SELECT
    e.run_id AS run_id,
    parsed.1 AS name,
    argMax(parsed.3, recency) AS value,
    parsed.2 AS assessor,
    JSONExtract(argMax(e.body, recency), 'reason', 'Nullable(String)') AS reason,
    JSONExtract(argMax(e.body, recency), 'attributes', 'Nullable(String)') AS attributes,
    max(e.time) AS time
FROM aer_store.current_events AS e
WHERE e.kind = 'assessment'
GROUP BY run_id, name, assessor;
