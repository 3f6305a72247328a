"""Every rule in force, as a person reads it: the operator's, the induced and the learned."""

from collections.abc import Iterator, Sequence
from operator import itemgetter
from typing import Any, Literal, NamedTuple

import msgspec

from turnout.config.application import Application
from turnout.config.rules import Rule
from turnout.domain.times import timestamp
from turnout.policy.chances import Policy
from turnout.policy.rule_states import RuleState, starting_state
from turnout.policy.snapshot import Snapshot
from turnout.rules.induced import induced_rules, intent_rule, learned_prefix
from turnout.rules.kinds import sided
from turnout.rules.planned import planned

MIN_LEARNED_SHARE = 0.15
"""A model with less of a kind's requests than this is only being explored."""


class RuleStats(msgspec.Struct, frozen=True, kw_only=True):
    id: str
    origin: Literal["operator", "induced", "learned"]
    model: str
    pinned: bool
    state: Literal["active", "observation"]
    confidence: float
    firings: int
    rated_firings: int
    success_rate: float | None
    baseline_success_rate: float | None
    prompt_length_chars: dict[str, int] | None
    share: float | None
    last_updated: str | None


class ListedRule(NamedTuple):
    rule: Rule
    """As it was written, induced or learned."""
    standing: RuleState
    share: float | None = None
    """For a learned rule: how many of such requests the policy gives its model."""

    @property
    def state(self) -> Literal["active", "observation"]:
        return "observation" if self.standing.observed else "active"

    def written(self) -> dict[str, Any]:
        """The rule in the format of a rules file, with the bounds and the confidence that are in force."""
        rule = self.rule.model_dump(mode="json", exclude_none=True)
        if bounds := self._bounds():
            rule["condition"]["prompt_length_chars"] = bounds
        rule["confidence"] = self.standing.confidence
        if self.standing.updated_ms is not None:
            rule["last_updated"] = timestamp(self.standing.updated_ms)
        return rule

    def stats(self) -> RuleStats:
        standing = self.standing
        return RuleStats(
            id=self.rule.id,
            origin=self.rule.origin,
            model=self.rule.action.model,
            pinned=self.rule.pinned,
            state=self.state,
            confidence=standing.confidence,
            firings=standing.firings,
            rated_firings=standing.rated_firings,
            success_rate=standing.success_rate,
            baseline_success_rate=standing.baseline_success_rate,
            prompt_length_chars=self._bounds(),
            share=self.share,
            last_updated=self.written().get("last_updated"),
        )

    def _bounds(self) -> dict[str, int] | None:
        low, high = self.standing.min_chars, self.standing.max_chars
        if high is None:
            return {"min": low} if low else None
        return {"min": low, "max": high}


def list_rules(rules: Sequence[Rule], application: Application, snapshot: Snapshot) -> list[ListedRule]:
    """The operator's `rules`, then the induced and the learned, as they fare in one application."""
    given = [
        ListedRule(rule, snapshot.rules.state(starting_state(rule, application), rule.id))
        for rule in (*rules, *induced_rules(application))
    ]
    return [*given, *_learned(application, snapshot)]


def _learned(application: Application, snapshot: Snapshot) -> Iterator[ListedRule]:
    for intent, site, side, mix, _ in sorted(planned(Policy(snapshot, application)), key=itemgetter(0, 1, 2)):
        kind = sided(site or intent, side) if site or side else ""
        for model, share in sorted(mix.items(), key=lambda entry: -entry[1]):
            if share >= MIN_LEARNED_SHARE:
                rule_id = f"{learned_prefix(intent, site, side)}:{model}"
                standing = snapshot.rules.states.get(rule_id, RuleState())
                yield ListedRule(
                    intent_rule(rule_id, intent, model, "learned", kind), standing, round(share, 3)
                )
