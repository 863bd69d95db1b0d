"""What SQL from the network can and cannot do, on the embedded engine and through a server's URL."""

import re
from contextlib import closing

import pytest

from aer.sinks.clickhouse.results import QueryError
from aer.sinks.clickhouse.store import Store
from aer.sinks.sql_guard.guard import MAX_SQL_BYTES, MEDIA_TYPES, Guard, Limits
from aer.sinks.sql_guard.syntax_tree import ACCESS_DENIED
from tests.commands import ROOT
from tests.services.http_front import http_front

ORDINARY = [
    *re.findall(r"```sql\n(.*?)```", (ROOT / "docs/sql.md").read_text(), re.DOTALL),
    "-- a comment; with a semicolon\nselect COUNT(*), Sum(step_count) /* file('x') */ from aer.runs;\n",
    "SELECT 'file(''x''); DROP TABLE runs', '100%s', 'é\\0\\n', hex('\\xff'), 1e100, 1.0, nan, 18446744073709551615",
    "SELECT 1 + 1, -(1), (1, 2).1, [1, 2][1], (1 + 2) * 3, 1 - (2 - 3), NOT (1 AND 0), '7'::Int8, 1 ? 2 : 3",
    "SELECT run_id AS file, 1 AS `a (alias b)\n`, model AS version FROM runs GROUP BY file, version ORDER BY file",
    "SELECT row_number() OVER w, lag(step_id) OVER w, sum(seq) OVER (ORDER BY seq ROWS 1 PRECEDING), rank() OVER w"
    " FROM steps WINDOW w AS (PARTITION BY run_id ORDER BY seq) QUALIFY rank() OVER w < 9 ORDER BY 1",
    "SELECT sumIf(seq, seq > 1), quantilesExact(0.5, 0.9)(seq), uniqExactArrayIf(tools, 1), count(DISTINCT run_id),"
    " avgOrNull(cost), median(seq), count() FILTER (WHERE seq > 2), sumMap(map('a', seq)), argMax(seq, seq) FROM steps",
    "SELECT arrayMap(x -> upper(x), tools), arrayMap(length, tools), 'df' IN tools, tools || ['a'] FROM runs",
    "WITH (x -> x * 2) AS twice, 3 AS n SELECT twice(n), toTypeName(n), bar(1, 0, 2), formatReadableSize(2048)",
    "SELECT JSONExtractString(input, 'n'), JSON_VALUE(input, '$.n'), tool ILIKE 'D%' FROM tool_calls ORDER BY ALL",
    "WITH runs AS (SELECT * FROM aer.runs), ids AS (SELECT run_id FROM runs) SELECT count() FROM steps"
    " WHERE run_id IN ids AND EXISTS (SELECT 1 FROM plans) AND seq NOT IN (99, 100) AND seq > ALL (SELECT 0)",
    "WITH RECURSIVE t AS (SELECT 1 AS n UNION ALL SELECT n + 1 FROM t WHERE n < 3) SELECT sum(n) FROM t",
    "SELECT * FROM ((SELECT run_id FROM runs UNION DISTINCT SELECT run_id FROM steps) EXCEPT SELECT 'x') ORDER BY 1",
    "SELECT r.* EXCEPT (labels) REPLACE (1 AS cost), COLUMNS('^tokens') APPLY toString, t FROM runs AS r"
    " LEFT ARRAY JOIN tools AS t ORDER BY t DESC NULLS FIRST LIMIT 1 BY t LIMIT 5 OFFSET 0",
    "SELECT model, grouping(model), count() FROM runs GROUP BY ROLLUP(model) HAVING count() > 0 ORDER BY ALL",
    "SELECT CASE status WHEN 'failed' THEN 0 ELSE 1 END, CAST(step_count AS Float64), started_at + INTERVAL 1 DAY,"
    " EXTRACT(DAY FROM started_at), dateDiff('second', started_at, ended_at), trim(BOTH 'r' FROM run_id) FROM runs",
    "SELECT number FROM numbers(3) AS n, generate_series(1, 1) AS v ORDER BY number WITH FILL TO 6",
    "SELECT count() FROM runs AS r LEFT ANTI JOIN alerts AS a ON a.run_id = r.run_id WHERE cost BETWEEN 0 AND 1",
    "SELECT (seq), (seq + 1) AS next, -(seq), NOT (seq) FROM steps WHERE (seq > 0) AND ((cost IS NULL) OR (cost > 0))",
    "DESCRIBE TABLE aer.runs",
    "show tables;",
]
OUTSIDE = [
    "SELECT file('{file}')",
    "SELECT * FROM file('{file}')",
    "SELECT * FROM '{file}'",
    "SELECT 'canary' IN `{file}`",
    "SELECT arrayMap(file, ['{file}'])",
    "SELECT * APPLY file FROM (SELECT '{file}')",
    "SELECT * APPLY (x -> file(x)) FROM (SELECT '{file}')",
    "SELECT * REPLACE (file('{file}') AS a) FROM (SELECT 1 AS a)",
    "SELECT count() OVER (ORDER BY file('{file}'))",
    "SELECT count() OVER (ROWS length(file('{file}')) PRECEDING)",
    "SELECT topK(length(file('{file}')))(1)",
    "SELECT 1 LIMIT length(file('{file}'))",
    "SELECT 1 AS a, 2 AS b ORDER BY a WITH FILL INTERPOLATE (b AS length(file('{file}')))",
    "SELECT * FROM numbers(length(file('{file}')))",
    "SELECT * FROM values(file('{file}'))",
    "SELECT a FROM values('b Int8, a String ALIAS file(''{file}'')', 1)",
    "WITH (x -> x) AS file SELECT file('{file}')",
    "SELECT * FROM (WITH `{file}` AS (SELECT 1) SELECT 1) AS a, `{file}` AS b",
    "SELECT * FROM url('http://{address}/', CSV, 'a String')",
    "SELECT * FROM remote('{address}', aer.runs)",
    "SELECT 1 UNION ALL SELECT (SELECT count() FROM url('http://{address}/'))",
    "DESCRIBE url('http://{address}/')",
    "EXPLAIN SELECT * FROM url('http://{address}/')",
    "SELECT 1 INTO OUTFILE '{folder}/new'",
    "EXPLAIN SELECT 1 INTO OUTFILE '{folder}/new'",
    "INSERT INTO FUNCTION file('{folder}/new.csv') SELECT 1",
    "SELECT 1 FORMAT Template",
    "SELECT formatRow('CSV', 1)",
    "SELECT * FROM system.one",
    "SELECT * FROM aer_store.events",
    "SELECT * FROM runs JOIN aer_store.runs AS private USING run_id",
    "SELECT * FROM merge('aer_store', 'events')",
    "SELECT * FROM view(SELECT 1)",
    "SELECT * FROM (EXPLAIN SELECT 1)",
    "SELECT 0 IN system.one",
    "SELECT globalNotIn(0, system.one)",
    "WITH system.one AS t SELECT 0 IN t",
    "WITH `system.one` AS (SELECT 1) SELECT * FROM system.one",
    "SELECT * FROM not_a_view",
    "SELECT 1 IN not_a_view",
    "SELECT 1 IN aer.not_a_view",
    "SELECT * FROM (WITH not_a_view AS (SELECT 1) SELECT 1) AS a, not_a_view AS b",
    "DESCRIBE not_a_view",
    "DESCRIBE aer_store.events",
    "SHOW TABLES FROM aer_store",
    "SELECT * FROM {{t:Identifier}}",
    "SELECT 0 IN {{t:Identifier}}",
    "SELECT joinGet('aer_store.runs', 'a', 1)",
    "SELECT dictGet('d', 'a', 1)",
    "SELECT getSetting('readonly')",
    "SELECT hasColumnInTable('aer_store', 'events', 'body')",
    "SELECT HOSTNAME()",
    "SELECT sleep(0)",
    "SELECT 1 SETTINGS max_execution_time = 0",
    "SELECT * FROM (SELECT 1 SETTINGS max_memory_usage = 0)",
    "SELECT 1 FORMAT CSV SETTINGS readonly = 0",
    "EXPLAIN SELECT 1 FORMAT CSV SETTINGS readonly = 0",
    "SET readonly = 0",
    "USE system",
    "DROP VIEW runs",
    "INSERT INTO not_a_view VALUES (1)",
    "EXPLAIN AST DROP VIEW runs",
    "EXPLAIN AST SELECT 1",
]


@pytest.fixture(scope="module")
def store(opened):
    opened.store.command("CREATE TABLE aer.not_a_view (a UInt8) ENGINE = Memory")
    return opened.store


@pytest.fixture(scope="module")
def guard(store):
    return Guard(store)


@pytest.mark.parametrize("sql", ORDINARY, ids=lambda sql: sql[:40])
def test_ordinary_sql_has_the_answer_that_it_has_unguarded(store, guard, sql):
    expected = store.query(sql)
    assert guard.query(sql) == (expected.columns, [row for row in expected.rows if row != ["not_a_view"]])


@pytest.mark.parametrize("sql", OUTSIDE)
def test_what_reaches_beyond_the_views_is_refused(guard, untouched, sql):
    with pytest.raises(QueryError) as raised:
        guard.read(sql.format(**untouched), {"t": "system.one"})
    assert raised.value.code == ACCESS_DENIED, raised.value


@pytest.mark.parametrize(
    ("sql", "cause"),
    [
        ("SELECT 1; DROP VIEW runs", "Multi-statements"),
        ("SHOW TABLES; DROP VIEW runs", "Multi-statements"),
        ("", "Empty query"),
        ("SELECT 1 FROM", "Syntax error"),
        ("SELECT nope FROM runs", "nope"),
        ("SELECT {n:UInt8}", "no value was given for the parameter n"),
        ("SELECT 1 FORMAT CSV", "leave out the FORMAT"),
        ("SELECT " + "(" * 5_000 + "1" + ")" * 5_000, "nested too deeply"),
        ("SELECT " + "+".join("1" * 340), "nested too deeply"),
        ("SELECT 1 / -0.0", "cannot be checked"),  # whose sign the tree loses
        ("SELECT 1" + " " * MAX_SQL_BYTES, "over 256 KiB"),
    ],
    ids=lambda value: value[:30],
)
def test_a_mistake_is_named_without_the_guards_own_query(guard, sql, cause):
    with pytest.raises(QueryError, match=cause) as raised:
        guard.query(sql)
    assert "parseQueryToJSON" not in str(raised.value)


def test_every_view_can_be_read_including_one_added_later(store, guard):
    guard.query("SELECT 1")
    store.command("CREATE VIEW aer.added AS SELECT 7 AS n")
    views = [name for (name,) in guard.query("SHOW TABLES").rows]
    assert {"added", "runs"} <= set(views)
    assert all(guard.query(f"SELECT * FROM {view}").types for view in views)


@pytest.mark.parametrize("kind", ["", "indexes = 1", "SYNTAX", "PIPELINE", "ESTIMATE"])
def test_a_select_can_be_explained(guard, kind):
    assert guard.query(f"EXPLAIN {kind} SELECT * FROM runs").rows


def test_parameters_stay_values(guard):
    text = "') UNION ALL SELECT file('x') -- \\ \t\n%s {n:UInt8}"
    sql = "SELECT {text:String}, {list:Array(String)}, {from:Nullable(UInt8)}, '%(unused)s'"
    found = guard.query(sql, {"text": text, "list": [text], "from": None, "unused": "x"})
    assert found.rows == [[text, [text], None, "%(unused)s"]]


def test_no_format_leaves_rows_out(guard):
    sql = "SELECT if(number = 1999, repeat('a', 20000) || 'last', '') AS s FROM numbers(2000)"
    for name in MEDIA_TYPES.keys() - {"Arrow", "ArrowStream", "Parquet"}:  # which compress
        assert b"alast" in guard.read(sql, default_format=name).body, name


LIMITS = Limits(memory=50 * 2**20, rows=1_000, result_bytes=2**20)


@pytest.mark.parametrize(
    ("limits", "sql", "cause"),
    [
        (Limits(seconds=0.1), "SELECT max(sipHash64(number)) FROM numbers(1e15)", "0.1 seconds"),
        (Limits(seconds=0.1), "SELECT (SELECT max(sipHash64(number)) FROM numbers(1e15))", "0.1 seconds"),
        (LIMITS, "SELECT length(groupArray(number)) FROM numbers(1e8)", "50 MiB of memory"),
        (LIMITS, f"SELECT number AS {'a' * 100_000} FROM numbers(1000) FORMAT JSONEachRow", "50 MiB of memory"),
        (LIMITS, "SELECT * FROM numbers(1001)", "1,000 rows"),
        (LIMITS, "SELECT * FROM numbers(1e15)", "1,000 rows"),
        (LIMITS, "SELECT repeat(toString(number), 1000) FROM numbers(999)", "1 MiB"),
        (LIMITS, f"SELECT number AS {'a' * 2_000} FROM numbers(1000) FORMAT JSONEachRow", "1 MiB"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_query_over_a_limit_is_stopped_with_an_error(store, limits, sql, cause):
    with pytest.raises(QueryError, match=cause):
        Guard(store, limits).read(sql)


def test_the_row_limit_counts_the_answer_alone(store):
    sql = "SELECT * FROM numbers(1000) WHERE number IN (SELECT number FROM numbers(5000))"
    assert len(Guard(store, LIMITS).query(sql).rows) == 1_000


def test_the_session_is_read_only_too(store, guard):
    with pytest.raises(QueryError, match="READONLY"):
        store.read_exactly("SELECT 1 SETTINGS max_result_rows = 0", {}, guard.session())


def test_a_store_behind_a_url_is_guarded_alike(tmp_path, untouched):
    with http_front(tmp_path / "front") as url, closing(Store.server(url)) as store:
        store.command("CREATE DATABASE aer")
        store.command("CREATE VIEW aer.runs AS SELECT 'r1' AS run_id")
        guard = Guard(store, LIMITS)
        assert guard.query("SELECT run_id, {s:String} FROM runs", {"s": "it's"}).rows == [["r1", "it's"]]
        assert guard.read("SELECT count() AS n FROM runs FORMAT CSVWithNames").body == b'"n"\n1\n'
        with pytest.raises(QueryError, match="function file"):
            guard.query(f"SELECT file('{untouched['file']}')")
        with pytest.raises(QueryError, match="1,000 rows"):
            guard.query("SELECT * FROM numbers(1001)")
