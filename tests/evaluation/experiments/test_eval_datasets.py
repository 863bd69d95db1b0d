"""Reading datasets and building the matrix, with no store and no model."""

import gzip
import json
from pathlib import Path

import pytest

from aer.evaluation.datasets.dataset import file_dataset
from aer.evaluation.experiments.matrix import configurations, named_variants
from aer.evaluation.row_files import read_rows
from aer.producers.importers.files.csv_table import Contents
from aer.schemas.errors import BadInput

CASES = [
    {"id": 1, "input": "Why is db1 slow?\nBe brief.", "expected": 42, "critical": True, "tool_budget": 3},
    {"id": "café", "input": "Is it, or not?", "expected": "007", "entities": ["db1", "/var"]},
]
CSV = (
    "ID,Question,Expected Answer,Critical,Tool Budget,Entities\n"
    '1,"Why is db1 slow?\nBe brief.",42,TRUE,3,\n'
    'café,"Is it, or not?",007,no,,"[""db1"", ""/var""]"\n'
)
SEMICOLONS = (
    "Cases for March\n\nid;input;expected;critical;tool_budget;entities;\n"
    'café;Is it, or not?;007;;;"[""db1"",""/var""]";\n;;;;;;\n'
    '1;"Why is db1 slow?\nBe brief.";42;x;3\n'
)
JSONL = "".join(json.dumps(case) + "\n\n" for case in CASES)
SAVED = {
    "cases.json": json.dumps(CASES, indent=2, ensure_ascii=False).encode("utf-8-sig"),
    "wrapped.json": json.dumps({"tags": ["a"], "cases": CASES}, indent=2).encode(),
    "cases.jsonl.gz": gzip.compress(JSONL.encode("utf-8-sig")),
    "fenced.csv": f"```csv\n{CSV}```\n".encode(),
    "cases.csv": CSV.encode(),
    "excel.csv": CSV.replace("\n", "\r\n").encode("utf-8-sig"),
    "unicode.txt": SEMICOLONS.encode("utf-8-sig"),
}


def dataset(content, name="cases.jsonl"):
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return file_dataset(None, Path(name))


@pytest.mark.parametrize("name", SAVED)
def test_the_version_is_the_same_however_the_file_was_saved(name):
    read = dataset(SAVED[name], name)
    first, second = sorted(read.cases, key=lambda case: case.id)
    assert read.version == dataset(JSONL).version
    assert (first.id, first.source.request, first.critical) == ("1", "Why is db1 slow?\nBe brief.", True)
    assert first.expected["tool_budget"] == 3
    assert (second.id, second.critical) == ("café", False)
    assert second.expected == {"expected": "007", "entities": ["db1", "/var"]}


@pytest.mark.parametrize(
    "change",
    [{"input": "Why?"}, {"expected": 43}, {"critical": False}, {"system_prompt": "Be kind"}, {"id": 2}, {"mine": 1}],
)
def test_any_change_to_a_case_is_another_version(change):
    assert dataset(json.dumps([CASES[0] | change, CASES[1]])).version != dataset(JSONL).version


def test_a_case_without_an_id_keeps_the_one_it_is_given_as_others_come():
    (alone,) = dataset('{"prompt": "b"}').cases
    assert dataset("task\na\nb\n", "cases.csv").cases[1].id == alone.id


def test_every_bad_row_is_named_by_its_line():
    rows = [
        {"id": "a", "input": "fine"},
        {"id": "a", "input": "again"},
        {"id": "b", "input": " "},
        {"input": "c", "critical": "maybe"},
        {"input": "d", "tools": "df"},
        {"input": "e", "tool_calls": [{"tool": "df"}]},
        {"input": [{"role": "user", "content": "f"}]},
        {"input": "g", "tool_budget": "few"},
    ]
    with pytest.raises(BadInput) as raised:
        dataset("\n".join(map(json.dumps, rows)))
    said = ["line 1 has the id 'a'", "no input", "'maybe'", "tools must", "needs an output", "conversation", "'few'"]
    for line, (problem, part) in enumerate(zip(str(raised.value).splitlines(), said, strict=True), 2):
        assert problem.startswith(f"cases.jsonl, line {line}: ")
        assert part in problem


@pytest.mark.parametrize(
    ("name", "content", "said"),
    [
        ("a.jsonl", '{"input": "a"}\n\n{"input": oops}\n', "line 3: not valid JSON"),
        ("a.json", '[{"input": "a"},\n "b"]', "line 2: a row must be a JSON object"),
        ("a.json", '{"cases": [\n{"input": "a"},\n{"id": 1}]}', "line 3: it has no input"),
        ("a.json", '[{"input": "a"}', "cut short"),
        ("a.json", "[]", "has no cases"),
        ("a.csv", "", "it is empty"),
        ("a.csv", "id,input\n1,a, b\n", "line 2: it has more cells"),
        ("a.csv", 'id,input\n1,"a\n', "line 2 do not pair up"),
        ("a.csv", "input,Input\na,b\n", "more than one column"),
        ("a.csv", "name,text\na,b\n", "header with one of: input"),
        ("a.csv", "id,input,expected\n1,Add 2 and 2,4\n2,Hello, world\n", "line 3: 'Hello, world' may be one cell"),
        ("a.csv", "input,expected,category\nHalf?,0,5\nSum?,4,maths\n", "line 2: '0,5' may be one cell"),
        ("a.csv", CSV.encode("cp1252"), "a.csv: line 4 is not UTF-8.*save it as UTF-8"),
        ("a.json", JSONL.encode("utf-16"), "a.json: it is UTF-16.*save it as UTF-8"),
        ("a.xlsx", b"PK\x03\x04", "save it as CSV"),
        ("a.gz", gzip.compress(b"input\na\n" * 99, mtime=0)[:-9], "cut short"),
    ],
)
def test_a_file_that_cannot_be_read_says_why(name, content, said):
    with pytest.raises(BadInput, match=said):
        dataset(content, name)


def test_rows_have_the_lines_on_which_they_begin():
    Path("a.csv").write_text(SEMICOLONS)
    assert [row.line for row in read_rows(Path("a.csv"), ["input"], Contents())] == [4, 6]


def test_each_key_of_a_configuration_is_an_axis():
    assert configurations(["t=0,0.5", "stop=[1,2]", '{"a": null}', "effort=low"]) == [
        {"t": t, "stop": [1, 2], "a": None, "effort": "low"} for t in (0, 0.5)
    ]
    assert configurations(["effort=low, high"]) == [{"effort": "low"}, {"effort": "high"}]
    for bad in ("t", "t=", "{oops", "[1]", "stop=[1"):
        with pytest.raises(BadInput, match="--config"):
            configurations([bad])


def test_names_are_readable_and_do_not_depend_on_the_rest_of_the_matrix():
    def names(models, configs=(), **more):
        return [named.name for named in named_variants(models, [], [], configs, **more)]

    assert names([]) == ["recorded"]
    assert names(["a", "a", "b"]) == ["a", "b"]
    assert names(["a"], [{"t": 1}, {"t": "1"}], manner=["live"]) == ["a+t=1+live", 'a+t="1"+live']
    assert names(["a"], tag="main") == ["main"]
    assert names(["a", "b"], tag="main") == ["main+a", "main+b"]
