"""Rules that nobody wrote: those that `capabilities` imply, and those that describe the policy."""

from typing import Literal

from turnout.config.load import Config
from turnout.config.rules import Action, Condition, Rule

INDUCED = "induced:"


def induced_rules(config: Config) -> list[Rule]:
    """What `capabilities` say, as rules: each goes to the cheapest model that lists it."""
    if config.settings.rule_engine.cold_start_mode == "baseline":
        return []
    cheapest: dict[str, str] = {}
    for model in sorted(config.models.values(), key=lambda model: model.price_per_1k):
        for capability in model.capability_keys:
            cheapest.setdefault(capability, model.name)
    return [
        intent_rule(INDUCED + capability, capability, model, "induced")
        for capability, model in sorted(cheapest.items())
        if not capability.startswith("long-context-")
    ]


def intent_rule(rule_id: str, intent: str, model: str, origin: Literal["induced", "learned"]) -> Rule:
    # Not validated: with its prefix, an id may be longer than an operator's.
    condition = Condition(intent=(intent,))
    return Rule.model_construct(id=rule_id, condition=condition, action=Action(model=model), origin=origin)


LEARNED = "learned:"
