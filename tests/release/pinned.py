"""The releases that are pinned: a folder for each, named for its commit, which holds archives of what it wrote."""

import json
import os
import tarfile
from collections import Counter
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

import pytest

from tests.commands import run_cli
from tests.release import questions, topics
from tests.release.clock import UPGRADED, clock_at
from tests.sinks.webhooks.receiver import Receiver

PINNED = Path(__file__).parent / "pinned"


@dataclass(frozen=True)
class Release:
    folder: Path

    @property
    def commit(self):
        return self.folder.name

    def archive(self, part):
        return self.folder / f"{part}.tar.xz"

    def unpack(self, part, into):
        with tarfile.open(self.archive(part)) as archive:
            archive.extraction_filter = getattr(tarfile, "tar_filter", None)  # which came in Python 3.11.4
            archive.extractall(into)
        return into

    def read(self, part, name):
        with tarfile.open(self.archive(part)) as archive:
            return json.load(archive.extractfile(name))

    def answer(self, question):
        return self.read("answers", f"{question}.json")

    @contextmanager
    def opened(self, part, at=UPGRADED):
        """Unpacks a part into the working folder, sets the clock and the home, and gives its route's receiver."""
        folder = self.unpack(part, Path.cwd())
        with clock_at(at), Receiver() as pager, mock.patch.dict(os.environ, questions.settings(folder, pager.url)):
            yield pager


def releases():
    return [Release(folder) for folder in sorted(PINNED.glob("*/"))]


def restore_kafka():
    """Puts the opened part's topics and offsets in the broker, under the prefix that the settings name."""
    held, where = json.loads(Path("kafka.json").read_text()), (os.environ["AER_KAFKA"], os.environ["AER_TOPIC_PREFIX"])
    topics.write_topics(*where, held["topics"])
    topics.write_offsets(*where, held["offsets"])


def verify(*paths):
    """Runs made from spans are never signed. The signatures of the others are checked."""
    run_cli("verify", "--allow-unsigned", *paths)


def assert_same_rows(expected):
    """Compares today's views with the release's, in the columns that the release had."""
    found = questions.views({view: list(rows[0]) if rows else ["*"] for view, rows in expected.items()})
    changes = []
    for view, rows in found.items():
        then, now = (Counter(json.dumps(row, sort_keys=True) for row in each) for each in (expected[view], rows))
        changes += [f"{view} lost {row}" for row in then - now] + [f"{view} gained {row}" for row in now - then]
    assert not changes, "\n".join(changes)


def assert_same_scores_and_choices(release):
    """Those of the evaluators and the policy in the home. Floats may differ in their last digits between machines."""
    then, now = release.answer("scores"), questions.scores()
    assert now == then | {"learned": pytest.approx(then["learned"])}
    assert questions.choices() == [pytest.approx(choice) for choice in release.answer("choices")]
