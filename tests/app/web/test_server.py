"""The public server, asked as its users ask it."""

import asyncio
import gzip
import json
import os
import re
import subprocess
import threading
import zlib
from contextlib import closing
from datetime import UTC, datetime
from http.client import HTTPConnection

import clickhouse_connect
import pytest
from clickhouse_connect.driver.compression import get_compressor
from clickhouse_connect.driver.exceptions import DatabaseError
from starlette.exceptions import HTTPException

import aer
from aer.web.limiter import Limiter
from aer.web.middleware import SECURITY_HEADERS
from tests.commands import ROOT

QUERY = "/api/v1/query"
PROTECTED = [("GET", "/?query=SELECT+1"), ("POST", "/"), ("POST", QUERY), ("GET", "/metrics"), ("GET", "/unknown")]
CODECS = {
    "gzip": gzip.compress,
    "deflate": zlib.compress,
    **{name: lambda body, name=name: get_compressor(name).compress_block(body) for name in ("lz4", "zstd")},
}


@pytest.fixture(scope="module")
def server(serve):
    return serve(read_token="reader", write_token="writer")


@pytest.fixture(scope="module")
def client(server):
    with closing(clickhouse_connect.get_client(host="127.0.0.1", port=server.port, password="reader")) as client:
        yield client


@pytest.mark.parametrize(("method", "path"), PROTECTED)
def test_the_record_needs_the_read_token_and_this_site(server, serve, method, path):
    assert [server.ask(method, path, token).status for token in (None, "wrong", "writer")] == [401, 401, 403]
    for headers in ({"Sec-Fetch-Site": "cross-site"}, {"Origin": "https://example.com"}, {"Host": "example.com"}):
        refused = serve().ask(method, path, headers=headers)
        assert (refused.status, b"AER_ALLOWED_HOSTS" in refused.data) == (403, True)
        assert dict(refused.headers).items() >= {name.lower(): v for name, v in SECURITY_HEADERS.items()}.items()


@pytest.mark.parametrize(
    ("path", "text"), [("/", "aer is"), ("/?%71uery=SELECT+1", "aer is"), ("/health", "ok"), ("/ping", "Ok.\n")]
)
def test_what_holds_nothing_of_the_record_is_open(server, path, text):
    answer = server.ask("GET", path, headers={"Sec-Fetch-Site": "cross-site"})
    assert text in answer.data.decode()
    assert "default-src 'self'" in answer.headers["Content-Security-Policy"]


def test_with_no_token_set_loopback_is_open_but_has_no_private_route(serve):
    assert serve().ask("GET", "/?query=SELECT", body=b"1").data == b"1\n"
    assert serve().ask("POST", "/api/sql", json={"sql": "SELECT 1"}).status == 404


def test_prometheus_scrapes_by_service_name(serve):
    answer = serve("0.0.0.0", read_token="reader").ask("GET", "/metrics", "reader", {"Host": "server:7070"})
    assert b"aer_healthy" in answer.data


def test_json_has_columns_types_and_rows_of_what_was_just_recorded(server, opened, monkeypatch):
    monkeypatch.setenv("AER_HOME", str(opened.settings.home))
    with aer.start_investigation("fresh", agent="a") as run:
        run.log_step("<b>look</b>")
    asked = {"sql": "SELECT intent, nan AS n FROM steps WHERE run_id = {id:String}", "parameters": {"id": run.run_id}}
    assert server.ask("POST", QUERY, "reader", json=asked).json() == {
        "columns": ["intent", "n"],
        "types": ["Nullable(String)", "Float64"],
        "rows": [["<b>look</b>", None]],
    }


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (b"SELECT 1", "not the JSON expected"),
        (b'{"query": "SELECT 1"}', "sql"),
        (b'{"sql": "\\ud83d"}', "not the JSON expected"),
        (b'{"sql": "DROP VIEW runs"}', "read-only"),
        (b'{"sql": "SELECT {a:UInt8}", "parameters": {"a": {"b": []}}}', "UInt8"),
        (b"[" * 100_000, "nested more than 64"),
        (b'{"sql": "\\\\", "parameters": ' + b'{"\\"]":' * 64, "nested more than 64"),
    ],
    ids=lambda value: value[:25],
)
def test_a_bad_question_gets_its_cause(server, body, cause):
    answer = server.ask("POST", QUERY, "reader", body=body)
    assert (answer.status, cause in answer.json()["error"]) == (400, True), answer.data


def test_brackets_in_text_are_not_nesting(server):
    text = '"[{' * 100
    assert server.ask("POST", QUERY, "reader", json={"sql": f"SELECT '{text}'"}).json()["rows"] == [[text]]


@pytest.mark.parametrize("encoding", CODECS)
def test_a_compressed_body_is_read_whole_and_within_its_limit(server, encoding):
    def ask(body):
        return server.ask("POST", QUERY, "reader", {"Content-Encoding": encoding}, body=body).status

    small, large = (CODECS[encoding](json.dumps({"sql": "SELECT 1"}).encode() + b" " * n) for n in (0, 2**21))
    assert [ask(small), ask(large), ask(small[:-5]), ask(small + b"and more")] == [200, 413, 400, 400]


@pytest.mark.parametrize(
    ("header", "begun"),
    [(("Content-Length", 2**40), b""), (("Transfer-Encoding", "chunked"), b"200000\r\n" + b" " * (2**20 + 1))],
    ids=["stated", "chunked"],
)
def test_a_large_body_is_refused_before_it_ends(serve, header, begun):
    with closing(HTTPConnection("127.0.0.1", serve().port, timeout=60)) as connection:
        connection.putrequest("POST", QUERY)
        connection.putheader(*header)
        connection.endheaders(begun)
        assert connection.getresponse().status == 413


def test_queries_beyond_those_running_wait_and_beyond_those_waiting_are_refused():
    async def crowd():
        limiter, release = Limiter(running=1, waiting=1), threading.Event()
        admitted = [asyncio.create_task(limiter.run(release.wait)), asyncio.create_task(limiter.run(release.is_set))]
        (refused,) = await asyncio.gather(limiter.run(int), return_exceptions=True)
        release.set()
        return refused, await asyncio.gather(*admitted), await limiter.run(int)

    refused, admitted, later = asyncio.run(crowd())
    assert isinstance(refused, HTTPException)
    assert (refused.status_code, admitted, later) == (429, [True, True], 0)


def test_clickhouse_connect_reads_rows_frames_arrow_and_streams(client):
    sql = "SELECT run_id, step_count FROM runs WHERE run_id = 'r1';"
    ((_, steps),) = client.query(sql).result_rows
    assert client.query_df(sql).to_dict("records") == [{"run_id": "r1", "step_count": steps}]
    assert client.query_arrow(sql, use_strings=True).to_pylist() == [{"run_id": "r1", "step_count": steps}]
    assert client.query("SELECT run_id FROM runs LIMIT 0").column_names == ("run_id",)
    assert client.query("SELECT run_id FROM runs WHERE 0").result_rows == []
    assert (client.ping(), client.command("SELECT 1 + 1")) == (True, 2)
    assert ("runs",) in client.query("SHOW TABLES").result_rows
    with client.query_row_block_stream("SELECT * FROM numbers(200000)") as blocks:
        assert sum(map(len, blocks)) == 200_000
    with client.query_arrow_stream("SELECT * FROM numbers(200000)") as batches:
        assert sum(batch.num_rows for batch in batches) == 200_000


@pytest.mark.parametrize("repeats", [1, 2_000], ids=["in the URL", "in a form"])
def test_clickhouse_connects_parameters_arrive_unchanged(client, repeats):
    text, when = "it's \\ é\t\r\n%s" * repeats, datetime(2026, 1, 2, 3, 4, 5, tzinfo=UTC)
    sql = "SELECT {text:String}, {list:Array(String)}, {none:Nullable(UInt8)}, toUnixTimestamp({when:DateTime})"
    found = client.query(sql, {"text": text, "list": [text], "none": None, "when": when})
    assert found.result_rows == [(text, [text], None, when.timestamp())]
    assert client.query("SELECT %(text)s AS t", {"text": text}).result_rows == [(text,)]


def test_clickhouse_connect_understands_refusals(server, client):
    with pytest.raises(DatabaseError, match="UNKNOWN_IDENTIFIER") as raised:
        client.query("SELECT nope")
    assert raised.value.code == 47
    with pytest.raises(DatabaseError, match="read-only"):
        client.insert("runs", [["r9"]], ["run_id"])
    with pytest.raises(DatabaseError, match="max_threads cannot be changed"):
        client.query("SELECT 1", settings={"max_threads": 99})
    with pytest.raises(DatabaseError, match="the token is wrong"):
        clickhouse_connect.get_client(host="127.0.0.1", port=server.port, password="wrong")


@pytest.mark.parametrize(
    "option", ["readonly=0&max_result_rows=0", "database=aer_store", "default_format=Template", "password=x", "a=%ff"]
)
def test_an_option_that_cannot_be_honoured_is_refused(serve, option):
    answer = serve().ask("GET", f"/?query=SELECT+1&{option}")
    assert (answer.status, answer.data[:6]) == (400, b"Code: ")


def test_the_examples_in_the_manual_run(server, monkeypatch, capsys):
    monkeypatch.setenv("AER_READ_TOKEN", "reader")
    manual = (ROOT / "docs/reference/access.md").read_text().replace("7070", str(server.port))
    commands = [block for block in re.findall(r"```sh\n(.*?)```", manual, re.DOTALL) if block.startswith("curl")]
    assert commands
    for command in "".join(commands).replace("\\\n", "").splitlines():
        environment = os.environ | {"no_proxy": "*"}
        done = subprocess.run(["sh", "-c", f"{command} --fail"], env=environment, capture_output=True, text=True)
        assert (done.returncode, "rca" in done.stdout) == (0, True), command
    exec(re.search(r"```python\n(.*?)```", manual, re.DOTALL)[1], {})
    assert "rca" in capsys.readouterr().out
