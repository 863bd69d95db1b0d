"""Where copies of an investigation may be that an erasure cannot remove."""

from collections.abc import Iterator

from aer.config.settings import Settings
from aer.evaluation.evaluators.erasure import EvaluatorErasure
from aer.operations.connection import Connection
from aer.operations.erasing.target import Target
from aer.producers.wording import counted
from aer.schemas.digests import sha256
from aer.sinks.clickhouse.results import Reader
from aer.sinks.lifecycle.erasure.finding import by_digests
from aer.sinks.lifecycle.erasure.tombstones import digest_of

_MOST_NAMED = 5
_IS_OF_THESE = f"{digest_of('run_id')} IN {{digests:Array(String)}}"
_TRACE = "JSONExtractString(body, 'trace_id')"
_RELATED = f"""
SELECT investigation_id, run_id FROM aer.runs
WHERE {digest_of("parent_run_id")} IN {{digests:Array(String)}}
    OR run_id IN (SELECT {_TRACE} FROM aer_store.events WHERE kind = 'started' AND {_IS_OF_THESE})
"""
_DETACHED = "SELECT count() FROM system.detached_parts WHERE database = 'aer_store'"


def unreached(store: Connection, target: Target) -> list[str]:
    """Describes each place that an erasure cannot reach, in a sentence or two.

    Ask before erasing, while the store still has the investigation.
    """
    settings = store.settings
    learned = EvaluatorErasure(store, {sha256(target.investigation_id)}).learned_from(settings.home)
    places = [
        *_in_store(store, target),
        *(
            f"The weights of the evaluator {name}, learned from its pairs. Delete it, and train again."
            for name in learned
        ),
        *_in_other_destinations(settings),
    ]
    if settings.kafka:
        places.append("Kafka's topics, until their retention ends: by default 7 days, and 30 for alerts.")
    if settings.clickhouse:
        places.append("Ids in queries that the ClickHouse server has logged, and the server's own backups.")
    return [*places, "Backups, exports, alerts that were sent, model providers, and the homes of other machines."]


def _in_store(store: Reader, target: Target) -> Iterator[str]:
    own = set(target.run_ids)
    if related := sorted({case for case, run_id in by_digests(store, _RELATED, own) if run_id not in own}):
        more = f" and {len(related) - _MOST_NAMED:,} more" * (len(related) > _MOST_NAMED)
        named = ", ".join(map(repr, related[:_MOST_NAMED])) + more
        yield f"Runs that it delegated to, or that share its trace, in other investigations: {named}. Erase each."
    if detached := store.query(_DETACHED).rows[0][0]:
        yield (
            f"{counted(detached, 'detached part')} of ClickHouse's tables, listed in system.detached_parts. Attach or"
            " drop each, and erase again."
        )


def _in_other_destinations(settings: Settings) -> Iterator[str]:
    """Describes this home's other destinations.

    A home has a spool for each destination that it has recorded for, and an erasure goes to only one.
    """
    others = {folder.name for folder in settings.spool.parent.glob("*/")}
    if settings.clickhouse and (settings.home / "store").exists():
        others.add("local")
    for name in sorted(others - {settings.spool.name, settings.store_spool.name}):
        if name != "local":
            yield f"What this home has sent to {name.rpartition('-')[0]}. Erase again with the settings for that."
        elif (settings.home / "store").exists():
            yield f"The embedded store in {settings.home / 'store'}. Erase again without AER_CLICKHOUSE."
