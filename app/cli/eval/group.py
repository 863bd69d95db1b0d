"""The group `aer eval`."""

from difflib import get_close_matches
from pathlib import Path

import click

from aer.cli.eval.results import gate, leaderboard, ls
from aer.cli.eval.run import run
from aer.cli.eval.score import score
from aer.cli.options.help import SectionedGroup


class _RunsByDefault(SectionedGroup):
    """A group whose default command is `run`.

    `aer eval cases.csv --model m` and `aer eval --dataset cases.csv` are `aer eval run`.
    """

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        if args and args[0] not in (*self.commands, *ctx.help_option_names) and not self._is_mistyped(args[0]):
            args = ["run", *args]
        return super().parse_args(ctx, args)

    def _is_mistyped(self, word: str) -> bool:
        return word.isalpha() and bool(get_close_matches(word, self.commands)) and not Path(word).exists()


@click.group("eval", cls=_RunsByDefault)
def eval_() -> None:
    """Run a dataset across models and prompts, score it, and gate a release on the result.

    `aer eval DATASET ...` is short for `aer eval run DATASET ...`.
    """


eval_.add_command(run)
eval_.add_command(score)
eval_.add_command(ls)
eval_.add_command(leaderboard)
eval_.add_command(gate)
