"""The config that a gateway serves by."""

from turnout.config.load import Config


class ConfigInForce:
    """A reload replaces `current` whole, so work that must see one config throughout keeps what it read."""

    def __init__(self, config: Config) -> None:
        self.current = config
