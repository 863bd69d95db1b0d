import json
import re
from collections import Counter
from pathlib import Path

import pytest

from aer.evaluation.preferences.files import read_pairs
from aer.evaluation.preferences.pairs import Pair
from aer.schemas.errors import BadInput
from tests.data import data_dir


def saved(text, name="pairs.csv"):
    Path(name).write_text(text)
    return Path(name)


def with_winners(*winners):
    return saved("\n".join(json.dumps({"task": "t", "a": "x", "b": "y", "winner": one}) for one in winners), "p.jsonl")


def test_public_files_give_their_published_counts():
    columns = {"task": ["instruction", "input"], "a": "response1", "b": "response2", "group": "instruction"}
    voters = {"winner": ["annotator1", "annotator2", "annotator3"]}
    pairs = read_pairs(data_dir() / "pandalm" / "testset-v1.json", columns | voters)
    assert Counter(pair.winner for pair in pairs) == {"a": 326, "b": 326, "tie": 95}
    assert len({pair.group for pair in pairs}) == 127
    assert pairs[0].task.startswith(f"{pairs[0].group}\n\nIf you have")
    columns = {"task": "input", "a": "output_1", "b": "output_2", "winner": "label"}
    pairs = read_pairs(data_dir() / "llmbar-mt-bench" / "dataset.json", columns)
    assert Counter(pair.winner for pair in pairs) == {"a": 81, "b": 77}


def test_a_spreadsheets_file_is_read_in_order():
    text = '\ufeffRanked\r\nTask;A;B;Winner;Reason\r\nz;"two\nlines";;A;short\r\n;;;;\r\ny;\'=1+1;0; TIE ;\r\n'
    assert read_pairs(saved(text)) == [Pair("z", "two\nlines", "", "a", "short"), Pair("y", "=1+1", "0", "tie")]


def test_any_json_value_is_an_answer():
    path = saved('{"pairs": [{"task": 7, "a": false, "b": 0, "winner": "b", "group": 0}]}', "p.json")
    assert read_pairs(path) == [Pair("7", "false", "0", "b", None, "0")]


@pytest.mark.parametrize(
    ("winners", "stated"),
    [
        ((1, 2, 0), ""),
        (("1.0", 2.0, "Tie"), ""),
        (("model_a", "Model B", "tie (bothbad)"), ""),
        (("Left", "response-2", "draw"), ""),
        ((0, 1, "tie"), "0,1"),
        ((1, -1, 0), "1,-1,0"),
        ((1, 0, 0.5), "1, 0, 0.50"),
        ((True, False, "="), "TRUE,FALSE,="),
        (("A>B", "A<B", "A=B"), "a>b,a<b,a=b"),
    ],
)
def test_codes_for_the_winner(winners, stated):
    assert [pair.winner for pair in read_pairs(with_winners(*winners), {"winner_values": stated})] == ["a", "b", "tie"]


@pytest.mark.parametrize("winners", [(0, 1), (1,), (0,), (1, "tie"), (True, False), (1, -1, 0), (1, 2, 3), ("?",)])
def test_an_unclear_code_is_refused(winners):
    with pytest.raises(BadInput, match="--winner-values"):
        read_pairs(with_winners(*winners))


def test_columns_vote_and_a_split_is_a_tie():
    path = saved("task,a,b,u,v,w\nt,x,y,a,a,b\nt,x,y,a,b,tie\nt,x,y,,b,N/A\nt,x,y,a,b,\n")
    assert [pair.winner for pair in read_pairs(path, {"winner": ["u", "v", "w"]})] == ["a", "tie", "b", "tie"]


def test_every_bad_row_is_named():
    rows = ['{"task":"t","a":"x","b":"y","winner":"a"}', '{"task":"t","a":null,"b":"y","winner":"a"}', ""]
    rows += ['{"task":"t","a":"x","b":"y"}', '{"task":"t","a":"x","b":"y","winner":"c"}']
    with pytest.raises(BadInput) as raised:
        read_pairs(saved("\n".join(rows), "p.jsonl"))
    assert re.findall(r"line (\d)", str(raised.value)) == ["2", "4", "5"]


def test_a_caller_may_allow_no_winner():
    path = saved("task,a,b\nt,x,y\n")
    assert read_pairs(path, {"winner": "label"}, unlabelled=True) == [Pair("t", "x", "y", None)]
    with pytest.raises(BadInput, match=r"no column 'winner'\. It has 'task', 'a', 'b'"):
        read_pairs(path)


def test_a_reason_that_slides_into_the_group_is_named_and_an_answer_may_start_with_a_space(tmp_path):
    path = tmp_path / "slid.csv"
    path.write_text("task,a,b,winner,reason,group\nName a city, Paris,Rome,a,,\nz,1,2,b,short, but right\n")
    with pytest.raises(BadInput, match=r"^[^\n]*line 3: 'short, but right' may be one cell that slid into 'group'"):
        read_pairs(path)
