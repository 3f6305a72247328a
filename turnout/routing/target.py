"""Whose a request is, and whether it names its model: what its `model` and its API key say together."""

from collections.abc import Collection, Sequence
from fnmatch import fnmatchcase
from typing import NamedTuple

from turnout.config.application import Application
from turnout.config.catalog import AUTO
from turnout.config.load import Config
from turnout.domain.errors import Refused
from turnout.domain.facts import Caller
from turnout.domain.ids import DEFAULT_APPLICATION
from turnout.domain.names import did_you_mean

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
        raise unknown_model(model, usable_names(config, caller.application, caller.allowed_models))
    application = asked if head == AUTO and colon else caller.application or DEFAULT_APPLICATION
    require_own(application, caller.key_name, caller.application)
    return Target(config.application(application), None if head == AUTO else name)


def usable_names(config: Config, own: str | None, allowed: Collection[str] | None) -> list[str]:
    """What a key may ask for, given its application and its models. None is no limit."""
    models = [name for name in config.catalog if allowed is None or name in allowed]
    routed = [
        f"{AUTO}:{name}"
        for name, application in config.applications.items()
        if own in (None, name) and any(model in application.models for model in models)
    ]
    usable = {AUTO, *routed, *models}
    aliases = [
        alias
        for alias, name in config.settings.routing.aliases.items()
        if name in usable and "*" not in alias
    ]
    return list(dict.fromkeys([AUTO, *(routed if config.settings.applications else ()), *models, *aliases]))


def unknown_model(name: str, usable: Sequence[str]) -> Refused:
    message = (
        "no model has that name: ask for 'auto', 'auto:APPLICATION' or a model in /v1/models, "
        "or set routing.aliases"
    )
    if hint := did_you_mean(name[:MAX_NAME_CHARS], usable):
        message += f"; {hint}"
    return Refused(message, code="model_not_found", status=404, field="model")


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
