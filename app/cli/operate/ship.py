"""`aer ship`."""

import sys

import click

from aer.cli.options.help import Sectioned
from aer.cli.options.shared import connect, format_option, settings
from aer.cli.options.values import Duration
from aer.cli.output import notice, print_rows
from aer.config.settings import SettingsError
from aer.schemas.errors import Outage
from aer.sinks.clickhouse.results import Result


@click.command(cls=Sectioned)
@click.option("--timeout", type=Duration(10**9, or_zero=True), default="60s", help="How long to wait for Kafka. [60s]")
@click.option("--refused", is_flag=True, help="Also send again the events that Kafka refused.")
@format_option
def ship(timeout: float, refused: bool, form: str) -> None:
    """Send what agents left in the spool.

    It goes to Kafka, or without Kafka to the store. The exit status is 1 if any of it is left.
    """
    from aer.producers.spool.segments import REFUSED
    from aer.producers.transport.backlog import Backlog, retry_refused
    from aer.runtime.sending import catch_up

    chosen = settings()
    if refused:
        if chosen.cluster is None:
            raise SettingsError("--refused sends to Kafka, so set AER_KAFKA as it was when the events were recorded.")
        retry_refused(chosen.spool)
    waiting = Backlog(chosen.spool)
    found, refused_before = waiting.count(), Backlog(chosen.spool / REFUSED).count()
    try:
        if chosen.cluster is not None:
            waiting.ship(chosen.cluster, timeout)
        elif not waiting.gone():
            with connect() as store:
                catch_up(store)
    except Outage as error:
        notice(f"Error: {error}")
    done, left, aside = waiting.gone(), waiting.count(), Backlog(chosen.spool / REFUSED).count()
    shipped = max(0, found - left - max(0, aside - refused_before))
    print_rows(Result(["shipped", "left", "refused", "spool"], [[shipped, left, aside, str(chosen.spool)]]), form)
    if aside:
        notice("To send what Kafka refused, raise the topic's max.message.bytes and run `aer ship --refused`.")
    for other in sorted(chosen.spool.parent.glob("*/")):
        if other != chosen.spool and (count := Backlog(other).count()):
            notice(f"{count:,} events in {other} were recorded with other settings; run `aer ship` with those.")
    sys.exit(0 if done and not aside else 1)
