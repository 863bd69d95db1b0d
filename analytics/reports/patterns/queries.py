"""The SQL of the patterns report. Each query is a chain of these parts, so that it can be run by itself."""

KINDS = ("tools", "repeat", "no_tool", "evidence", "whole_evidence", "no_evidence", "one_step", "missing_step")
LONGEST_CHAIN = 8
MOST_EXAMPLES = 25

SIZES = """
SELECT count() AS runs, count(outcome) AS judged, countIf(outcome < 0.5) AS wrong,
    countIf(outcome IS NOT NULL AND notEmpty(tools)) AS with_tools,
    countIf(outcome IS NOT NULL AND evidence_count > 0) AS with_evidence,
    countIf(outcome IS NOT NULL AND tool_call_count > length(tools)) AS cut
FROM ({population})
"""

# Whole tasks are kept or dropped, so that runs keep their peers. Only a very common task is thinned.
SAMPLED = """
    WITH sample AS (
        SELECT * FROM ({runs})
        WHERE cityHash64(if(ifNull(task, '') = '' OR ifNull(task, '') IN (
            SELECT task FROM runs WHERE task != '' GROUP BY task HAVING count() > 1000
        ), run_id, assumeNotNull(task))) % 1000000 < {{millionths:UInt32}}
    )
    SELECT * FROM sample LEFT JOIN (
        SELECT * FROM ({outcomes}) WHERE run_id IN (SELECT run_id FROM sample)
    ) AS judged USING run_id
"""

ASSESSED = """
WITH assessed AS (
    SELECT run_id, ifNull(task, '') AS task, agent, ifNull(model, '') AS model, tools, evidence_count,
        assumeNotNull(outcome) < 0.5 AS wrong
    FROM ({population})
    WHERE outcome IS NOT NULL
)"""

REPEATS = """
SELECT sum(runs) AS analysed, sum(wrongs) AS wrong, sumIf(runs, task != '') AS with_task,
    countIf(task != '' AND runs > 1) AS tasks, sumIf(runs, task != '' AND runs > 1) AS in_tasks,
    sumIf(arms, task != '' AND runs > 1) AS cells
FROM (SELECT task, count() AS runs, sum(wrong) AS wrongs, uniqExact(agent, model) AS arms FROM assessed GROUP BY task)
"""

ARMS = """
SELECT arrayJoin([cityHash64('agent', agent), cityHash64('model', model)]) AS arm
FROM assessed WHERE task != '' GROUP BY arm ORDER BY count() DESC, arm LIMIT {most:d}
"""

_CHAINS = """,
-- The tools of the steps that each verdict cites, in the order cited.
chains AS (
    SELECT run_id, groupArray(indexOf(evidence_chain, step_id)) AS places,
        arrayUniq(places) = any(arrayUniq(evidence_chain)) AS all_exist,
        arraySlice(arrayFlatten(arraySort((_, place) -> place, groupArray(tools), places)), 1, 256) AS chain
    FROM steps INNER JOIN (
        SELECT run_id, evidence_chain FROM verdicts
        WHERE run_id IN (SELECT run_id FROM assessed WHERE evidence_count > 0)
    ) AS citing USING run_id
    WHERE has(evidence_chain, step_id) GROUP BY run_id
)"""
_SEQUENCES = """arrayMap(x -> ('{kind}', [x]), {of}),
        arrayMap((x, y) -> ('{kind}', [x, y]), arraySlice({of}, 1, -1), arraySlice({of}, 2)),
        arrayMap((x, y, z) -> ('{kind}', [x, y, z]),
            arraySlice({of}, 1, -2), arraySlice({of}, 2, -1), arraySlice({of}, 3))"""
_OF_TOOLS = f"""{_SEQUENCES.format(kind="tools", of="tools")},
        if(arrayExists((x, y, z) -> x = y AND y = z,
            arraySlice(tools, 1, -2), arraySlice(tools, 2, -1), arraySlice(tools, 3)), [('repeat', [])], []),
        if(empty(tools), [('no_tool', [])], [])"""
_OF_EVIDENCE = f""",
        {_SEQUENCES.format(kind="evidence", of="chain")},
        if(length(chain) BETWEEN 1 AND {LONGEST_CHAIN}, [('whole_evidence', chain)], []),
        if(evidence_count = 0, [('no_evidence', [])], []),
        if(evidence_count = 1, [('one_step', [])], []),
        if(evidence_count > 0 AND NOT all_exist, [('missing_step', [])], [])"""
_SHOWN = """,
shown AS (
    SELECT run_id, task, agent, model, wrong, arrayConcat(
        {patterns}
    ) AS patterns
    FROM {source}
)"""
TOOL_PATTERNS = _SHOWN.format(patterns=_OF_TOOLS, source="assessed")
ALL_PATTERNS = _CHAINS + _SHOWN.format(
    patterns=_OF_TOOLS + _OF_EVIDENCE, source="assessed LEFT JOIN chains USING run_id"
)

CANDIDATES = """
SELECT cityHash64(pattern) AS id, any(pattern).1 AS kind, any(pattern).2 AS tools, count() AS runs, sum(wrong) AS wrongs
FROM shown ARRAY JOIN arrayDistinct(patterns) AS pattern
GROUP BY id HAVING runs >= {least:d} ORDER BY runs DESC, id LIMIT {most:d}
"""

PLACED = """,
-- Runs are compared only within a stratum. Patterns, agents and models are numbered by their place in these lists.
placed AS (
    SELECT run_id, wrong, cityHash64(task) AS cluster, cityHash64({stratum}) AS stratum,
        indexOf({{arms:Array(UInt64)}}, cityHash64('agent', agent)) + 1 AS agent_arm,
        indexOf({{arms:Array(UInt64)}}, cityHash64('model', model)) + 1 AS model_arm,
        arrayFilter(number -> number > 0, arrayDistinct(arrayMap(pattern -> transform(
            cityHash64(pattern), {{ids:Array(UInt64)}}, range(1, {count:d} + 1), 0
        ), patterns))) AS numbers
    FROM shown{where}
)"""

# For each feature, its products with each entry of a run's vector, less the vector's mean in the run's stratum.
PRODUCTS = """
SELECT feature, sumForEach(centred) AS products
FROM (
    SELECT {features} AS features, {vector} AS vector, avgForEach(vector) OVER (PARTITION BY stratum) AS means,
        arrayMap((value, mean) -> value - mean, vector, means) AS centred
    FROM placed
) ARRAY JOIN features AS feature
GROUP BY feature
"""

_RESIDUALS = """,
residuals AS (
    WITH {effects:Array(Float64)} AS effects
    SELECT *, wrong - effects[agent_arm] - effects[model_arm] AS adjusted,
        adjusted - avg(adjusted) OVER (PARTITION BY stratum) AS residual
    FROM placed
)"""

SCORES = f"""{_RESIDUALS},
by_stratum AS (
    SELECT number, cluster, count() AS k, any(size) AS n, sum(residual) AS score, k * (n - k) / n AS spread,
        spread * any(squares) / (n - 1) AS variance,
        if(n > 2, spread * any(cubes) * (n - 2 * k) / (n - 1) / (n - 2), 0) AS third
    FROM (
        SELECT numbers, cluster, stratum, residual, count() OVER peers AS size,
            sum(pow(residual, 2)) OVER peers AS squares, sum(pow(residual, 3)) OVER peers AS cubes
        FROM residuals WINDOW peers AS (PARTITION BY stratum)
    ) ARRAY JOIN numbers AS number
    WHERE size > 1 GROUP BY number, cluster, stratum HAVING k < n
),
by_task AS (
    SELECT number, sum(score) AS u, sum(spread) AS w, sum(variance) AS v, sum(third) AS t
    FROM by_stratum GROUP BY number, cluster
)
SELECT number, sum(u) AS score, sum(w) AS spread, sum(v) AS variance, sum(t) AS third,
    (sum(u * u) - 2 * score / spread * sum(u * w) + pow(score / spread, 2) * sum(w * w))
        * count() / greatest(count() - 1, 1) AS clustered
FROM by_task GROUP BY number
"""

# First come the wrong runs whose peers did best.
EXAMPLES = f"""{_RESIDUALS}
SELECT number, groupArraySorted({MOST_EXAMPLES})((round(-residual, 6), run_id)).2 AS runs
FROM residuals ARRAY JOIN numbers AS number WHERE wrong GROUP BY number
"""
