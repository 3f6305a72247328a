"""Moves a stuck agent's episode to the baseline."""

from turnout.domain.events import Stay
from turnout.routing.application_rules import ApplicationRules
from turnout.routing.case import Case
from turnout.routing.decision import Choice
from turnout.routing.pins import is_steered
from turnout.state.control import Steering


def rescue(
    case: Case, rules: ApplicationRules, steering: Steering, stay: Stay | None, *, escalated: bool
) -> Choice | None:
    """None if the agent is not stuck, is on the baseline already, or is where someone has put it."""
    models, application = case.models, rules.application
    if not case.ask.stuck or escalated or is_steered(case, rules, steering, stay):
        return None
    current = case.ask.bound_model or (stay.model if stay else None)
    is_weaker = application.strength[models.baseline] < application.strength.get(current or "", -1)
    if current == models.baseline or (is_weaker and models.baseline != application.baseline):
        return None
    # It is no new draw: the episode, with its cost, stays that of the model that was drawn.
    return Choice(models.baseline, "stuck", case.arm, (current,) if current else (), sticky=True)
