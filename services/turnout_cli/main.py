"""The `turnout` command. Each command's module is imported only when it is run, to keep starts quick."""

import sys
from importlib import import_module

import typer

from turnout.domain.errors import TurnoutError

COMMANDS = {
    "init": "turnout_cli.init",
    "import-litellm": "turnout_cli.import_litellm",
    "check": "turnout_cli.check",
    "demo": "turnout_cli.demo",
    "calibrate": "turnout_cli.calibrate",
    "warm-start": "turnout_cli.warm_start",
    "critic": "turnout_cli.critic",
    "serve": "turnout_cli.serve",
    "backup": "turnout_cli.backup",
    "worker": "turnout_cli.worker",
    "topics": "turnout_cli.topics",
    "dead-letters": "turnout_cli.dead_letters",
    "rebuild": "turnout_cli.rebuild",
    "replay": "turnout_cli.replay",
    "report": "turnout_cli.report",
    "loadtest": "turnout_cli.loadtest",
}
"""Each module has a function named as its command, with `_` for `-`."""


def main() -> None:
    run(sys.argv[1:], "turnout")


def run(arguments: list[str], program: str) -> None:
    app = typer.Typer(
        help="Turnout sends each request to the cheapest language model that is good enough.",
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,  # they would print local variables, which hold keys and prompts
    )
    app.callback()(_options)
    for name in [name for name in arguments[:1] if name in COMMANDS] or COMMANDS:
        app.command(name)(getattr(import_module(COMMANDS[name]), name.replace("-", "_")))
    try:
        app(arguments, prog_name=program)
    except (TurnoutError, OSError) as error:
        typer.echo(f"Error: {error}", err=True)
        sys.exit(1)


def _print_version(asked: bool) -> None:
    if asked:
        typer.echo(import_module("importlib.metadata").version("turnout"))
        raise typer.Exit


def _options(
    _: bool = typer.Option(False, "--version", callback=_print_version, help="Print the version and exit."),
) -> None:
    pass
