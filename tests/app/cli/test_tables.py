"""Tables fit a terminal, and stay whole in a pipe."""

import re
import sys

import pytest
from rich.cells import cell_len

from aer.cli.output import print_rows
from aer.cli.read.ls import print_runs
from aer.sinks.clickhouse.results import Result

SENTENCE = "6 minutes before the alert, the price cache's TTL went from 300 s to 0, so every lookup hit the database"
RUN = {
    "run_id": "1mapnm144kvddr34vt1a",
    "started_at": "2025-01-31T09:30:00.000000Z",
    "investigation_id": "SIM-1115",
    "agent": "change-auditor",
    "model": "scripted-v2",
    "task": "slow-checkout",
    "status": "completed",
    "step_count": 3,
    "missing_events": 0,
    "summary": SENTENCE,
    "category": None,
}


def result(*records):
    return Result(list(records[0]), [list(record.values()) for record in records])


@pytest.fixture
def screen(capsys, monkeypatch):
    def show(rows, width=80, printer=print_rows):
        monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
        monkeypatch.setenv("COLUMNS", str(width))
        printer(rows, "table")
        lines = re.sub(r"\x1b\[[01]m", "", capsys.readouterr().out).splitlines()
        assert max(map(cell_len, lines)) <= width
        return lines

    return show


@pytest.mark.parametrize("summary", [SENTENCE, "磁盘已满\n" * 30], ids=["sentence", "wide characters"])
def test_a_listed_run_is_one_line_with_its_id_time_and_status_whole(screen, summary):
    for width in range(49, 200):
        _, line = screen(result(RUN | {"summary": summary}), width, print_runs)
        assert line.startswith("1mapnm144kvddr34vt1a  2025-01-31 09:30")
        assert "completed" in line


def test_the_room_that_is_left_goes_to_the_verdict_or_else_the_task(screen):
    assert screen(result(RUN), 80, print_runs)[1].endswith("completed  6 minutes before the alert,…")
    unjudged = RUN | {"summary": None}
    assert "slow-checkout" in screen(result(unjudged, unjudged, RUN), 80, print_runs)[1]


def test_too_many_columns_give_a_block_for_each_row(screen):
    lines = screen(result(RUN, RUN))
    assert [line.strip("─ ") for line in lines if line.startswith("─")] == ["row 1", "row 2"]
    assert lines.count("started_at        2025-01-31T09:30:00.000000Z") == 2
    assert SENTENCE in " ".join(" ".join(lines).split())


def test_a_wide_text_wraps_within_its_column(screen):
    assert screen(result({"measure": "runs", "value": 149, "detail": SENTENCE})) == [
        "measure  value  detail",
        "runs       149  6 minutes before the alert, the price cache's TTL went from 300",
        "                s to 0, so every lookup hit the database",
    ]


def test_a_huge_value_is_cut_and_says_so(screen):
    lines = screen(result({"output": "x" * 10**6}))
    assert (len(lines), lines[-1]) == (42, "… whole in a pipe")


def test_a_trial_of_rules_stays_a_table(screen):
    trial = {"rule": "unsupported_verdict", "fired": 12, "runs": 2672, "rate": 0.0045, "assessed": 12}
    trial |= {"correct_if_fired": 0.25, "correct_otherwise": 0.675, "example": RUN["run_id"]}
    assert screen(result(trial)) == [
        "rule                 fired  runs    rate  assessed  correct_   correct_",
        "                                                    if_fired  otherwise",
        "unsupported_verdict     12  2672  0.0045        12      0.25      0.675",
        "  example:  1mapnm144kvddr34vt1a",
    ]


def test_recorded_text_cannot_drive_the_terminal(screen):
    assert screen(result({"text": "a\x1b[2J\rb\n[red]c"})) == ["text", "a\\x1b[2J\\rb", "[red]c"]


def test_a_pipe_gets_one_whole_row_a_line(capsys):
    print_runs(result(RUN | {"summary": f"{SENTENCE}\nmore"}), "table")
    _, line = capsys.readouterr().out.splitlines()
    assert "scripted-v2" in line
    assert line.endswith(f"{SENTENCE}\\nmore")
