from contextlib import ExitStack, closing

import pytest

from aer.sinks.clickhouse.migrate import migrate
from aer.sinks.clickhouse.store import Store
from tests.services.clickhouse import clickhouse_server
from tests.services.http_front import http_front


@pytest.fixture(scope="module", params=["embedded", "http-stand-in", "server"])
def migrated(request, tmp_path_factory):
    """The same tests run on the embedded engine, on that engine behind HTTP, and on a ClickHouse server."""
    folder = tmp_path_factory.mktemp("store")
    with ExitStack() as running:
        if request.param == "embedded":
            store = Store.embedded(folder)
        else:
            store = Store.server(
                running.enter_context(clickhouse_server() if request.param == "server" else http_front(folder))
            )
        running.enter_context(closing(store))
        store.command("CREATE DATABASE aer_store")  # fails, and so spares it, if the server holds someone's data
        running.callback(store.command, "DROP DATABASE aer_store SYNC")
        running.callback(store.command, "DROP DATABASE IF EXISTS aer SYNC")
        migrate(store)
        yield store


@pytest.fixture
def store(migrated):
    """Empty, and with merges stopped, so that no merge hides a duplicate."""
    for table in ("events", "runs", "dead_letters", "alerts", "metrics", "erasures"):
        migrated.command(f"TRUNCATE TABLE aer_store.{table}")
        migrated.command(f"SYSTEM STOP MERGES aer_store.{table}")
    return migrated
