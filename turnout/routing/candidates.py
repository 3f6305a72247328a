"""From the model that a request names, and what each model can take, to the models that may answer."""

from collections.abc import Collection, Mapping
from typing import NamedTuple

from turnout.config.load import Config
from turnout.domain.errors import Refused
from turnout.domain.facts import Ask, Caller
from turnout.routing.eligibility import NOT_ALLOWED, ineligible


class Candidates(NamedTuple):
    named: str | None
    able: tuple[str, ...]
    healthy: tuple[str, ...]
    """Those of `able` that are healthy, or all of them if none is."""
    baseline: str
    """The baseline, or else the strongest of `healthy`."""
    ineligible: dict[str, str]


def named_model(config: Config, name: str) -> str | None:
    """The catalogue model that a request's `model` means, or None to route. An unknown name is a 404."""
    name = config.settings.routing.aliases.get(name, name)
    if name != "auto" and name not in config.catalog:
        message = "no model has that name: ask for 'auto' or a model in /v1/models, or set routing.aliases"
        raise Refused(message, code="model_not_found", status=404, field="model")
    return None if name == "auto" else name


def candidates(
    config: Config, ask: Ask, caller: Caller, unhealthy: Collection[str], untranslatable: Mapping[str, str]
) -> Candidates:
    """Raises `Refused` when the named model, or every model, cannot take the request."""
    named = named_model(config, ask.model)
    if named is not None and named not in config.models:
        raise Refused(f"{named} is an embedding model: call /v1/embeddings", code="wrong_api", field="model")
    reasons = ineligible(config, ask, caller, untranslatable)
    if named in reasons or len(reasons) == len(config.models):
        reasons = ineligible(config, ask, caller, untranslatable, lenient=True)
    if named in reasons or len(reasons) == len(config.models):
        raise refusal({named: reasons[named]} if named else reasons)
    able = tuple(name for name in config.models if name not in reasons)
    healthy = tuple(name for name in able if name not in unhealthy) or able
    baseline = (
        config.baseline if config.baseline in healthy else max(healthy, key=config.strength.__getitem__)
    )
    return Candidates(named, able, healthy, baseline, reasons)


def refusal(reasons: Mapping[str, str]) -> Refused:
    causes = {name: reason for name, reason in reasons.items() if reason != NOT_ALLOWED}
    if not causes:
        message = f"this API key may not use {', '.join(reasons)}"
        return Refused(message, code="model_not_allowed", status=403, field="model")
    listed = "; ".join(f"{name}: {reason}" for name, reason in causes.items())
    too_long = all("context holds" in reason for reason in causes.values())
    code = "context_length_exceeded" if too_long else "no_eligible_model"
    return Refused(f"no model can take this request ({listed})", code=code)
