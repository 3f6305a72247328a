"""Which answers are audited, and against which model."""

from turnout.domain.events import RequestEvent
from turnout.policy.chances import Policy
from turnout.routing.draw import draw

UNAUDITED = ""


def audited_model(policy: Policy, request: RequestEvent) -> str | None:
    """The model to compare with the baseline on this request, if any. One of the two is `request.model`.

    It is drawn from the trace id, and so is unrelated to the answer.
    """
    application, situation = policy.application, request.situation
    is_shadow = request.reason == "shadow"
    if not (is_shadow or application.audit.enabled) or request.arm in ("pinned", "named"):
        return None
    if situation.baseline != application.baseline or request.reason in ("baseline", "rule", "escalated"):
        return None
    cheaper = [each.name for each in application.cheaper if each.name in situation.eligible]
    rivals = cheaper if request.model == application.baseline else [request.model]
    rate = application.shadow_mode.sample_rate if is_shadow else 0.3
    chances = {name: rate / len(rivals) for name in rivals}
    return draw(chances | {UNAUDITED: 1 - sum(chances.values())}, f"audit {request.id}") or None
