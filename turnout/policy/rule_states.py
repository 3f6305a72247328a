"""What a snapshot says about rules: how each has fared, and what learning has changed in it."""

from hashlib import blake2b

import msgspec

from turnout.config.application import Application
from turnout.config.rules import Rule

MAX_CONFIDENCE = 0.95
STARTING_CONFIDENCE = 0.9
OBSERVATION_BELOW = 0.85


class RuleState(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    fingerprint: str = ""
    """Of the rule as written. A rule that has been rewritten, or whose model is a new one, starts afresh."""
    confidence: float = STARTING_CONFIDENCE
    observed: bool = False
    min_chars: int = 0
    max_chars: int | None = None
    firings: int = 0
    rated_firings: int = 0
    """How many the confidence rests on."""
    success_rate: float | None = None
    baseline_success_rate: float | None = None
    updated_ms: int | None = None

    @property
    def edition(self) -> str:
        """The same until the rule is rewritten, or a bound moves by about half a doubling."""
        least, most = ((chars * chars).bit_length() for chars in (self.min_chars, self.max_chars or 0))
        return f"{self.fingerprint}/{least}/{most}"

    def admits(self, chars: int) -> bool:
        return self.min_chars <= chars and (self.max_chars is None or chars <= self.max_chars)


class Adjustments(msgspec.Struct, frozen=True, omit_defaults=True):
    """What overkill and underkill have taught, in points of the 0-10 scale."""

    thresholds: dict[str, float] = {}
    """Added to what a request asks for, by the `label_key` of its intent."""
    scores: dict[str, float] = {}
    """Added, in whole points, to a model's declared strength and breadth."""


class EvolvedRules(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    states: dict[str, RuleState] = {}
    """By rule id, for the rules that requests have matched."""
    adjustments: Adjustments = Adjustments()

    def state(self, start: RuleState, rule_id: str) -> RuleState:
        """A rule's state in force, given its `starting_state`."""
        learned = self.states.get(rule_id)
        return learned if learned and learned.fingerprint == start.fingerprint else start


def can_evolve(rule: Rule, application: Application) -> bool:
    """A pinned rule, and one that picks the baseline, always fire as written."""
    return not rule.pinned and rule.action.model != application.baseline


def starting_state(rule: Rule, application: Application) -> RuleState:
    evolves = can_evolve(rule, application)
    model = rule.action.model + application.editions.get(rule.action.model, "")
    written = rule.model_dump_json(include={"condition", "parent", "confidence"}, exclude_none=True)
    confidence = min(STARTING_CONFIDENCE if rule.confidence is None else rule.confidence, MAX_CONFIDENCE)
    length = rule.condition.prompt_length_chars
    return RuleState(
        fingerprint=blake2b(f"{written} {model} {evolves}".encode(), digest_size=6).hexdigest(),
        confidence=confidence,
        observed=evolves and confidence < OBSERVATION_BELOW,
        min_chars=length.min if length else 0,
        max_chars=length.max if length else None,
    )
