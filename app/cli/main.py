"""The command group, and how failures become messages and exit statuses."""

import os
import sys
from importlib import import_module
from pathlib import Path
from typing import Any

import click

from aer.cli.options.help import Suggesting

# Each command's place in this package, and its line in the help. Only the one that is run is imported.
_SECTIONS = {
    "Read runs": {
        "demo": ("read.demo.demo", "Record a simulated fleet, and open it in the browser."),
        "ls": ("read.runs.ls", "List runs, newest first."),
        "show": ("read.runs.show", "Tell the story of a run."),
        "search": ("read.search.search", "Find text in reasoning and tool data, newest run first."),
        "sql": ("read.runs.sql", "Run a read-only ClickHouse query over the views."),
        "alerts": ("read.alerts.alerts", "List alerts, newest first."),
    },
    "Analyse": {
        "assess": ("analyse.assess.assess", "Record a judgement of a run, or a CSV of them."),
        "report": ("analyse.report.report", "Ask about many runs at once."),
        "compare": ("analyse.compare.compare", "Compare two models, versions or prompts, or two runs."),
    },
    "Replay, evaluate and learn": {
        "replay": ("replay.command.replay", "Walk through recorded runs, or run them again."),
        "eval": ("eval.group.eval_", "Run a dataset, score it, and gate a release on the result."),
        "evaluator": ("evaluator.group.evaluator", "Learn what people prefer, and score outputs by it."),
        "policy": ("policy.policy", "Learn which configuration to run an agent with."),
    },
    "Move and keep data": {
        "import": ("data.transfer.import_", "Bring in runs from files, folders and archives."),
        "export": ("data.transfer.export", "Write runs as record folders, tables or OTLP traces."),
        "pin": ("data.pin.pin", "Put runs in a named set, which exempts them from retention."),
        "gc": ("data.gc.gc", "Apply retention now."),
        "erase": ("data.erase.erase", "Remove an investigation and all its runs, pinned or not."),
        "verify": ("data.trust.verify", "Check hash chains, sequence and signatures."),
        "backup": ("data.trust.backup", "Copy the whole store into a new folder."),
        "restore": ("data.trust.restore", "Add a backup to the store."),
    },
    "Operate": {
        "serve": ("operate.services.serve", "Serve the web app, and keep the store open and up to date."),
        "process": ("operate.services.process", "Run a Faust worker that assembles runs, metrics and alerts."),
        "sink": ("operate.services.sink", "Store Kafka's messages in ClickHouse."),
        "status": ("operate.services.status", "Show the spool backlog, consumer lag, dead letters and losses."),
        "ship": ("operate.ship.ship", "Send what agents left in the spool."),
        "dead-letters": ("operate.dead_letters.dead_letters", "List or redrive the messages that could not be used."),
        "rebuild": ("data.trust.rebuild", "Recompute runs, alerts and metrics from the stored events."),
    },
}
_PLACES = {name: place for commands in _SECTIONS.values() for name, (place, _) in commands.items()}


class _Group(Suggesting):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_PLACES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _PLACES:
            return None
        module, name = _PLACES[cmd_name].rsplit(".", 1)
        command: click.Command = getattr(import_module(f"aer.cli.{module}"), name)
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, _PLACES))
        for heading, commands in _SECTIONS.items():
            with formatter.section(heading):
                formatter.write_dl([(name.ljust(width), summary) for name, (_, summary) in commands.items()])

    def invoke(self, ctx: click.Context) -> Any:
        from aer.analytics.reports.parts.options import BadOption
        from aer.cli.output import notice
        from aer.config.settings import SettingsError, load_settings
        from aer.runtime.full_disk import full_disk_explained
        from aer.schemas.errors import BadInput, Halt, Outage

        try:
            with full_disk_explained(lambda: load_settings(ctx.obj)):
                return super().invoke(ctx)
        except click.NoSuchOption as error:
            if any(error.option_name in own.opts for own in self.params if own.expose_value):
                raise click.UsageError(f"Put {error.option_name} before the command.", error.ctx) from None
            raise
        except BadOption as error:
            notice(f"Error: Invalid value for '--{error.option.replace('_', '-')}': {error.reason}")
            sys.exit(2)
        except (SettingsError, BadInput) as error:
            notice(f"Error: {error}")
            sys.exit(2)
        except BrokenPipeError:  # click deals with it
            raise
        except (Outage, Halt, OSError) as error:
            notice(f"Error: {error}")
            sys.exit(1)


@click.group(cls=_Group, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.option(
    "--home", type=click.Path(file_okay=False, path_type=Path), metavar="FOLDER", help="Data folder. [AER_HOME; ~/.aer]"
)
@click.option("--kafka", metavar="SERVERS", help="Kafka bootstrap servers. [AER_KAFKA]")
@click.option("--clickhouse", metavar="URL", help="ClickHouse server; embedded without one. [AER_CLICKHOUSE]")
@click.version_option(package_name="aer-backbone")
@click.pass_context
def cli(ctx: click.Context, /, **arguments: object) -> None:
    """Ask why your agents did what they did.

    Exit status: 0 for success, 1 when a check or a service failed, 2 for bad usage or input.
    """
    from aer.cli.output import log_as_notices

    ctx.obj = arguments
    # This reaches what a library writes too, such as the embedded engine's files.
    users_umask = ctx.meta["users_umask"] = os.umask(0o077)
    ctx.call_on_close(lambda: os.umask(users_umask))
    log_as_notices()
