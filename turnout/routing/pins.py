"""What takes a request out of the policy's hands, in the order in which each is heard."""

from collections.abc import Iterable

from turnout.config.rules import Rule
from turnout.domain.events import Stay
from turnout.routing.application_rules import ApplicationRules
from turnout.routing.candidates import Candidates, refusal
from turnout.routing.case import Case
from turnout.routing.decision import Choice
from turnout.state.control import Steering


def pin(case: Case, rules: ApplicationRules, steering: Steering, *, escalated: bool) -> Choice | None:
    """Raises `Refused` if a pinned rule matches, and no model that it names can take the request."""
    models = case.models
    if models.named:
        first, *rest = models.for_named
        return Choice(first, "named" if first == models.named else "fallback", "named", tuple(rest))
    if case.ask.bound_model is not None and case.ask.bound_model in models.able:
        return Choice(case.ask.bound_model, "bound", case.arm, fallback_chain=())
    override = override_of(case, steering)
    if override and (choice := _first_able(models, "override", [override, models.baseline])):
        return choice
    for rule in rules.pinned(case):
        if choice := _first_able(models, "pinned-rule", reach_of(rule)):
            return choice._replace(rule_id=rule.id)
        reasons = {name: models.ineligible.get(name, "it is not in the catalogue") for name in reach_of(rule)}
        raise refusal(reasons, f"no model of the pinned rule {rule.id} can take this request")
    if escalated and case.arm != "baseline":
        return Choice(max(models.healthy, key=rules.application.strength.__getitem__), "escalated", case.arm)
    return None


def is_steered(case: Case, rules: ApplicationRules, steering: Steering, stay: Stay | None) -> bool:
    """Whether the client or an operator has put this conversation where it is."""
    if case.models.named or (stay and stay.pinned) or override_of(case, steering):
        return True
    return any(rules.rulebook.matching(case.facts, pinned=True))


def override_of(case: Case, steering: Steering) -> str | None:
    """The model that an operator has sent this request's intent to."""
    override = steering.overrides.get(case.facts.intent)
    lasts = override is not None and (override.expires_ms is None or override.expires_ms > case.now_ms)
    return override.model if override and lasts else None


def reach_of(rule: Rule) -> tuple[str, ...]:
    """The only models that may see what a pinned rule has matched."""
    return rule.action.model, *(rule.action.fallback_chain or ())


def _first_able(models: Candidates, reason: str, wanted: Iterable[str | None]) -> Choice | None:
    """The operator's model and its fallbacks, the unhealthy last. None if none can take the request."""
    able = [name for name in dict.fromkeys(wanted) if name is not None and name in models.able]
    able.sort(key=lambda name: name not in models.healthy)
    return Choice(able[0], reason, "pinned", tuple(able[1:])) if able else None
