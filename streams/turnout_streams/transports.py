"""Picks embedded mode or Kafka for a config. Kafka's libraries are imported only when it is used."""

import time

from turnout.config.load import Config
from turnout.domain.ids import Keyring
from turnout.pipeline.transport import Clock, Transport
from turnout.state.shared import SharedState
from turnout_streams.embedded.data_dir import deployment_secret
from turnout_streams.embedded.engine import stored_state
from turnout_streams.embedded.transport import EmbeddedTransport


def keyring_for(config: Config) -> Keyring:
    signing_keys = [key.get_secret_value().encode() for key in config.settings.trace_signing_keys]
    return Keyring(deployment_secret(config.settings).encode(), signing_keys)


def open_transport(config: Config, keyring: Keyring, clock: Clock = time.time) -> Transport:
    if config.settings.kafka.bootstrap_servers:
        from turnout_streams.kafka.transport import KafkaTransport

        return KafkaTransport(config, keyring)
    return EmbeddedTransport(config, keyring, clock)


def current_state(config: Config) -> SharedState:
    """The policy, the operators' changes and the accounts, whether or not a gateway is running."""
    if config.settings.kafka.bootstrap_servers:
        from turnout_streams.kafka import offline

        return offline.stored_state(config.settings.kafka)
    return stored_state(config.settings.data_dir)
