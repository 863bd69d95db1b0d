-- Every assessment's event, with the run that it applies to. given_id is the id that the event has.
--
-- An investigation's id means its only run, its only top-level run, or the only one that had started by then.
-- stream_processors/investigations.py has the same rule. An id that means no run is left as it is, and is unmatched.
--
-- A filter from outside cannot narrow the set that tells the two kinds of id apart, so the ids to read are a parameter,
-- and [] means all. The set holds hashes, which halves its cost. Events are read without FINAL, so one may appear twice.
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
        WHERE investigation_id IN not_runs AND origin != 'replay'
        GROUP BY investigation_id
        SETTINGS do_not_merge_across_partitions_select_final = 1
    ) AS runs ON runs.investigation_id = given_id
);

-- The latest for each run, name and assessor, unless that is a withdrawal. One with no time, as from an import, yields
-- to any that has one. Each body is parsed once, and none is held in memory unless the reason or attributes are wanted.
CREATE OR REPLACE VIEW aer_store.standing_assessments AS
WITH
    JSONExtract(e.body, 'Tuple(name String, assessor String, value Float64, withdrawn Bool)') AS parsed,
    concat(ifNull(toString(e.time), ''), ' ', e.event_id) AS recency  -- argMax is far quicker on text than on a tuple
SELECT
    e.run_id AS run_id,
    parsed.1 AS name,
    argMax(parsed.3, recency) AS value,
    parsed.2 AS assessor,
    JSONExtract(argMax(e.body, recency), 'reason', 'Nullable(String)') AS reason,
    JSONExtract(argMax(e.body, recency), 'attributes', 'Nullable(String)') AS attributes,
    max(e.time) AS time,
    any(e.unmatched) AS unmatched
FROM aer_store.assessment_events(given_ids = {given_ids:Array(String)}) AS e
GROUP BY run_id, name, assessor
HAVING NOT argMax(parsed.4, recency);

CREATE OR REPLACE VIEW aer.assessments AS SELECT * FROM aer_store.standing_assessments(given_ids = []);

-- Every assessment and withdrawal, including those that a later one has replaced.
CREATE OR REPLACE VIEW aer.assessment_history AS
SELECT
    run_id,
    JSONExtractString(body, 'name') AS name,
    if(withdrawn, NULL, JSONExtract(body, 'value', 'Float64')) AS value,
    JSONExtractString(body, 'assessor') AS assessor,
    JSONExtract(body, 'reason', 'Nullable(String)') AS reason,
    JSONExtract(body, 'attributes', 'Nullable(String)') AS attributes,
    time,
    JSONExtract(body, 'withdrawn', 'Bool') AS withdrawn,
    given_id,
    event_id
FROM (SELECT DISTINCT run_id, given_id, event_id, time, body FROM aer_store.assessment_events(given_ids = []));

-- A preference with a side that is no stored artifact makes no pair.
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
