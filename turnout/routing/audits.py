"""Which answers are audited, and against which model."""

from turnout.domain.events import RequestEvent
from turnout.policy.chances import Policy
from turnout.routing.draw import draw

UNAUDITED = ""


def audited_model(policy: Policy, request: RequestEvent) -> str | None:
    """The model to compare with the baseline on this request, if any. One of the two is `request.model`.

    It is drawn from the trace id, and so is unrelated to the answer.
    """
    chances = audit_chances(policy, request)
    if not chances:
        return None
    return draw(chances | {UNAUDITED: 1 - sum(chances.values())}, f"audit {request.id}") or None


def audit_chances(policy: Policy, request: RequestEvent) -> dict[str, float]:
    application, situation = policy.application, request.situation
    is_shadow, baseline = request.reason == "shadow", application.baseline
    if not (is_shadow or application.audit.enabled) or request.arm in ("pinned", "named"):
        return {}
    if situation.baseline != baseline or request.reason in ("baseline", "escalated", "stuck"):
        return {}
    if situation.suggested_by == "rule" and situation.suggested_model == baseline:
        return {}
    if is_shadow:
        return _in_shadow_mode(policy, request)
    # A second answer from the baseline is dear, so requests that it served are used first.
    wanted = policy.audit_chances(situation)
    is_drawn = request.randomised and request.episode == request.id
    served = request.probabilities if is_drawn else {request.model: 1.0}
    covered = min(served.get(baseline, 0.0) / (sum(wanted.values()) + 1e-12), 1.0)
    if request.model == baseline:
        return {name: chance * covered / served[baseline] for name, chance in wanted.items()}
    chance = wanted.get(request.model, 0.0) * (1 - covered) / served[request.model]
    return {request.model: min(chance, 1.0)} if chance > 0 else {}


def _in_shadow_mode(policy: Policy, request: RequestEvent) -> dict[str, float]:
    """The policy's own pick. Where that is the baseline, the model on which a verdict is worth most."""
    application, situation = policy.application, request.situation
    picked = policy.distribution(situation)
    rest = picked.pop(application.baseline, 0.0)
    cheaper = (each.name for each in application.cheaper if each.name in situation.eligible)
    wanted = dict.fromkeys(cheaper, 1e-6) | policy.audit_chances(situation)
    for name, chance in wanted.items():
        picked[name] = picked.get(name, 0.0) + rest * chance / sum(wanted.values())
    return {name: chance * application.shadow_mode.sample_rate for name, chance in picked.items()}
