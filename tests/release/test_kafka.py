"""Today's workers and sink take over the topics, changelogs and offsets that a release's left behind."""

import shutil

import pytest

from tests.commands import drained, eventually, sql
from tests.release.breaks import expected_rows
from tests.release.going_on import go_on_recording
from tests.release.pinned import assert_same_rows, restore_kafka, verify


@pytest.fixture
def pager(release, kafka, cluster):
    if not kafka.real:
        pytest.skip("the mock cannot make the release's topics")
    with release.opened("kafka") as pager:
        restore_kafka()
        yield pager


def assert_the_releases_rows(release):
    """A dead letter's id and source come from its topic's name, which differs here. So only its content is compared."""
    eventually(drained)
    expected = expected_rows(release, "kafka")
    letters = {(row["reason"], row["key"], row["value"]) for row in expected.pop("dead_letters")}
    assert_same_rows(expected)
    assert set(sql("SELECT reason, key, value FROM dead_letters")) == letters


def test_the_work_goes_on_from_the_releases_offsets_and_nothing_counts_twice(release, pager, services):
    services.start("process")
    server = services.serve()
    assert_the_releases_rows(release)
    go_on_recording(server, pager)


def test_a_new_store_fills_from_every_message_of_the_release(release, pager, home, services):
    shutil.rmtree(home / "store")
    services.start("process")
    services.serve()
    assert_the_releases_rows(release)
    verify()
