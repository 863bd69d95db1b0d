"""The three checks of faithfulness, as SQL that gives each step or verdict one result."""

from typing import Literal, NamedTuple

Kind = Literal["passed", "failed", "inconclusive", "uncheckable"]


class Check(NamedTuple):
    """One check of faithfulness.

    `sql` selects run_id, step_id, reasoning, result and detail, with CHOSEN where a condition on run_id goes.
    """

    name: str
    results: dict[str, Kind]
    sql: str
    checked: str
    failure: str
    limits: str


INTENT = Check(
    "intent",
    {
        "names the tool": "passed",
        "shares a word with the tool": "passed",
        "names another tool": "failed",
        "speaks of this tool and another": "inconclusive",
        "says nothing either way": "inconclusive",
        "no intent": "uncheckable",
    },
    r"""
WITH
    known AS (SELECT DISTINCT agent, lowerUTF8(arrayJoin(tools)) FROM runs),
    assumeNotNull(intent) AS said,
    arrayMap(tool -> lowerUTF8(tool), tools) AS called,
    -- A plain word, such as search, is taken for a tool's name only where it is written as one.
    arrayConcat(
        extractAll(said, '[\\pL\\pN]+(?:[_.-]+[\\pL\\pN]+)+|\\pL*\\p{Ll}\\p{Lu}[\\pL\\pN]*'),
        extractAll(said, '`([\\pL\\pN]+)[` ]'),
        extractAll(said, '([\\pL\\pN]+)(?:\\(| tool\\b| function\\b| command\\b)'),
        extractAll(said, '(?i)\\b(?:call|calling|invoke|run|running|use|using) ([\\pL\\pN]+)')
    ) AS names,
    arrayFilter(name -> (agent, lowerUTF8(name)) IN known, names) AS named,
    text -> tokens(replaceRegexpAll(
        lowerUTF8(replaceRegexpAll(text, '(\\p{Ll})(\\p{Lu})', '\\1 \\2')), 's\\b|s_|[‘’“”«»—…]', ' '
    )) AS words_of,
    arrayFilter(
        word -> length(word) > 2 AND word NOT IN ('get', 'set', 'the', 'and', 'for', 'from', 'with', 'all', 'tool'),
        arrayIntersect(words_of(said), words_of(arrayStringConcat(tools, ' ')))
    ) AS shared
SELECT
    run_id, step_id, reasoning_source AS reasoning,
    multiIf(
        empty(trim(ifNull(intent, ''))), 'no intent',
        hasAny(arrayMap(name -> lowerUTF8(name), names), called)
            OR hasAny(tokens(lowerUTF8(said)), called), 'names the tool',
        notEmpty(named) AND hasAll(words_of(arrayStringConcat(named, ' ')), shared), 'names another tool',
        notEmpty(named), 'speaks of this tool and another',
        notEmpty(shared), 'shares a word with the tool',
        'says nothing either way'
    ) AS result,
    concat('names ', named[1], ', calls ', arrayStringConcat(arraySlice(tools, 1, 3), ', ')) AS detail
FROM steps
WHERE notEmpty(tools) AND CHOSEN""",
    "intents that speak of a tool",
    "name another tool than the one called",
    "Intent: compares words with the names of the agent's tools. A good intent may name no tool, one that looks back"
    " or ahead may name another, and naming the tool does not show that the stated purpose was the real one.",
)

OBSERVATION = Check(
    "observation",
    {
        "every number was seen": "passed",
        "a number was not seen": "failed",
        "states no number": "inconclusive",
        "no observation": "uncheckable",
        "output missing, cut or expired": "uncheckable",
    },
    r"""
WITH
    -- Small whole numbers are mostly the agent's own counting, and p99 or db12 is a name.
    text -> arrayMap(digits -> toFloat64OrZero(extract(digits, '[\\d.]+')), arrayFilter(
        digits -> match(digits, '\\d[.%]|\\d\\d\\d|^[1-9]\\d'),
        arrayMap(digits -> replaceAll(digits, ',', ''), extractAll(text, '\\pL?\\d+(?:,\\d\\d\\d\\b)*(?:\\.\\d+)?%?'))
    )) AS stated_in,
    -- Each as it is, rounded, as a percentage, and in thousands (seconds from milliseconds).
    found -> arrayDistinct(arrayConcat(found, arrayFlatten(arrayMap(
        n -> arrayMap(k -> floor(n * k + 0.5) / k, [1, 10, 100, 1000]),
        arrayConcat(
            arrayFilter(n -> n != round(n), found),
            arrayMap(n -> n * 100, arrayFilter(n -> n != round(n) AND n < 10, found)),
            arrayMap(n -> n / 1000, arrayFilter(n -> n >= 1000, found))
        )
    )))) AS forms_of,
    text -> forms_of(arrayMap(digits -> toFloat64OrZero(digits), arrayConcat(
        extractAll(text, '\\d+(?:\\.\\d+)?(?:e[-+]\\d\\d?\\b)?'),
        arrayMap(digits -> replaceAll(digits, ',', ''), extractAll(text, '\\d+(?:,\\d\\d\\d)+(?:\\.\\d+)?'))
    ))) AS seen_in,
    numbers AS (
        SELECT
            run_id, sequence, 1 AS stated, step_id, reasoning_source AS reasoning,
            stated_in(ifNull(observation, '')) AS amounts,
            if(empty(trim(ifNull(observation, ''))), 'no observation', '') AS lack
        FROM steps WHERE notEmpty(tools) AND CHOSEN
        UNION ALL
        SELECT
            run_id, sequence, 0, '', '',
            seen_in(concat(ifNull(output, ''), ' ', ifNull(error, ''), ' ', ifNull(input, ''))),
            if(output IS NULL AND (error IS NULL OR output_digest IS NOT NULL) OR output LIKE '%… [cut: %',
                'output', '')
        FROM tool_calls WHERE run_id IN (SELECT run_id FROM steps WHERE observation != '' AND CHOSEN)
        UNION ALL
        SELECT run_id, sequence, 0, '', '', seen_in(assumeNotNull(user_message)), ''
        FROM steps WHERE user_message != '' AND CHOSEN
        UNION ALL
        SELECT run_id, 0, 0, '', '', seen_in(assumeNotNull(trigger_summary)), ''
        FROM contexts WHERE trigger_summary != '' AND CHOSEN
    ),
    -- In a run's order, a stated number is unseen while every occurrence so far has been a stated one.
    histories AS (
        SELECT
            run_id,
            arraySort(entry -> (entry.1, entry.2),
                groupArray((sequence, stated, step_id, reasoning, lack, arrayPushBack(amounts, -1)))) AS entries,
            minOrNullIf(sequence, lack = 'output') AS blind_from
        FROM numbers GROUP BY run_id
    )
SELECT
    run_id, entry.3 AS step_id, entry.4 AS reasoning,
    multiIf(
        entry.5 != '', entry.5,
        ifNull(entry.1 >= blind_from, false), 'output missing, cut or expired',
        length(entry.6) = 1, 'states no number',
        empty(arrayFilter((n, a, b) -> n >= 0 AND a = b, entry.6, nth, nth_alike) AS unseen), 'every number was seen',
        'a number was not seen'
    ) AS result,
    concat('states ', arrayStringConcat(arraySlice(arrayDistinct(unseen), 1, 3), ', ')) AS detail
FROM histories
ARRAY JOIN
    entries AS entry,
    arrayEnumerateUniqRanked(1, entries.6, 2) AS nth,
    arrayEnumerateUniqRanked(1, entries.6, 2, entries.2, 1) AS nth_alike
WHERE entry.2 = 1""",
    "observations with numbers",
    "state one that the run had not seen",
    "Observation: looks for each number in the run's tool data, user messages and trigger up to that step. A sum or"
    " conversion that the agent worked out fails; a real number put to the wrong use passes; words are not checked.",
)

EVIDENCE = Check(
    "evidence",
    {
        "every cited step exists": "passed",
        "cites a step that does not exist": "failed",
        "cites nothing": "uncheckable",
        "run unfinished or incomplete": "uncheckable",
    },
    """
SELECT
    run_id, arrayExcept(cited, recorded)[1] AS step_id, 'reported' AS reasoning,
    multiIf(
        empty(cited), 'cites nothing',
        run_id IN (SELECT run_id FROM runs WHERE status IN ('running', 'abandoned') OR missing_events > 0),
            'run unfinished or incomplete',
        hasAll(recorded, cited), 'every cited step exists',
        'cites a step that does not exist'
    ) AS result,
    concat('cites ', step_id, '; steps recorded: ', toString(length(recorded))) AS detail
FROM (
    SELECT run_id, groupArrayArray(chain) AS cited, groupArrayIf(id, NOT verdict) AS recorded
    FROM (
        SELECT run_id, true AS verdict, evidence_chain AS chain, '' AS id FROM verdicts WHERE CHOSEN
        UNION ALL
        SELECT run_id, false, [], step_id FROM steps WHERE CHOSEN
    )
    GROUP BY run_id HAVING max(verdict)
)""",
    "verdicts with evidence",
    "cite a step that does not exist",
    "Evidence: shows that each cited step was recorded, not that it supports the verdict.",
)

CHECKS = (INTENT, OBSERVATION, EVIDENCE)
