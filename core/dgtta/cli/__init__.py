"""The `dgtta` command. Each subcommand is the `command` of the module of its name, and imports its work when run."""

import importlib
from typing import Any

import click

from dgtta.cli.display import report_failure
from dgtta.cli.startup import leave, tune_process
from dgtta.errors import Cancelled, DgttaError
from dgtta.version import __version__

_COMMANDS = ("demo", "segment", "train", "evaluate", "models")


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return importlib.import_module(f"dgtta.cli.{cmd_name}").command if cmd_name in _COMMANDS else None

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except DgttaError as error:
            report_failure(error)
            ctx.exit(1)
        except (Cancelled, KeyboardInterrupt):
            click.echo("Cancelled.", err=True)
            ctx.exit(130)


@click.group(cls=_Commands)
@click.version_option(__version__)
def main() -> None:
    """Segment 3D scans that the model was never trained for. Research software, not a medical device."""
    tune_process()


def run() -> None:
    """The program's entry point. Unlike `main`, it takes the process with it."""
    try:
        main(prog_name="dgtta")
    except SystemExit as end:
        leave(int(end.code or 0))
