"""What a command that needs no running gateway reads."""

import os
from pathlib import Path

import typer

from turnout.config.load import Config, load_config
from turnout.domain.errors import ConfigError
from turnout.state.reload import LiveConfig
from turnout.state.shared import SharedState
from turnout_streams.transports import current_state


def state_in_force(config_file: Path) -> tuple[Config, SharedState]:
    """The config and the state that a gateway would have, if it were started now."""
    live = LiveConfig(load_config(config_file, os.environ), os.environ)
    shared = current_state(live.config)
    live.follow(shared)
    if live.problem:
        typer.echo(f"Warning: {live.problem}", err=True)
    return live.config, shared


def load_kafka_config(path: Path) -> Config:
    """For a command that makes sense only with Kafka."""
    config = load_config(path, os.environ)
    if not config.settings.kafka.bootstrap_servers:
        problem = "is not set, and this command is for Kafka; without it, `turnout serve` does everything"
        raise ConfigError(f"{path}: kafka.bootstrap_servers: {problem}")
    return config
