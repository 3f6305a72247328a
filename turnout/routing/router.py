"""Chooses a model for a request: eligibility, pins, the holdout, the policy, then stickiness."""

from collections.abc import Collection, Mapping
from typing import NamedTuple

from msgspec.structs import replace

from turnout.config.load import Config
from turnout.config.rules import Rule
from turnout.domain.events import Arm, RequestEvent, Situation, Stay, Usage
from turnout.domain.facts import Ask, Caller
from turnout.domain.ids import NO_SESSION, Keyring
from turnout.domain.names import label_key
from turnout.policy.chances import Policy
from turnout.policy.mix import TYPICAL_OUTPUT_TOKENS
from turnout.routing import stickiness
from turnout.routing.candidates import Candidates, candidates, refusal
from turnout.routing.conversation import Conversation, conversation_of, prompt_hash, repeated_prompt
from turnout.routing.decision import Choice, Decision
from turnout.routing.draw import draw, is_held_out, with_holdout
from turnout.routing.evolved import Standings, under_observation
from turnout.routing.intent_labels import IntentLabels
from turnout.routing.rates import RateLimit, limits_for
from turnout.routing.suggestion import Suggestion, declared_suggestion
from turnout.rules.in_force import rules_in_force
from turnout.rules.keywords import Text
from turnout.rules.matching import Facts, Rulebook
from turnout.semantics.reader import Reader
from turnout.semantics.reading import Reading
from turnout.state.control import Control
from turnout.state.shared import SharedState

STAY_REFRESH_MS = 300_000


class _Case(NamedTuple):
    """One request, as the steps see it."""

    ask: Ask
    facts: Facts
    reading: Reading
    models: Candidates
    conversation: Conversation
    arm: Arm
    now_ms: int
    dry_run: bool


class Router:
    def __init__(self, config: Config, keyring: Keyring, shared: SharedState) -> None:
        self._keyring = keyring
        self._shared = shared
        self._labels = IntentLabels()
        self._limits: dict[str, RateLimit] = {}
        self.reader = Reader(config.settings.semantics, keyring.secret)
        self.config = config
        self.reconfigure(config)

    def reconfigure(self, config: Config) -> None:
        if config.settings.semantics != self.config.settings.semantics:
            self.reader = Reader(config.settings.semantics, self._keyring.secret)
        self.config = config
        self._policy = Policy(self._shared.snapshot, config)
        self._read_rules(self._shared.control)

    @property
    def policy(self) -> Policy:
        if self._policy.snapshot is not self._shared.snapshot:
            self._policy = Policy(self._shared.snapshot, self.config)
        return self._policy

    def decide(
        self,
        ask: Ask,
        caller: Caller,
        now_ms: int,
        nonce: bytes,
        *,
        unhealthy: Collection[str] = (),
        untranslatable: Mapping[str, str] | None = None,
        reading: Reading | None = None,
        dry_run: bool = False,
    ) -> Decision:
        """Raises `Refused` if no model may answer. A dry run uses up no rate limit and remembers nothing.

        `nonce` is `NONCE_BYTES` random bytes, and `untranslatable` says by model why its API falls short.
        """
        if self._control is not self._shared.control:
            self._read_rules(self._shared.control)
        models = candidates(self.config, ask, caller, unhealthy, untranslatable or {})
        header = self._labels.admit(caller.intent, self._declared, now_ms) if caller.intent else None
        reading = reading or self.reader.read(ask, header, now_ms)
        region = label_key(caller.region) if caller.region else None
        intent = label_key(caller.intent or "") or label_key(reading.task)
        facts = Facts(intent, len(ask.latest), Text(ask.latest), region)
        conversation = conversation_of(ask, caller, self._keyring, nonce)
        case = _Case(ask, facts, reading, models, conversation, self._arm(conversation), now_ms, dry_run)

        pin = self._pin(case)
        prior = None if pin else self._prior(case)
        situation = _situation(case, prior, pin)
        stay = self._shared.stay(conversation.id, now_ms) if conversation.continues else None
        choice = pin or self._routed(case, situation, prior, stay)
        event = RequestEvent(
            id=self._keyring.new_trace_id(now_ms, conversation.session, nonce),
            conversation=conversation.id,
            prompt_hash=prompt_hash(ask.latest, self._keyring),
            key_name=caller.key_name,
            situation=situation,
            model=choice.model,
            arm=choice.arm,
            reason=choice.reason,
            policy_version=self.policy.snapshot.version,
            probabilities=choice.probabilities or {choice.model: 1.0},
            randomised=choice.probabilities is not None,
            sticky=choice.sticky,
            previous_model=stay.model if stay and stay.model != choice.model else None,
            repeats=repeated_prompt(ask, self._keyring),
            weights=self.policy.snapshot.weights,
            forecast=self.policy.forecast(situation, choice.model),
        )
        lasts = not pin or stickiness.outlasts_its_turn(self.config, event, stay)
        return Decision(
            event=event,
            fallback_chain=self._fallback_chain(choice, situation, models),
            ineligible=models.ineligible,
            reading=reading,
            stay=self._remember(case, event, stay) if lasts and not dry_run else None,
        )

    def _read_rules(self, control: Control) -> None:
        rules = rules_in_force(self.config, control.rules)
        self._control, self._rulebook = control, Rulebook(rules)
        self._standings = Standings(self.config, rules)
        self._limits = limits_for({rule.id: rule.rate_limit for rule in rules}, self._limits)
        self._declared = {label_key(intent) for rule in rules for intent in rule.condition.intent or ()}
        self._declared.update(map(label_key, self.reader.intents))
        self._declared.update(control.overrides, *(m.capability_keys for m in self.config.models.values()))

    def _arm(self, conversation: Conversation) -> Arm:
        if self._control.mode == "baseline" or self.config.settings.shadow_mode.enabled:
            return "baseline"
        held_out = is_held_out(conversation.id, self.config.settings.routing.holdout_rate)
        return "holdout" if held_out else "policy"

    def _pin(self, case: _Case) -> Choice | None:
        models = case.models
        if models.named:
            return Choice(models.named, "named", "named", fallback_chain=())
        if case.ask.bound_model is not None and case.ask.bound_model in models.able:
            return Choice(case.ask.bound_model, "bound", case.arm, fallback_chain=())
        override = self._control.overrides.get(case.facts.intent)
        lasts = override is not None and (override.expires_ms is None or override.expires_ms > case.now_ms)
        if override and lasts and (choice := _pinned(models, "override", [override.model, models.baseline])):
            return choice
        for rule in self._rulebook.matching(case.facts, pinned=True):
            chain = rule.action.fallback_chain
            if chain == () and rule.action.model not in models.able:  # it may go to that model alone
                raise refusal({rule.action.model: models.ineligible[rule.action.model]})
            wanted = [rule.action.model, *([models.baseline] if chain is None else chain)]
            if (choice := _pinned(models, "pinned-rule", wanted)) and self._within_limit(rule, case):
                return choice._replace(rule_id=rule.id)
        if case.arm != "baseline" and self._shared.is_escalated(case.conversation.session, case.now_ms):
            return Choice(max(models.healthy, key=self.config.strength.__getitem__), "escalated", case.arm)
        return None

    def _prior(self, case: _Case) -> Suggestion | None:
        evolved, chars = self.policy.snapshot.rules, case.facts.chars
        # A model that was seen to fail at this length must not come back as a later choice.
        usable = list(case.models.healthy)
        for rule in self._rulebook.matching(case.facts, pinned=False, own_length=False):
            prior = Suggestion(rule.action.model, "rule", "rule", rule.id, rule.action.fallback_chain)
            if prior.model in usable:
                written, state = self._standings.of(prior, evolved)
                if state.admits(chars) and self._within_limit(rule, case):
                    return prior._replace(observed=state.observed, edition=state.edition)
                if written.admits(chars) and not state.admits(chars):
                    usable.remove(prior.model)
        if self.config.settings.rule_engine.cold_start_mode == "baseline":
            return None
        output_tokens = min(case.ask.max_output_tokens or 10**9, TYPICAL_OUTPUT_TOKENS)
        usage = Usage(input_tokens=case.ask.input_tokens, output_tokens=output_tokens)
        models = [self.config.models[name] for name in usable]
        costs = {model.name: model.prices.cost_usd(usage) for model in models}
        while declared := declared_suggestion(case.reading, models, costs, evolved.adjustments):
            _, state = self._standings.of(declared, evolved)
            if state.admits(chars):
                return declared._replace(observed=state.observed)
            models.remove(self.config.models[declared.model])
        return None

    def _within_limit(self, rule: Rule, case: _Case) -> bool:
        limit = self._limits.get(rule.id)
        return limit is None or (limit.wait_ms(case.now_ms) == 0 if case.dry_run else limit.take(case.now_ms))

    def _routed(
        self, case: _Case, situation: Situation, prior: Suggestion | None, stay: Stay | None
    ) -> Choice:
        config, baseline = self.config, situation.baseline
        if case.arm == "baseline":
            return Choice(baseline, "baseline" if self._control.mode == "baseline" else "shadow", case.arm)
        if prior and prior.source == "rule" and prior.model == config.baseline:
            return Choice(prior.model, "rule", case.arm, prior.fallback_chain)
        distribution, seed = self.policy.distribution(situation), case.conversation.id
        if prior and prior.observed:
            distribution = under_observation(distribution, prior.model, situation, config.strength)
        if stay and stay.model in situation.eligible:
            settled = stay.model == baseline or case.arm == "policy"
            if config.settings.session_stickiness and settled:
                if self._stays(case, stay, situation, distribution):
                    arm = "pinned" if stay.pinned else case.arm
                    reason = "holdout" if arm == "holdout" else "sticky"
                    chances = stay.probabilities if stay.randomised else None
                    return Choice(stay.model, reason, arm, probabilities=chances, sticky=True)
                seed = f"{seed} after {stay.model}"  # the first draw must not decide this one too
            distribution = stickiness.worth_switching(config, stay, situation, distribution, case.now_ms)
        if not config.settings.session_stickiness:
            seed = f"{seed} {case.now_ms}"
        chances = with_holdout(distribution, baseline, config.settings.routing.holdout_rate)
        if case.arm == "holdout":
            return Choice(baseline, "holdout", case.arm, probabilities=chances)
        model = draw(distribution, seed)
        if prior and model == prior.model:
            return Choice(model, prior.reason, case.arm, prior.fallback_chain, chances)
        explores = (prior and prior.observed) or (model != baseline and distribution[model] < 0.15)
        return Choice(model, "explore" if explores else "policy", case.arm, probabilities=chances)

    def _stays(
        self, case: _Case, stay: Stay, situation: Situation, distribution: Mapping[str, float]
    ) -> bool:
        limit = self._limits.get(stay.rule_id or "")
        used_up = limit is not None and limit.wait_ms(case.now_ms) > 0
        if not used_up and stickiness.follows_up(stay, situation, case.reading):
            situation = stickiness.as_first_drawn(stay, situation)
            distribution = self.policy.distribution(situation)
        return stickiness.stays(self.config, stay, situation, distribution)

    def _fallback_chain(self, choice: Choice, situation: Situation, models: Candidates) -> tuple[str, ...]:
        chain = choice.fallback_chain
        if chain is None:
            chain = (*self.policy.ranking(situation), *models.able)
        usable = [name for name in dict.fromkeys(chain) if name in models.able and name != choice.model]
        return tuple(sorted(usable, key=lambda name: name not in models.healthy))

    def _remember(self, case: _Case, event: RequestEvent, known: Stay | None) -> Stay | None:
        if case.conversation.session == NO_SESSION or case.arm == "baseline":
            return None
        drawn_again = event.randomised and not event.sticky and self.config.settings.session_stickiness
        unchanged = known is not None and known.model == event.model and not drawn_again
        if known and unchanged and case.now_ms - known.time_ms < STAY_REFRESH_MS:
            return None
        if known and event.sticky:
            stay = replace(known, time_ms=case.now_ms)
        else:
            stay = stickiness.stay_after(event, case.now_ms)
        self._shared.remember(stay)
        return stay


def _pinned(models: Candidates, reason: str, wanted: list[str | None]) -> Choice | None:
    """The operator's model and its fallbacks, the unhealthy last. None if none can take the request."""
    able = [name for name in dict.fromkeys(wanted) if name is not None and name in models.able]
    able.sort(key=lambda name: name not in models.healthy)
    return Choice(able[0], reason, "pinned", tuple(able[1:])) if able else None


def _situation(case: _Case, prior: Suggestion | None, pin: Choice | None) -> Situation:
    reading, needs = case.reading, case.reading.needs
    return Situation(
        intent=reading.intent,
        prompt_chars=case.facts.chars,
        input_tokens=case.ask.input_tokens,
        eligible=case.models.healthy,
        baseline=case.models.baseline,
        prior_model=prior.model if prior else None,
        prior_source=prior.source if prior else None,
        rule_id=pin.rule_id if pin else prior.rule_id if prior else None,
        rule_edition=prior.edition if prior else "",
        needs=(needs.reasoning, needs.knowledge, needs.generation, needs.realtime),
        features=reading.features,
        encoder=reading.encoder,
    )
