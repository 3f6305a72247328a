"""Applies what rules have learned to a request: their length bounds, and observation."""

from collections.abc import Mapping, Sequence

from turnout.config.load import Config
from turnout.config.rules import Rule
from turnout.domain.events import Situation
from turnout.policy.rule_states import EvolvedRules, RuleState, starting_state
from turnout.routing.suggestion import Suggestion
from turnout.rules.induced import induced_rules


class Standings:
    """Finds the state in force of the rule behind a starting belief."""

    def __init__(self, config: Config, rules: Sequence[Rule]) -> None:
        self._starts = {
            (rule.id, rule.action.model): starting_state(rule, config.baseline)
            for rule in (*induced_rules(config), *rules)
        }

    def of(self, prior: Suggestion, evolved: EvolvedRules) -> tuple[RuleState, RuleState]:
        """As the rule was written, and as it is now."""
        rule_id = prior.rule_id or ""
        start = self._starts.get((rule_id, prior.model))
        return (start, evolved.state(start, rule_id)) if start else (_UNBOUNDED, _UNBOUNDED)


_UNBOUNDED = RuleState()


def under_observation(
    distribution: Mapping[str, float], model: str, situation: Situation, strength: Mapping[str, int]
) -> dict[str, float]:
    """Halves the chance of a rule's model.

    What that frees explores upward only, so it cannot lower quality: half goes to the baseline, which the
    rule is compared with, and half to all the models that are stronger than the rule's.
    """
    chances = dict(distribution)
    if model not in chances:
        return chances
    freed = chances[model] = chances[model] / 2
    stronger = [name for name in situation.eligible if strength[name] > strength[model]] or [
        situation.baseline
    ]
    chances[situation.baseline] = chances.get(situation.baseline, 0.0) + freed / 2
    for name in stronger:
        chances[name] = chances.get(name, 0.0) + freed / 2 / len(stronger)
    return chances
