"""`turnout topics`."""

import json
from functools import partial
from typing import Annotated

import typer

from turnout_cli.options import DEFAULT_CONFIG, AsJson, ConfigFile


def topics(
    config_file: ConfigFile = DEFAULT_CONFIG,
    check: Annotated[
        bool, typer.Option("--check", help="Create nothing, and fail if one is missing.")
    ] = False,
    wait: Annotated[float, typer.Option(min=0, metavar="SEC", help="How long to wait for a broker.")] = 0,
    as_json: AsJson = False,
) -> None:
    """Create the Kafka topics that are missing, and verify the others."""
    from turnout_cli.stored import load_kafka_config
    from turnout_streams.kafka.offline import with_cluster
    from turnout_streams.kafka.provision import provision

    settings = load_kafka_config(config_file).settings.kafka
    done = with_cluster(settings, partial(provision, create=not check), admin_only=True, wait_sec=wait)
    if as_json:
        typer.echo(json.dumps(done._asdict(), indent=2))
        return
    for name in done.created:
        typer.echo(f"Created {name}")
    for note in done.notes:
        typer.echo(f"Note: {note}")
    typer.echo(f"All {len(done.created + done.verified)} topics are ready. Partitions: {done.partitions}.")
