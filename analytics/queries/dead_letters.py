"""Finding dead letters, and reading their bytes."""

from collections.abc import Sequence
from typing import NamedTuple

from aer.analytics.queries.runs import SHORTEST_PREFIX
from aer.schemas.errors import BadInput
from aer.sinks.clickhouse.results import Reader, Result


class Letter(NamedTuple):
    dead_letter_id: str
    size: int


def list_letters(store: Reader, limit: int | None = None) -> Result:
    """The dead letters without their bytes, newest first."""
    limited = "" if limit is None else f"LIMIT {limit:d}"
    return store.query(
        "SELECT dead_letter_id, failed_at, source, position, toValidUTF8(key) AS key, size, reason"
        f" FROM dead_letters ORDER BY failed_at DESC, dead_letter_id {limited}"
    )


def count_letters(store: Reader) -> int:
    return int(store.query("SELECT count() FROM dead_letters").rows[0][0])


def find_letter(store: Reader, identifier: str) -> Letter:
    """The one letter whose id begins with `identifier`. Raises `BadInput` if there are none, or several."""
    query = "SELECT dead_letter_id, size FROM dead_letters WHERE startsWith(dead_letter_id, {id:String}) LIMIT 2"
    found = store.query(query, {"id": identifier}).rows if len(identifier) >= SHORTEST_PREFIX else []
    if len(found) != 1:
        which = "several dead letters begin" if found else "no dead letter begins"
        raise BadInput(f"{which} with {identifier!r}; see `aer dead-letters`")
    return Letter(*found[0])


def named_or_all(store: Reader, identifiers: Sequence[str]) -> list[Letter]:
    """The letters that the identifiers name, or if there is no identifier, all of them, oldest first."""
    if identifiers:
        return list(dict.fromkeys(find_letter(store, one) for one in identifiers))
    query = "SELECT dead_letter_id, size FROM dead_letters ORDER BY failed_at"
    return [Letter(*row) for row in store.query(query).rows]


def values_of(store: Reader, ids: Sequence[str]) -> dict[str, bytes]:
    """Each letter's bytes, by its id."""
    query = "SELECT dead_letter_id, hex(value) FROM dead_letters WHERE dead_letter_id IN {ids:Array(String)}"
    return {letter: bytes.fromhex(value) for letter, value in store.query(query, {"ids": list(ids)}).rows}
