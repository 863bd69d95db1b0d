from contextlib import closing

from aer.config.settings import load_settings
from aer.producers.spool.segments import frame, header
from aer.schemas.codec.avro_schemas import committed
from aer.schemas.events import Event
from aer.schemas.fields import now
from aer.sinks.clickhouse import migrate
from aer.sinks.clickhouse.event_rows import event_row, stored_events
from aer.sinks.clickhouse.store import Store
from tests.commands import run_cli, sql
from tests.runs import make_run, step
from tests.schemas.test_formats import frozen

FIRST_RELEASE = 3


def test_a_store_and_a_spool_of_the_first_release_open_whole(home, monkeypatch):
    events = [event for event, _ in make_run(step(1, "df"), run_id="stored")]
    spool = load_settings().spool
    spool.mkdir(parents=True)
    frames = [frame(b"i1", message, now()) for message in frozen("event.v1.hex")]
    (spool / "1-1-old.seg").write_bytes(header(committed(Event)[0]) + b"".join(frames))
    (home / "store").mkdir()
    with closing(Store.embedded(home / "store")) as store:
        with monkeypatch.context() as earlier:
            earlier.setattr(migrate, "MIGRATIONS", {n: migrate.MIGRATIONS[n] for n in range(1, FIRST_RELEASE + 1)})
            migrate.migrate(store)
        store.insert("events", [event_row(event) for event in events])
        assert sql("SELECT run_id, count() FROM events GROUP BY 1 ORDER BY 1") == [("r1", len(frames)), ("stored", 3)]
        assert sql("SELECT output, output_digest FROM tool_calls WHERE run_id = 'stored'") == [("ok", None)]
        assert stored_events(store, "stored") == events
        run_cli("rebuild")
        run_cli("verify")


def test_a_new_store_is_the_same_as_one_that_ran_every_statement_in_turn(home):
    made = "SELECT create_table_query FROM system.tables WHERE database LIKE 'aer%' AND name != 'migrations' ORDER BY 1"
    with closing(Store.embedded(home / "store")) as store:
        migrate.migrate(store)
        at_once = store.query(made).rows
        for database in ("aer", "aer_store"):
            store.command(f"DROP DATABASE {database} SYNC")
            store.command(f"CREATE DATABASE {database}")
        for path in migrate.MIGRATIONS.values():
            for statement in migrate.statements(path):
                store.command(statement)
        assert store.query(made).rows == at_once


def test_a_store_keeps_its_identity_when_it_is_upgraded_under_a_clock_that_was_set_back(store):
    """The stages' state and the sink's offsets are kept under that identity."""
    migrate.migrate(store)
    identity, latest = migrate.store_id(store), max(migrate.MIGRATIONS)
    store.command(f"INSERT INTO aer_store.migrations VALUES ({latest}, 'later', 'another', '2020-01-01 00:00:00')")
    assert migrate.store_id(store) == identity
