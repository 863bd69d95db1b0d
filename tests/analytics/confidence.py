"""The public llm-confidence data: 11 models' answers, each with a stated confidence and a mark."""

import csv
import gzip
import re
from typing import NamedTuple

import aer
from tests.data import data_dir


class Answer(NamedTuple):
    model: str
    task: str
    confidence: float | None
    correct: bool | None


def answers():
    with gzip.open(data_dir() / "llm-confidence" / "llm-confidence-correct.csv.gz", "rt", encoding="utf-8") as file:
        return [
            Answer(
                row["llm"],
                f"{row['qset']}/{row['question_id']}",
                None if row["stated_confidence"] == "NA" else float(row["stated_confidence"]),
                {"TRUE": True, "FALSE": False, "NA": None}[row["correct"]],
            )
            for row in csv.DictReader(file)
        ]


def published():
    """Each model's count of answers and its ECE, from the data's README."""
    section = (data_dir() / "README.md").read_text(encoding="utf-8").partition("### `llm-confidence/`")[2]
    table = re.findall(r"(?m)^\| (\S+) \| ([\d,]+) \|.* ([\d.]+) \|$", section.partition("###")[0])
    assert len(table) == 11
    return {model: (int(runs.replace(",", "")), float(ece)) for model, runs, ece in table}


def record(given):
    for answer in given:
        with aer.start_investigation(agent="quiz", model=answer.model, task=answer.task) as run:
            run.record_verdict(summary="Answered", confidence=answer.confidence)
        if answer.correct is not None:
            aer.assess(run.run_id, "correct", int(answer.correct), assessor="answer-key")
    aer.flush()
