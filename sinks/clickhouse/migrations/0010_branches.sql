-- An artifact event holds an output, or what happened to a branch, or a policy's choice. Each has a view.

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
    s.run_started_at AS run_started_at,
    JSONExtract(s.body, 'branch', 'Nullable(String)') AS branch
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

CREATE OR REPLACE VIEW aer.artifacts AS
SELECT
    a.run_id AS run_id,
    a.investigation_id AS investigation_id,
    JSONExtractString(a.body, 'artifact_id') AS artifact_id,
    JSONExtract(a.body, 'name', 'Nullable(String)') AS name,
    JSONExtract(a.body, 'content', 'Nullable(String)') AS content,
    JSONExtract(a.body, 'media_type', 'Nullable(String)') AS media_type,
    JSONExtract(a.body, 'step_id', 'Nullable(String)') AS step_id,
    JSONExtract(a.body, 'branch', 'Nullable(String)') AS branch,
    JSONExtract(a.body, 'attributes', 'Nullable(String)') AS attributes,
    a.time AS time,
    coalesce(JSONExtract(a.body, 'task', 'Nullable(String)'), s.task) AS task,
    a.agent AS agent,
    a.origin AS origin,
    a.seq AS seq
FROM aer_store.current_events AS a
ANY LEFT JOIN
(
    SELECT run_id, JSONExtract(body, 'task', 'Nullable(String)') AS task
    FROM aer_store.current_events
    WHERE kind = 'started' AND run_id IN (SELECT run_id FROM aer_store.current_events WHERE kind = 'artifact')
) AS s ON s.run_id = a.run_id
WHERE a.kind = 'artifact' AND NOT JSONHas(a.body, 'branching') AND NOT JSONHas(a.body, 'choice');

-- A tuple keeps the nulls of the latest decision, which argMax would pass over.
CREATE OR REPLACE VIEW aer.branches AS
SELECT
    b.run_id AS run_id,
    any(b.investigation_id) AS investigation_id,
    b.branch_id AS branch_id,
    anyIf(JSONExtract(b.body, 'branching', 'parent_branch', 'Nullable(String)'), b.action = 'fork') AS parent_branch_id,
    anyIf(JSONExtract(b.body, 'name', 'Nullable(String)'), b.action = 'fork') AS name,
    anyIf(JSONExtract(b.body, 'step_id', 'Nullable(String)'), b.action = 'fork') AS step_id,
    transform(argMax(b.action, b.seq), ['keep', 'reject', 'fail'], ['kept', 'rejected', 'failed'], 'open') AS status,
    argMax(tuple(JSONExtract(b.body, 'branching', 'reason', 'Nullable(String)')), b.seq).1 AS reason,
    argMax(tuple(JSONExtract(b.body, 'branching', 'score', 'Nullable(Float64)')), b.seq).1 AS score,
    argMax(tuple(JSONExtract(b.body, 'branching', 'evaluator', 'Nullable(String)')), b.seq).1 AS evaluator,
    anyIf(JSONExtract(b.body, 'attributes', 'Nullable(String)'), b.action = 'fork') AS attributes,
    any(b.agent) AS agent,
    any(b.origin) AS origin,
    minIf(b.time, b.action = 'fork') AS forked_at,
    maxIf(b.time, b.action != 'fork') AS decided_at
FROM
(
    SELECT
        run_id, investigation_id, agent, origin, seq, time, body,
        JSONExtractString(body, 'branch') AS branch_id,
        JSONExtractString(body, 'branching', 'action') AS action
    FROM aer_store.current_events
    WHERE kind = 'artifact' AND action IN ('fork', 'keep', 'reject', 'fail')
) AS b
GROUP BY b.run_id, b.branch_id;

CREATE OR REPLACE VIEW aer.choices AS
SELECT
    run_id,
    investigation_id,
    JSONExtractString(body, 'artifact_id') AS choice_id,
    seq,
    JSONExtract(body, 'step_id', 'Nullable(String)') AS step_id,
    JSONExtract(body, 'branch', 'Nullable(String)') AS branch,
    JSONExtractString(body, 'choice', 'policy') AS policy,
    JSONExtract(body, 'choice', 'version', 'Nullable(String)') AS version,
    JSONExtractString(body, 'choice', 'option') AS option,
    JSONExtract(body, 'choice', 'probability', 'Nullable(Float64)') AS probability,
    JSONExtract(body, 'choice', 'probabilities', 'Map(String, Float64)') AS probabilities,
    JSONExtract(body, 'choice', 'context', 'Nullable(String)') AS context,
    agent,
    origin,
    time
FROM aer_store.current_events
WHERE kind = 'artifact' AND JSONHas(body, 'choice');
