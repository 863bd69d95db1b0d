-- One row for each saved output. Its task is its own, or else its run's.
-- Artifact events also hold what happened to a branch, and a policy's choice: see branches.sql and choices.sql.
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
    if(a.origin = 'replay' AND a.agent = 'aer.pairs', 'pairs', a.origin) AS origin,
    a.seq AS seq
FROM aer_store.current_events AS a
ANY LEFT JOIN
(
    SELECT run_id, JSONExtract(body, 'task', 'Nullable(String)') AS task
    FROM aer_store.current_events
    WHERE kind = 'started' AND run_id IN (SELECT run_id FROM aer_store.current_events WHERE kind = 'artifact')
) AS s ON s.run_id = a.run_id
WHERE a.kind = 'artifact' AND NOT JSONHas(a.body, 'branching') AND NOT JSONHas(a.body, 'choice');
