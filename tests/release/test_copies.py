"""A release's backup and record folders come back whole, in a store that can be recorded into."""

import pytest

import aer
from tests.commands import run_cli, sql
from tests.release.breaks import expected_rows
from tests.release.pinned import assert_same_rows, assert_same_scores_and_choices, verify

pytestmark = pytest.mark.usefixtures("store")


def record_beside_the_releases_runs():
    with aer.start_investigation("INC-1", agent="reviewer") as run:
        run.log_step("Read the diagnosis")
    aer.flush()
    assert sql("SELECT run_count, step_count FROM investigations WHERE investigation_id = 'INC-1'") == [(3, 4)]
    verify()


def test_a_backup_restores_to_the_releases_rows_evaluators_and_policy(release):
    with release.opened("backup"):
        run_cli("restore", "backup")
        assert_same_rows(expected_rows(release, "backup"))
        assert_same_scores_and_choices(release)
        run_cli("rebuild")
        assert_same_rows(expected_rows(release, "rebuilt"))
        record_beside_the_releases_runs()


def test_record_folders_verify_and_import_to_the_releases_rows(release):
    with release.opened("records"):
        verify("records")
        run_cli("import", "records")
        assert_same_rows(expected_rows(release, "records"))
        record_beside_the_releases_runs()
