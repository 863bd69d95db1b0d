"""Writes events that are still in Avro. The engine decodes those that it can, and Python the rest."""

from collections.abc import Callable, Sequence

from aer.schemas.codec import Decoder
from aer.schemas.events import Event
from aer.schemas.fields import Record
from aer.schemas.received import Raw, Received
from aer.sinks.clickhouse.staging.batch import stageable, staged
from aer.sinks.clickhouse.store import Store
from aer.sinks.clickhouse.writer import write, write_staged


def write_encoded(store: Store, raws: Sequence[Raw], decoder: Decoder) -> list[Received[Record]]:
    """Stores events that are still in Avro, as `write` stores decoded ones."""

    def decode(positions: Sequence[int]) -> list[Received[Record]]:
        return [raws[position].decode(decoder, Event) for position in positions]

    rest = write_plain(store, [raw.value for raw in raws], decode)
    return write(store, rest) if rest else []


def write_plain(
    store: Store,
    messages: Sequence[bytes],
    decode: Callable[[Sequence[int]], list[Received[Record]]],
    await_turn: Callable[[], None] = lambda: None,
) -> list[Received[Record]]:
    """Stores the events that the engine vouches for, and gives the other messages, decoded, for `write`.

    `decode` is given their positions. Nothing is stored until `await_turn` has returned.
    """
    everything, offered = range(len(messages)), stageable(messages)
    with staged(store, [messages[position] for position in offered]) as rows:
        unoffered = set(everything).difference(offered) if len(offered) < len(messages) else ()
        rest = decode(sorted([*unoffered, *(offered[at] for at in rows.declined)]) if rows else everything)
        await_turn()
        if not rows or write_staged(store, rows, rest):
            return rest
    return decode(everything)
