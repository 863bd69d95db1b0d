-- One row for each run and each set that it is in now.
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
