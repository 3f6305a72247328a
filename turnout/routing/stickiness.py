"""When a conversation may leave the model that it is on."""

from collections.abc import Mapping

from msgspec.structs import replace

from turnout.config.application import Application
from turnout.domain.events import RequestEvent, Situation, Stay, Usage
from turnout.domain.names import label_key
from turnout.domain.prices import LEAST_CACHED_TOKENS, TYPICAL_OUTPUT_TOKENS
from turnout.routing.decision import Choice
from turnout.routing.prompt_cache import PROMPT_CACHE_MS
from turnout.semantics.intents import Needs
from turnout.semantics.reading import Reading

RETREATED = 0.25
"""A model that has fallen under this share of the chance that it was drawn with is no longer trusted."""
FOLLOW_UP_CHARS = 200


def stay_after(event: RequestEvent, now_ms: int) -> Stay:
    situation, pinned = event.situation, event.arm == "pinned"
    return Stay(
        conversation=event.conversation,
        time_ms=now_ms,
        episode=event.episode,
        model=event.model,
        probabilities=event.probabilities,
        randomised=event.randomised,
        pinned=pinned,
        intent=situation.intent,
        suggested_model=event.model if pinned else situation.suggested_model,
        suggested_by="rule" if pinned else situation.suggested_by,
        rule_id=situation.rule_id,
    )


def outlasts_its_turn(application: Application, pin: RequestEvent, known: Stay | None) -> bool:
    """After a pinned rule has answered, a conversation stays on that model, or on its stronger one."""
    moves_up = known is None or application.strength[pin.model] > application.strength.get(known.model, -1)
    return application.settings.session_stickiness and pin.reason == "pinned-rule" and moves_up


def goes_on_with_episode(choice: Choice, stay: Stay | None) -> bool:
    """A move up is a cost of the draw before it. An operator's pin is not, nor is a draw after one."""
    if choice.sticky or choice.reason in ("bound", "escalated"):
        return True
    was_pinned = stay is not None and stay.pinned
    return (choice.arm == "pinned") == was_pinned


def follows_up(stay: Stay, situation: Situation, reading: Reading) -> bool:
    """Whether a turn gives no sign of needing more: it is short, no harder, and has no suggestion."""
    if situation.suggested_model is not None or situation.prompt_chars > FOLLOW_UP_CHARS:
        return False
    same_intent = label_key(situation.intent) == label_key(stay.intent)
    plain = reading.needs.difficulty <= Needs().difficulty
    from_header = reading.intent != reading.task
    return (same_intent and plain) if from_header else (same_intent or plain)


def as_first_drawn(stay: Stay, situation: Situation) -> Situation:
    """A follow-up, as a request of the kind that put the conversation on its model."""
    if stay.suggested_model is not None and stay.suggested_model not in situation.eligible:
        return situation
    return replace(
        situation,
        intent=stay.intent,
        suggested_model=stay.suggested_model,
        suggested_by=stay.suggested_by,
        rule_id=stay.rule_id,
        observed=False,
    )


def stays(
    application: Application, stay: Stay, situation: Situation, distribution: Mapping[str, float]
) -> bool:
    """False when this turn needs a stronger model than the turn that chose `stay.model` did."""
    strength = application.strength
    suggested = situation.suggested_model or situation.baseline
    suggested_before = strength.get(stay.suggested_model or situation.baseline, 0)
    if strength[suggested] > max(strength[stay.model], suggested_before):
        return False
    favourite = max(distribution, key=distribution.__getitem__)
    fallen = distribution.get(stay.model, 0) < RETREATED * stay.probabilities.get(stay.model, 0)
    return not (fallen and strength[favourite] > strength[stay.model])


def worth_switching(
    application: Application, stay: Stay, situation: Situation, distribution: Mapping[str, float], now_ms: int
) -> dict[str, float]:
    """The distribution, with the chance of each switch that is not allowed or would not pay left on the stay.

    With stickiness a conversation only moves up. Without it, a move down must save more than the provider's
    prompt cache would have.
    """
    tokens = situation.input_tokens
    earlier_tokens = tokens - situation.prompt_chars // 4
    warm = earlier_tokens >= LEAST_CACHED_TOKENS and now_ms - stay.time_ms <= PROMPT_CACHE_MS

    def price(name: str, cached_tokens: int = 0) -> float:
        usage = Usage(input_tokens=tokens, cached_tokens=cached_tokens, output_tokens=TYPICAL_OUTPUT_TOKENS)
        return application.models[name].prices.cost_usd(usage)

    def may_move(name: str) -> bool:
        if application.strength[name] > application.strength[stay.model]:
            return True
        if application.settings.session_stickiness:
            return False
        return not warm or price(name) < price(stay.model, earlier_tokens)

    chances: dict[str, float] = {}
    for name, chance in distribution.items():
        target = name if may_move(name) else stay.model
        chances[target] = chances.get(target, 0.0) + chance
    return chances
