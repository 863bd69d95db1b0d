"""`aer policy`."""

from typing import TYPE_CHECKING

import click

from aer.analytics.queries.runs import RunFilter
from aer.cli.analyse.reporting import print_report
from aer.cli.options.help import SectionedGroup
from aer.cli.options.shared import connect, filter_options, format_option, settings
from aer.cli.options.values import Count
from aer.cli.output import notice, print_listing
from aer.sinks.clickhouse.results import Result

if TYPE_CHECKING:
    from aer.evaluation.policy.log import Log
    from aer.evaluation.policy.saved import SavedPolicy
    from aer.evaluation.policy.versions import Definition

_LISTED = ["policy", "version", "frozen", "runs", "reward", "options", "saved_at"]


@click.group(cls=SectionedGroup)
def policy() -> None:
    """Learn which configuration to run an agent with.

    The agent's code defines a policy, with aer.evaluation.Policy, and records its choices.
    """


@policy.command()
@click.argument("name", required=False)
@format_option
def ls(name: str | None, form: str) -> None:
    """List the policies, or every version of one."""
    from aer.evaluation.policy.saved import SavedPolicy, saved_policies

    rows = []
    for saved in [SavedPolicy(settings().home, name)] if name else saved_policies(settings().home):
        every = [saved.version(number) for number in saved.numbers()] if name else []
        for one in every or [saved.latest(saved.definition())]:
            defined = one.definition
            rows.append([saved.name, one.number, one.frozen, one.runs, defined.reward, list(defined.options)])
            rows[-1].append(one.saved_at)
    advice = "There are no policies. One is saved when an agent first chooses with aer.evaluation.Policy."
    print_listing(Result(_LISTED, rows), form, advice)


@policy.command()
@click.argument("name")
@filter_options
@format_option
def learn(name: str, chosen: RunFilter, form: str) -> None:
    """Fit a new version to the assessed runs. Running agents take it up within a second."""
    from aer.evaluation.policy import learning

    print_report(learning.learn(*_logged(name, chosen)), form)


@policy.command()
@click.argument("name")
@filter_options
@format_option
def estimate(name: str, chosen: RunFilter, form: str) -> None:
    """Estimate from the log what it would earn, beside each fixed option. This changes nothing."""
    from aer.evaluation.policy.reporting import estimate_report

    saved, definition, log = _logged(name, chosen)
    print_report(estimate_report(definition, saved.latest(definition), log), form)


@policy.command()
@click.argument("name")
@click.option("--version", "number", type=Count(1, 10**9), help="Go back to this version.")
@click.option("--undo", is_flag=True, help="Explore and learn again.")
def freeze(name: str, number: int | None, undo: bool) -> None:
    """Stop learning and exploring: always pick the option that is rated highest."""
    from aer.evaluation.policy import policy as policies
    from aer.evaluation.policy.saved import SavedPolicy

    saved = SavedPolicy(settings().home, name)
    version = policies.freeze(saved, saved.definition(), not undo, number)
    notice(f"{name} is at version {version.number}, and {'explores and learns' if undo else 'is frozen'}.")


def _logged(name: str, chosen: RunFilter) -> "tuple[SavedPolicy, Definition, Log]":
    from aer.evaluation.policy import log
    from aer.evaluation.policy.saved import SavedPolicy

    saved = SavedPolicy(settings().home, name)
    definition = saved.definition()
    with connect() as store:
        return saved, definition, log.read(store, definition, chosen)
