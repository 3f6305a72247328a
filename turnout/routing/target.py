"""Whose a request is, and whether it names its model: what its `model` and its API key say together."""

from fnmatch import fnmatchcase
from typing import NamedTuple

from turnout.config.application import Application
from turnout.config.catalog import AUTO
from turnout.config.load import Config
from turnout.domain.errors import Refused
from turnout.domain.facts import Caller
from turnout.domain.ids import DEFAULT_APPLICATION

MAX_NAME_CHARS = 256
"""A longer name is matched against no pattern."""
_ONLY_STARS = str.maketrans({"[": "[[]", "?": "[?]"})


class Target(NamedTuple):
    application: Application
    named: str | None
    """The catalogue model that was asked for, or None to route."""


def target_of(config: Config, model: str, caller: Caller) -> Target:
    """Raises `Refused` for an unknown name, and for another application than the key's."""
    name = _unaliased(config, model)
    head, colon, asked = name.partition(":")
    if head != AUTO and name not in config.catalog:
        message = (
            "no model has that name: ask for 'auto', 'auto:APPLICATION' or a model in /v1/models, "
            "or set routing.aliases"
        )
        raise Refused(message, code="model_not_found", status=404, field="model")
    application = asked if head == AUTO and colon else caller.application or DEFAULT_APPLICATION
    require_own(application, caller.key_name, caller.application)
    return Target(config.application(application), None if head == AUTO else name)


def require_own(asked: str, key_name: str, own: str | None) -> None:
    """A key that has an application gets the same refusal for every other, whether or not it exists."""
    if own is not None and asked != own:
        message = (
            f"the API key {key_name} belongs to the application {own!r}, so it may not use {asked[:100]!r}"
        )
        raise Refused(message, code="application_not_allowed", status=403, field="application")


def _unaliased(config: Config, name: str) -> str:
    """An exact alias comes first, then a real name, then the first pattern that matches."""
    aliases = config.settings.routing.aliases
    if name in aliases:
        return aliases[name]
    if name in config.catalog or name.partition(":")[0] == AUTO or len(name) > MAX_NAME_CHARS:
        return name
    patterns = (alias for alias in aliases if "*" in alias)
    return next((aliases[each] for each in patterns if fnmatchcase(name, each.translate(_ONLY_STARS))), name)
