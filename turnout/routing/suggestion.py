"""The model that is suggested for a request before any evidence, and how the catalogue suggests one."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from turnout.config.model import Model
from turnout.domain.events import Source
from turnout.routing.semantic_match import match
from turnout.rules.induced import INDUCED
from turnout.semantics.reading import Reading


class Suggestion(NamedTuple):
    model: str
    source: Source
    reason: str
    rule_id: str | None = None
    fallback_chain: tuple[str, ...] | None = None
    observed: bool = False
    """Whether its rule is in observation."""


def declared_suggestion(
    reading: Reading,
    candidates: Sequence[Model],
    costs: Mapping[str, float],
) -> Suggestion | None:
    """The cheapest model that lists the request's intent or task, else semantic matching's choice."""
    from_header = reading.intent != reading.task
    groups = [reading.capabilities[:1], reading.capabilities[1:]] if from_header else [reading.capabilities]
    for wanted in groups:
        if listing := [model for model in candidates if not model.capability_keys.isdisjoint(wanted)]:
            model = min(listing, key=lambda model: costs[model.name])
            capability = next(name for name in wanted if name in model.capability_keys)
            return Suggestion(model.name, "capability", "capability", INDUCED + capability)
    matched = match(reading, candidates, costs)
    return Suggestion(matched.model, "semantic", matched.reason) if matched else None
