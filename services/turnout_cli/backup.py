"""`turnout backup`."""

import os
from pathlib import Path
from typing import Annotated

import typer

from turnout.config.load import load_config
from turnout.domain.errors import TurnoutError
from turnout_cli.options import DEFAULT_CONFIG, AsJson, ConfigFile
from turnout_cli.output import show
from turnout_streams.embedded.backup import back_up


def backup(
    out: Annotated[Path, typer.Argument(metavar="OUT", help="A new or an empty folder.")],
    config_file: ConfigFile = DEFAULT_CONFIG,
    as_json: AsJson = False,
) -> None:
    """Copy embedded mode's state while the gateway runs. To restore it, use the copy as data_dir."""
    settings = load_config(config_file, os.environ).settings
    if settings.kafka.bootstrap_servers:
        raise TurnoutError(f"{config_file} sets kafka.bootstrap_servers, so the state is in Kafka's topics")
    files = back_up(settings.data_dir, out)
    size_bytes = sum(path.stat().st_size for path in files)
    result = {"out": str(out), "files": [str(path.relative_to(out)) for path in files], "bytes": size_bytes}
    show(result, [f"Copied {settings.data_dir} to {out}: {size_bytes:,} bytes."], as_json)
