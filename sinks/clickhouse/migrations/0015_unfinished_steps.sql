-- A step that is still open, or whose process died, is made from its progress events.
-- All of a run's events have the same investigation, agent and start. Joining or grouping on them too lets a filter on
-- any of them reach the table.

CREATE OR REPLACE VIEW aer_store.unfinished_progress AS
SELECT p.*
FROM aer_store.current_events AS p
LEFT ANTI JOIN
(
    SELECT run_id, step_id, investigation_id, agent, run_started_at
    FROM aer_store.current_events
    WHERE kind = 'step' AND position(body, 'progress_count') > 0
) AS s ON s.run_id = p.run_id AND s.step_id = p.step_id AND s.investigation_id = p.investigation_id
    AND s.agent = p.agent AND s.run_started_at IS NOT DISTINCT FROM p.run_started_at
WHERE p.kind = 'progress';

CREATE OR REPLACE VIEW aer_store.unamended_steps AS
SELECT
    e.run_id AS run_id, e.investigation_id AS investigation_id, e.step_id AS step_id,
    e.agent AS agent, e.run_started_at AS run_started_at,
    e.agent_version AS agent_version, e.model AS model, e.prompt_version AS prompt_version,
    e.sequence AS sequence, e.plan_version AS plan_version, e.time AS time, e.seq AS seq,
    e.intent AS intent, e.observation AS observation, e.inference AS inference,
    e.reasoning_source AS reasoning_source,
    arrayMap(tool -> assumeNotNull(tool), e.call_tool) AS tools,
    e.user_message AS user_message,
    if(e.said_intent, e.intent, e.agent_message) AS agent_message,
    e.error AS error, e.tokens_input AS tokens_input, e.tokens_output AS tokens_output, e.cost AS cost,
    e.duration_ms AS duration_ms,
    JSONExtract(e.body, 'attributes', 'Nullable(String)') AS attributes,
    JSONExtract(e.body, 'branch', 'Nullable(String)') AS branch,
    true AS finished
FROM aer_store.current_events AS e
WHERE e.kind = 'step'
UNION ALL
SELECT  -- argMax passes over nulls, so each field has its latest value
    p.run_id, p.investigation_id, p.step_id,
    p.agent, p.run_started_at,
    p.agent_version, p.model, p.prompt_version,
    any(p.sequence), any(p.plan_version), max(p.time), min(p.seq),
    argMax(p.intent, p.seq), argMax(p.observation, p.seq), argMax(p.inference, p.seq),
    toLowCardinality(toNullable(if(countIf(p.intent != '' OR p.observation != '' OR p.inference != '') > 0, 'reported', 'absent'))),
    arrayMap(call -> assumeNotNull(call.2), arraySort(groupUniqArrayArray(arrayZip(p.call_position, p.call_tool)))),
    argMax(p.user_message, p.seq),
    argMax(if(p.said_intent, p.intent, p.agent_message), p.seq),
    argMax(p.error, p.seq), argMax(p.tokens_input, p.seq), argMax(p.tokens_output, p.seq), argMax(p.cost, p.seq),
    NULL,
    argMax(JSONExtract(p.body, 'attributes', 'Nullable(String)'), p.seq),
    any(JSONExtract(p.body, 'branch', 'Nullable(String)')),
    false
FROM aer_store.unfinished_progress AS p
GROUP BY p.run_id, p.investigation_id, p.step_id, p.agent, p.run_started_at, p.agent_version, p.model, p.prompt_version;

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
    s.tools AS tools,
    s.user_message AS user_message,
    s.agent_message AS agent_message,
    s.error AS error,
    s.tokens_input AS tokens_input,
    s.tokens_output AS tokens_output,
    s.cost AS cost,
    s.duration_ms AS duration_ms,
    s.attributes AS attributes,
    s.time AS time,
    s.seq AS seq,
    s.agent AS agent,
    s.agent_version AS agent_version,
    s.model AS model,
    s.prompt_version AS prompt_version,
    s.run_started_at AS run_started_at,
    s.branch AS branch,
    s.finished AS finished
FROM aer_store.unamended_steps AS s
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
    AND a.agent = s.agent AND a.run_started_at IS NOT DISTINCT FROM s.run_started_at;

CREATE OR REPLACE VIEW aer_store.unamended_calls AS
SELECT
    run_id, investigation_id, step_id, agent, run_started_at, agent_version, model, prompt_version, call_position,
    sequence, time, call_tool, call_input, call_output, call_error, call_duration_ms, input_digest, output_digest
FROM aer_store.calls
WHERE kind = 'step'
UNION ALL
SELECT  -- a progress has at most one call
    p.run_id, p.investigation_id, p.step_id, p.agent, p.run_started_at, p.agent_version, p.model, p.prompt_version,
    p.call_position[1] AS at,
    any(p.sequence), max(p.time), toLowCardinality(argMax(p.call_tool[1], p.seq)),
    argMax(p.call_input[1], p.seq), argMax(p.call_output[1], p.seq), argMax(p.call_error[1], p.seq),
    argMax(p.call_duration_ms[1], p.seq),
    argMax(JSONExtract(p.body, 'tool_calls', 1, 'input_digest', 'Nullable(String)'), p.seq),
    argMax(coalesce(p.expired_output[1], JSONExtract(p.body, 'tool_calls', 1, 'output_digest', 'Nullable(String)')), p.seq)
FROM aer_store.unfinished_progress AS p
WHERE notEmpty(p.call_position)
GROUP BY
    p.run_id, p.investigation_id, p.step_id, p.agent, p.run_started_at, p.agent_version, p.model, p.prompt_version, at;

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
FROM aer_store.unamended_calls AS c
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
    AND a.agent = c.agent AND a.run_started_at IS NOT DISTINCT FROM c.run_started_at;
