"""Checks what the files say of models and applications, which they refer to by name."""

from collections.abc import Collection, Iterator, Mapping, Sequence

from turnout.config.auth import ApiKey
from turnout.config.catalog import AUTO
from turnout.config.document import Location
from turnout.config.model import Model
from turnout.config.settings import ApplicationSettings, RoutingSettings, Settings
from turnout.domain.ids import DEFAULT_APPLICATION
from turnout.domain.names import likely_mend

Faults = Iterator[tuple[Location, str]]


def settings_faults(settings: Settings, catalog: Mapping[str, Model]) -> Faults:
    chat = [name for name, model in catalog.items() if not model.embeds]
    applications = [DEFAULT_APPLICATION]
    yield from _choice_faults(("routing",), DEFAULT_APPLICATION, settings.routing, chat)
    for index, application in enumerate(settings.applications):
        at, name = ("applications", index), application.name
        if name.casefold() == DEFAULT_APPLICATION:
            yield (*at, "name"), f"{name!r} is the application that `routing` describes; set it there"
        if name.casefold() in map(str.casefold, applications):
            yield (*at, "name"), f"two applications are named {name!r}"
        applications.append(name)
        yield from _choice_faults(at, name, application, chat)
        yield from _judge_faults(at, application, chat)
    yield from _judge_faults((), settings, chat)
    yield from _unknown(("semantics", "classifier_model"), settings.semantics.classifier_model, chat)
    for alias, name in settings.routing.aliases.items():
        if name.startswith(f"{AUTO}:"):
            yield from _unknown(
                ("routing", "aliases", alias), name.partition(":")[2], applications, "application"
            )
        else:
            yield from _unknown(("routing", "aliases", alias), name, [AUTO, *catalog])
    for index, key in enumerate(settings.auth.api_keys):
        for where, problem in key_faults(key, applications, catalog):
            yield ("auth", "api_keys", index, *where), problem
    if settings.kafka.bootstrap_servers and settings.secret is None:
        yield ("secret",), "is required with Kafka; give every gateway and worker the same long random text"
    if settings.evolution_agent.feedback_source == "kafka" and not settings.kafka.bootstrap_servers:
        yield ("evolution_agent", "feedback_source"), "is kafka, so set kafka.bootstrap_servers"


def fallback_faults(models: Sequence[Model]) -> Faults:
    chat = [model.name for model in models if not model.embeds]
    for index, model in enumerate(models):
        at = ("models", index, "fallbacks")
        if model.embeds and model.fallbacks:
            yield at, "two models' vectors cannot be compared; give it more deployments instead"
        for name in model.fallbacks:
            yield from _unknown(at, name, chat, "chat model")


def key_faults(key: ApiKey, applications: Collection[str], models: Collection[str]) -> Faults:
    yield from _unknown(("application",), key.application, applications, "application")
    for name in key.models or ():
        yield from _unknown(("models",), name, models)


def _choice_faults(
    at: Location, application: str, written: RoutingSettings | ApplicationSettings, chat: Collection[str]
) -> Faults:
    baseline = written.baseline_model
    yield from _unknown((*at, "baseline_model"), baseline, chat)
    for name in written.models or ():
        yield from _unknown((*at, "models"), name, chat)
    if baseline and written.models and baseline not in written.models:
        problem = f"{baseline!r} is not among the models of {application!r}; add it to them"
        yield (*at, "baseline_model"), problem


def _judge_faults(at: Location, written: Settings | ApplicationSettings, chat: Collection[str]) -> Faults:
    yield from _unknown((*at, "audit", "judge_model"), written.audit.judge_model, chat)
    yield from _unknown((*at, "shadow_mode", "judge_model"), written.shadow_mode.judge_model, chat)


def _unknown(at: Location, name: str | None, known: Collection[str], noun: str = "model") -> Faults:
    if name is not None and name not in known:
        yield at, f"no {noun} is named {name!r}; {likely_mend(name, known)}"
