"""The group `aer eval`."""

import click


class _RunsByDefault(click.Group):
    """`aer eval cases.csv --model m` and `aer eval --dataset cases.csv` are `aer eval run`."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        if args and args[0] not in (*self.commands, *ctx.help_option_names):
            args = ["run", *args]
        return super().parse_args(ctx, args)

    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(self.commands, key=lambda name: name != "run")


@click.group("eval", cls=_RunsByDefault)
def eval_() -> None:
    """Run a dataset across models and prompts, score it, and gate a release on the result.

    `aer eval DATASET ...` is short for `aer eval run DATASET ...`.
    """
