-- The investigations whose id some assessment was given. As a scalar, it is worked out once for a whole query.
-- Large sets here hold hashes, which halves their cost.
CREATE OR REPLACE VIEW aer_store.assessed_investigations AS
SELECT arrayJoin((
    SELECT groupUniqArray(investigation_id) FROM aer_store.runs
    WHERE cityHash64(investigation_id) IN (SELECT cityHash64(run_id) FROM aer_store.events WHERE kind = 'assessment')
        AND investigation_id != run_id
)) AS id;

-- Every assessment's event, with the run that it applies to. given_id is the id that the event has.
--
-- An investigation's id means its only run, its only top-level run, or the only one that had started by then.
-- stream_processors/investigations.py has the same rule. An id that means no run is left as it is, and is unmatched.
--
-- Those given a run's id have a branch of their own, so that a filter on run_id reaches the index. Events are read
-- without FINAL, so one may appear twice.
CREATE OR REPLACE VIEW aer_store.assessment_events AS
WITH given AS (SELECT run_id AS given_id, event_id, time, body FROM aer_store.events WHERE kind = 'assessment')
SELECT
    given_id AS run_id, given_id, event_id, time, body,
    if(cityHash64(given_id) IN (SELECT cityHash64(r.run_id) FROM aer_store.runs AS r), NULL, 'no such run') AS unmatched
FROM given
WHERE given_id NOT IN (SELECT * FROM aer_store.assessed_investigations)
UNION ALL
SELECT if(meant = '', given_id, meant) AS run_id, given_id, event_id, time, body,
    multiIf(meant != '', NULL, members > 1, 'several runs', 'no such run') AS unmatched
FROM
(
    SELECT
        given_id, event_id, time, body, length(earliest) AS members,
        multiIf(
            given_id IN (SELECT run_id FROM aer_store.runs WHERE run_id IN (SELECT * FROM aer_store.assessed_investigations)), given_id,
            members < 2 OR earliest[1].1 != earliest[2].1, earliest[1].3,
            earliest[1].2 <= toUnixTimestamp64Micro(time) AND toUnixTimestamp64Micro(time) < earliest[2].2, earliest[1].3,
            ''
        ) AS meant
    FROM given
    LEFT JOIN
    (
        SELECT
            investigation_id,
            groupArraySorted(2)((parent_run_id IS NOT NULL, ifNull(toUnixTimestamp64Micro(started_at), 0), run_id))
                AS earliest
        FROM aer_store.runs FINAL
        WHERE investigation_id IN (SELECT * FROM aer_store.assessed_investigations) AND origin != 'replay'
        GROUP BY investigation_id
        SETTINGS do_not_merge_across_partitions_select_final = 1
    ) AS runs ON runs.investigation_id = given_id
    WHERE given_id IN (SELECT * FROM aer_store.assessed_investigations)
);

-- The latest for each run, name and assessor, unless that is a withdrawal. One with no time, as from an import, yields
-- to any that has one. Each body is parsed once, and none is held in memory unless the reason or attributes are wanted.
CREATE OR REPLACE VIEW aer.assessments AS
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
FROM aer_store.assessment_events AS e
GROUP BY run_id, name, assessor
HAVING NOT argMax(parsed.4, recency);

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
FROM (SELECT DISTINCT run_id, given_id, event_id, time, body FROM aer_store.assessment_events);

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
