"""The rules as they stand in one application: its own rate limits, and the bounds that it has learned."""

from collections.abc import Iterator

from turnout.config.application import Application
from turnout.config.rules import Rule
from turnout.domain.events import Usage
from turnout.domain.prices import TYPICAL_OUTPUT_TOKENS
from turnout.policy.rule_states import EvolvedRules, RuleState, starting_state
from turnout.routing.case import Case
from turnout.routing.rates import RateLimit, limits_for
from turnout.routing.suggestion import Suggestion, declared_suggestion
from turnout.rules.induced import induced_rules
from turnout.rules.matching import Rulebook

_UNBOUNDED = RuleState()


class ApplicationRules:
    def __init__(
        self, application: Application, rulebook: Rulebook, earlier: "ApplicationRules | None"
    ) -> None:
        """A rate limit that has not changed since `earlier` keeps its count."""
        self.application = application
        self.rulebook = rulebook
        self._limits: dict[str, RateLimit] = limits_for(rulebook.rates, earlier._limits if earlier else {})
        self._induced = {rule.id: rule for rule in induced_rules(application)}
        self._starts: dict[tuple[str, str], RuleState] = {}

    def pinned(self, case: Case) -> Iterator[Rule]:
        """The pinned rules that match and are within their rate limits. Each that is given has fired."""
        matching = self.rulebook.matching(case.facts, pinned=True)
        return (rule for rule in matching if self._within_limit(rule, case))

    def is_used_up(self, rule_id: str | None, now_ms: int) -> bool:
        limit = self._limits.get(rule_id or "")
        return limit is not None and limit.wait_ms(now_ms) > 0

    def suggestion(self, case: Case, evolved: EvolvedRules) -> Suggestion | None:
        """From an unpinned rule, else from what the catalogue declares."""
        chars = case.facts.chars
        # A model that was seen to fail at this length must not come back as a later choice.
        usable = list(case.models.healthy)
        for rule in self.rulebook.matching(case.facts, pinned=False, own_length=False):
            suggestion = Suggestion(rule.action.model, "rule", "rule", rule.id, rule.action.fallback_chain)
            if suggestion.model in usable:
                written, state = self._states(suggestion, evolved)
                if state.admits(chars) and self._within_limit(rule, case):
                    return suggestion._replace(observed=state.observed)
                if written.admits(chars) and not state.admits(chars):
                    usable.remove(suggestion.model)
        if self.application.settings.rule_engine.cold_start_mode == "baseline":
            return None
        return self._declared(case, usable, evolved)

    def _declared(self, case: Case, usable: list[str], evolved: EvolvedRules) -> Suggestion | None:
        application = self.application
        output_tokens = min(case.ask.max_output_tokens or TYPICAL_OUTPUT_TOKENS, TYPICAL_OUTPUT_TOKENS)
        usage = Usage(input_tokens=case.ask.input_tokens, output_tokens=output_tokens)
        passed_over = application.dearer if application.baseline in case.models.healthy else ()
        models = [application.models[name] for name in usable if name not in passed_over]
        costs = {model.name: model.prices.cost_usd(usage) for model in models}
        while declared := declared_suggestion(case.reading, models, costs):
            _, state = self._states(declared, evolved)
            if state.admits(case.facts.chars):
                return declared._replace(observed=state.observed)
            models.remove(application.models[declared.model])
        return None

    def _states(self, suggestion: Suggestion, evolved: EvolvedRules) -> tuple[RuleState, RuleState]:
        """Of the rule behind a suggestion: as it was written, and as it is now."""
        rule_id = suggestion.rule_id or ""
        start = self._starts.get((rule_id, suggestion.model))
        if start is None:
            rules = filter(None, (self.rulebook.by_id.get(rule_id), self._induced.get(rule_id)))
            rule = next((rule for rule in rules if rule.action.model == suggestion.model), None)
            if rule is None:
                return _UNBOUNDED, _UNBOUNDED
            start = self._starts[rule_id, suggestion.model] = starting_state(rule, self.application)
        return start, evolved.state(start, rule_id)

    def _within_limit(self, rule: Rule, case: Case) -> bool:
        limit = self._limits.get(rule.id)
        return limit is None or (limit.wait_ms(case.now_ms) == 0 if case.dry_run else limit.take(case.now_ms))
