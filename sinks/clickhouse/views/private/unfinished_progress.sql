-- The progress events of steps that are still open, or whose process died.
-- All of a run's events have the same investigation, agent and start. Joining on them too lets a filter on any of them
-- reach the table.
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
