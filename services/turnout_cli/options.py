"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

DEFAULT_CONFIG = Path("config.yaml")
ConfigFile = Annotated[Path, typer.Option("--config", metavar="FILE", help="The config file.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
OneApplication = Annotated[str, typer.Option("--application", metavar="NAME", help="Which application.")]
AnyApplication = Annotated[
    str | None, typer.Option("--application", metavar="NAME", help="Only this application. Default: all.")
]
