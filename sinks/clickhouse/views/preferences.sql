-- One row for each comparison of two artifacts. One with a side that is no stored artifact is unmatched, and makes no
-- pair.
CREATE OR REPLACE VIEW aer.preferences AS
WITH saved AS (SELECT JSONExtractString(a.body, 'artifact_id') FROM aer_store.events AS a WHERE a.kind = 'artifact')
SELECT
    event_id AS preference_id,
    JSONExtract(body, 'task', 'Nullable(String)') AS task,
    JSONExtractString(body, 'artifact_a') AS artifact_a,
    JSONExtractString(body, 'artifact_b') AS artifact_b,
    JSONExtractString(body, 'winner') AS winner,
    JSONExtractString(body, 'assessor') AS assessor,
    JSONExtract(body, 'reason', 'Nullable(String)') AS reason,
    time,
    if(artifact_a IN saved AND artifact_b IN saved, NULL, 'no such artifact') AS unmatched
FROM aer_store.current_events
WHERE kind = 'preference';
