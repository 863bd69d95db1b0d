"""Numbered migrations, and the ledger of those applied.

Every statement can be run twice, so a migration that was interrupted, or that two processes began
together, is simply run again.
"""

import re
import secrets
from collections.abc import Iterable
from graphlib import TopologicalSorter
from pathlib import Path

from aer.schemas.errors import Halt, Outage
from aer.sinks.clickhouse.results import QueryError, Reader
from aer.sinks.clickhouse.store import Store

MIGRATIONS = {int(path.name[:4]): path for path in sorted(Path(__file__).with_name("migrations").glob("*.sql"))}

_LEDGER = """
CREATE TABLE IF NOT EXISTS aer_store.migrations
(number UInt32, name String, token String, applied_at DateTime64(6, 'UTC') DEFAULT now64(6))
ENGINE = MergeTree ORDER BY number SETTINGS fsync_after_insert = 1, fsync_part_directory = 1
"""


def migrate(store: Store) -> None:
    """Needs only the right to read when the store is up to date."""
    try:
        applied = _applied(store)
    except (QueryError, Outage):  # a new store; if it was an outage, the next command says so
        for statement in ("CREATE DATABASE IF NOT EXISTS aer", "CREATE DATABASE IF NOT EXISTS aer_store", _LEDGER):
            store.command(statement)
        applied = _applied(store)
    if unknown := applied - MIGRATIONS.keys():
        raise Halt(f"the store at {store.name} has migration {max(unknown)}, from a newer aer. Upgrade aer to use it.")
    if pending := {number: path for number, path in MIGRATIONS.items() if number not in applied}:
        for statement in _views_last(each for path in pending.values() for each in statements(path)):
            store.command(statement)
        token = secrets.token_hex(4)
        store.insert("migrations", [{"number": n, "name": path.stem, "token": token} for n, path in pending.items()])


def statements(migration: Path) -> list[str]:
    parts = re.split(r";$", migration.read_text(encoding="utf-8").strip(), flags=re.MULTILINE)[:-1]
    return [re.sub(r"(?m)(^| +)--.*$", "", part).strip() for part in parts]


def _views_last(pending: Iterable[str]) -> list[str]:
    """Each view is made once, in its latest form, after the views that it reads."""
    others, views = [], {}
    for statement in pending:
        if view := re.match(r"CREATE OR REPLACE VIEW (\S+)", statement):
            views[view[1]] = statement
        else:
            others.append(statement)
    reads = {name: views.keys() & set(re.findall(r"aer\w*\.\w+", sql)) - {name} for name, sql in views.items()}
    return [*others, *(views[name] for name in TopologicalSorter(reads).static_order())]


def store_id(store: Reader) -> str:
    """Tells this store from any other, including a new one at the same address."""
    # By number first, since the clock may have been set back before a later migration.
    first = "SELECT token FROM aer_store.migrations ORDER BY number, applied_at, token LIMIT 1"
    return str(store.query(first).rows[0][0])


def _applied(store: Store) -> set[int]:
    return {number for (number,) in store.query("SELECT number FROM aer_store.migrations").rows}
