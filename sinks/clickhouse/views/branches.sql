-- One row for each branch of a run, with where it forked and the latest decision on it.
-- A tuple keeps the nulls of that decision, which argMax would pass over.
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
