"""`turnout init`."""

from importlib.resources import files
from pathlib import Path
from shlex import quote
from typing import Annotated

import typer

from turnout.config.settings import AuditSettings
from turnout.domain.errors import TurnoutError


def init(
    folder: Annotated[Path, typer.Argument(metavar="[DIR]", help="Where to write them.")] = Path(),
) -> None:
    """Write commented starter config files."""
    starters = sorted(files("turnout_cli").joinpath("starter").iterdir(), key=lambda starter: starter.name)
    if taken := [str(folder / starter.name) for starter in starters if (folder / starter.name).exists()]:
        raise TurnoutError(f"nothing was written, since it would replace {', '.join(taken)}")
    folder.mkdir(parents=True, exist_ok=True)
    for starter in starters:
        (folder / starter.name).write_bytes(starter.read_bytes())
        typer.echo(f"Wrote {folder / starter.name}")
    typer.echo(
        "\nAudits are on: to learn without feedback, Turnout buys second answers and a judge's verdicts.\n"
        f"They may cost up to ${AuditSettings().daily_budget_usd:g} a day for each application, "
        "most at first. See `audit` in config.yaml."
    )
    config = quote(str(folder / "config.yaml"))
    typer.echo(f"\nList your models and their keys' variables in {folder / 'models.yaml'}, then run:")
    typer.echo(f"  turnout check --config {config} --probe\n  turnout serve --config {config}")
