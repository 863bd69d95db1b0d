"""Stores are brought up to date when they are opened, and a newer aer's store is refused."""

import hashlib
import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from aer.schemas.errors import Halt
from aer.sinks.clickhouse import migrate as migrations
from aer.sinks.clickhouse.migrate import MIGRATIONS, VIEWS, VIEWS_VERSION, migrate, store_id
from aer.sinks.clickhouse.store import Store
from tests.release.pinned import releases

SCHEMA = "SELECT create_table_query FROM system.tables WHERE database LIKE 'aer%' ORDER BY database, name"


@pytest.fixture
def store(tmp_path):
    with closing(Store.embedded(tmp_path / "store")) as store:
        migrate(store)
        yield store


@pytest.fixture
def views(tmp_path, monkeypatch):
    """The views of an aer that has only `runs` and `answer`, which reads it."""
    folder = tmp_path / "views"
    folder.mkdir()
    shutil.copy(VIEWS / "runs.sql", folder)
    monkeypatch.setattr(migrations, "VIEWS", folder)

    def become(answer, version=VIEWS_VERSION, comment=""):
        view = f"CREATE OR REPLACE VIEW aer.answer AS SELECT count() + {answer} AS n FROM aer.runs;\n"
        (folder / "answer.sql").write_text(comment + view)
        monkeypatch.setattr(migrations, "VIEWS_VERSION", version)

    return become


def answer(store):
    return store.query("SELECT n FROM answer").rows[0][0]


@pytest.mark.parametrize("release", releases(), ids=lambda release: release.commit)
def test_a_releases_store_keeps_its_id_and_gets_the_schema_of_a_new_one(release, tmp_path):
    with closing(Store.embedded(tmp_path / "new")) as new:
        migrate(new)
        expected = new.query(SCHEMA).rows
    with closing(Store.embedded(release.unpack("home", tmp_path / "release") / "home" / "store")) as store:
        identity = store_id(store)
        migrate(store)
        assert (store_id(store), store.query(SCHEMA).rows) == (identity, expected)
        digests = store.query(f"SELECT DISTINCT digest FROM aer_store.applied_views WHERE version = {VIEWS_VERSION}")
        assert len(digests.rows) == 1, "the views have changed since this release, so raise VIEWS_VERSION"


def test_a_released_migration_is_never_edited():
    """Stores in use have run these. To change a table, add a migration. A release adds its digest here."""
    digests = {number: hashlib.sha256(path.read_bytes()).hexdigest()[:12] for number, path in MIGRATIONS.items()}
    assert {11: "70e7816ae77e"}.items() <= digests.items()


def test_each_view_is_in_a_commented_file_of_its_name(store):
    made = store.query("SELECT database, name FROM system.tables WHERE database LIKE 'aer%' AND engine = 'View'").rows
    files = {VIEWS / ("" if database == "aer" else "private") / f"{name}.sql" for database, name in made}
    assert files == set(VIEWS.rglob("*.sql"))
    assert all(file.read_text().startswith("-- ") for file in files)


def test_two_processes_can_redo_an_interrupted_migration_at_once(store):
    expected = store.query(SCHEMA).rows
    for statement in ("TRUNCATE aer_store.migrations", "DROP TABLE aer_store.applied_views", "DROP VIEW aer.steps"):
        store.command(statement)
    with ThreadPoolExecutor() as pool:
        list(pool.map(migrate, [store, store]))
    assert store.query(SCHEMA).rows == expected


def test_a_view_is_applied_again_whenever_its_text_changes(store, views):
    for number in (1, 2, 1):
        views(number)
        migrate(store)
        assert answer(store) == number


def test_a_store_that_is_up_to_date_is_only_read_even_if_a_comment_has_changed(store, views, monkeypatch):
    views(1)
    migrate(store)
    views(1, comment="-- Reworded; twice;\n")
    for writing in ("command", "insert_raw"):
        monkeypatch.delattr(Store, writing)
    migrate(store)


def test_an_older_aer_refuses_newer_views_and_leaves_them_alone(store, views):
    views(2, VIEWS_VERSION + 1)
    migrate(store)
    views(1)
    with pytest.raises(Halt, match="of the views, from a newer aer"):
        migrate(store)
    assert answer(store) == 2


def test_the_newer_views_win_when_an_older_aer_applied_its_own_at_the_same_time(store, views):
    def overtaken(statement):
        del store.command
        views(2, VIEWS_VERSION + 1)
        migrate(store)
        views(1)
        store.command(statement)

    views(1)
    store.command = overtaken
    migrate(store)
    assert answer(store) == 1
    views(2, VIEWS_VERSION + 1)
    migrate(store)
    assert answer(store) == 2


def test_a_store_with_a_newer_migration_is_refused(store):
    store.insert("migrations", [{"number": 9_999, "name": "future", "token": "x"}])
    with pytest.raises(Halt, match="migration 9999, from a newer aer"):
        migrate(store)


def test_a_store_keeps_its_id_when_it_is_upgraded_under_a_clock_that_was_set_back(store):
    """The stages' state and the sink's offsets are kept under that id."""
    identity, latest = store_id(store), max(MIGRATIONS)
    store.command(f"INSERT INTO aer_store.migrations VALUES ({latest}, 'later', 'another', '2020-01-01 00:00:00')")
    assert store_id(store) == identity
