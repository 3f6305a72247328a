"""From a request's target, and what each model can take, to the models that may answer."""

from collections.abc import Collection, Mapping
from typing import NamedTuple

from turnout.config.load import Config
from turnout.domain.errors import Refused
from turnout.domain.facts import Ask, Caller
from turnout.routing.eligibility import NOT_ALLOWED, ineligible
from turnout.routing.target import Target


class Candidates(NamedTuple):
    named: str | None
    able: tuple[str, ...]
    healthy: tuple[str, ...]
    """Those of `able` that are healthy, or all of them if none is. For `store: true`, those that store."""
    baseline: str
    """The baseline, or else the model of `healthy` that takes its place."""
    ineligible: dict[str, str]


def candidates(
    config: Config,
    target: Target,
    ask: Ask,
    caller: Caller,
    unhealthy: Collection[str],
    untranslatable: Mapping[str, str],
) -> Candidates:
    """Raises `Refused` when the named model, or every model of the application, cannot take the request."""
    application, named = target
    if named is not None and named not in config.models:
        raise Refused(f"{named} is an embedding model: call /v1/embeddings", code="wrong_api", field="model")
    models, baselines = application.models, frozenset({application.baseline})
    if named is not None:
        models, baselines = {**models, named: config.models[named]}, config.baselines
    for lenient in (False, True):
        reasons = ineligible(models.values(), baselines, ask, caller, untranslatable, lenient=lenient)
        if named not in reasons and len(reasons) < len(models):
            break
    else:
        raise refusal({named: reasons[named]} if named else reasons)
    able = tuple(name for name in models if name not in reasons)
    healthy = tuple(name for name in able if name not in unhealthy) or able
    if ask.wants_storage:
        healthy = tuple(name for name in healthy if models[name].deployments[0].stores_responses) or healthy
    baseline = next((name for name in application.by_preference if name in healthy), healthy[0])
    outside = f"it is not among the models of {application.name}"
    reasons |= {name: outside for name in config.models if name not in models}
    return Candidates(named, able, healthy, baseline, reasons)


def refusal(reasons: Mapping[str, str], opening: str = "no model can take this request") -> Refused:
    causes = {name: reason for name, reason in reasons.items() if reason != NOT_ALLOWED}
    if not causes:
        message = f"this API key may not use {', '.join(reasons)}"
        return Refused(message, code="model_not_allowed", status=403, field="model")
    listed = "; ".join(f"{name}: {reason}" for name, reason in causes.items())
    too_long = all("context holds" in reason for reason in causes.values())
    code = "context_length_exceeded" if too_long else "no_eligible_model"
    return Refused(f"{opening} ({listed})", code=code)
