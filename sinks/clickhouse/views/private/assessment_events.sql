-- Every assessment's event, with the run that it applies to. given_id is the id that the event has.
--
-- An investigation's id means its only run, its only top-level run, or the only one that had started by then. The
-- Outcomes stage has the same rule. An id that means no run is left as it is, and is unmatched.
--
-- A filter from outside cannot narrow the set that tells the two kinds of id apart, so the ids to read are a parameter,
-- and [] means all. The set holds hashes, which halves its cost. Events are read without FINAL, so one may appear
-- twice.
CREATE OR REPLACE VIEW aer_store.assessment_events AS
WITH
    {given_ids:Array(String)} AS wanted,
    given AS (
        SELECT run_id AS given_id, event_id, time, body FROM aer_store.events
        WHERE kind = 'assessment' AND (empty(wanted) OR run_id IN wanted)
    ),
    (
        SELECT groupUniqArray(given_id) FROM given
        WHERE cityHash64(given_id) NOT IN (SELECT cityHash64(run_id) FROM aer_store.runs WHERE empty(wanted) OR run_id IN wanted)
    ) AS not_runs
SELECT
    if(means_first, first.3, given_id) AS run_id, given_id, event_id, time, body,
    multiIf(means_first OR given_id NOT IN not_runs, NULL, members > 1, 'several runs', 'no such run') AS unmatched
FROM
(
    SELECT
        given_id, event_id, time, body, members, first,
        members = 1 OR first.1 != second.1
            OR ifNull(first.2 <= toUnixTimestamp64Micro(time) AND toUnixTimestamp64Micro(time) < second.2, false) AS means_first
    FROM given
    LEFT JOIN
    (
        SELECT investigation_id, count() AS members, earliest[1] AS first, earliest[2] AS second,
            groupArraySorted(2)((parent_run_id IS NOT NULL, ifNull(toUnixTimestamp64Micro(started_at), 0), run_id)) AS earliest
        FROM aer_store.runs FINAL
        WHERE investigation_id IN not_runs AND origin NOT IN ('replay', 'pairs')
        GROUP BY investigation_id
        SETTINGS do_not_merge_across_partitions_select_final = 1
    ) AS runs ON runs.investigation_id = given_id
);
