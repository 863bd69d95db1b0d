"""The command group, and how failures become messages and exit statuses."""

import logging
import sys
from pathlib import Path
from typing import Any

import click

from aer.cli import (
    alerts,
    assess,
    compare,
    dead_letters,
    demo,
    keeping,
    operate,
    policy,
    read,
    replay,
    report,
    search,
    ship,
    transfer,
    trust,
)
from aer.cli.eval import eval_
from aer.cli.evaluator import evaluator
from aer.cli.output import notice
from aer.schemas.failures import Halt, Outage
from aer.settings import SettingsError
from aer.sinks.results import QueryError


class _Group(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except (SettingsError, QueryError) as error:
            notice(f"Error: {error}")
            sys.exit(2)
        except BrokenPipeError:  # click deals with it
            raise
        except (Outage, Halt, OSError) as error:
            notice(f"Error: {error}")
            sys.exit(1)


class _Notices(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        notice(self.format(record))


@click.group(cls=_Group, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.option("--home", type=click.Path(file_okay=False, path_type=Path), help="Data folder. [AER_HOME; ~/.aer]")
@click.option("--kafka", metavar="SERVERS", help="Kafka bootstrap servers. [AER_KAFKA]")
@click.option("--clickhouse", metavar="URL", help="ClickHouse server; embedded without one. [AER_CLICKHOUSE]")
@click.version_option(package_name="aer-backbone")
@click.pass_context
def cli(ctx: click.Context, /, **arguments: object) -> None:
    """Ask why your agents did what they did.

    Exit status: 0 for success, 1 when a check or a service failed, 2 for bad usage or input.
    """
    ctx.obj = arguments
    logging.basicConfig(handlers=[_Notices()], format="%(message)s", level=logging.WARNING)
    logging.getLogger("aer").setLevel(logging.INFO)


for command in (
    *(
        demo.demo,
        read.ls,
        read.show,
        search.search,
        read.sql,
        alerts.alerts,
        assess.assess,
        transfer.import_,
        transfer.export,
    ),
    *(report.report, compare.compare, replay.replay, eval_, evaluator, policy.policy),
    *(operate.status, ship.ship, operate.serve, operate.process, operate.sink),
    *(trust.verify, trust.rebuild, dead_letters.dead_letters, keeping.pin, keeping.erase, keeping.gc),
    *(trust.backup, trust.restore),
):
    cli.add_command(command)
