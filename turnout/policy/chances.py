"""From a snapshot and a request to a distribution over models."""

from functools import lru_cache

import numpy as np

from turnout.config.load import Config
from turnout.domain.events import Forecast, Situation
from turnout.domain.names import label_key
from turnout.policy import mix
from turnout.policy.doubt import worth_trying
from turnout.policy.findings import MAX_CORRECTION
from turnout.policy.groups import BAND_TOKENS, Group, band_of
from turnout.policy.mix import Floats
from turnout.policy.prior import NEW_MODEL_SD, TYPICAL_QUALITY, prior_gap
from turnout.policy.snapshot import GAP_UNITS, GroupPlan, Plan, Snapshot
from turnout.semantics.projection import FEATURE_DIMENSIONS, FEATURE_SCALE

_LEAST_CHANCE = 2e-4
_REMEMBERED = 4096


class Policy:
    """Build one for each snapshot and config, and keep it: it remembers its answers."""

    def __init__(self, snapshot: Snapshot, config: Config) -> None:
        self.snapshot = snapshot
        self._config = config
        plan = snapshot.plan
        self._plan = plan if plan.models[:1] == (config.baseline,) else Plan()
        self._index = {name: index for index, name in enumerate(self._plan.models)}
        self._groups = {Group(*each.group): each for each in self._plan.groups}
        self._unseen = self._groups.get(Group(""), GroupPlan())
        self._findings = snapshot.findings if self._plan.stage == "learning" else None
        heads = self._findings.heads if self._findings else {}
        self._heads = {
            name: (np.array(head.weights) / FEATURE_SCALE, head.bias)
            for name, head in heads.items()
            if len(head.weights) == FEATURE_DIMENSIONS
        }
        self._remembered = lru_cache(_REMEMBERED)(self._chances)

    def distribution(self, situation: Situation) -> dict[str, float]:
        """The chance of each eligible model that has any, before the holdout is mixed in."""
        # Where the baseline cannot answer, the work that it would have had goes to the model in its place.
        lead = self._config.baseline if self._plan.stage == "learning" else situation.baseline
        names = (lead, *(name for name in situation.eligible if name != lead))
        group, band = Group.of(situation), band_of(situation.input_tokens)
        if self._findings is None:
            chances = dict(self._remembered(group, band, names, 0.0))
        else:
            corrections = np.array([self._correction(situation, name) for name in names])
            chances = self._chances(group, band, names, corrections)
        if lead != situation.baseline and lead in chances:
            chances[situation.baseline] = chances.get(situation.baseline, 0.0) + chances.pop(lead)
        return chances

    def ranking(self, situation: Situation) -> list[str]:
        """Every eligible model, in the order in which to fall back: the best first."""
        strength = self._config.strength
        if self._plan.stage != "learning":
            return sorted(situation.eligible, key=lambda name: -strength[name])
        known, band = self._known(Group.of(situation)), band_of(situation.input_tokens)

        def sure_of(name: str) -> tuple[float, int]:
            gap = self._gap(known, band, name) + self._correction(situation, name)
            return gap - self._sd(known, name), strength[name]

        return sorted(situation.eligible, key=sure_of, reverse=True)

    def quality(self, situation: Situation, model: str, *, corrected: bool = True) -> float:
        """The rating that is expected, from 0 to 1. `corrected` takes in the critic's findings."""
        known, band = self._known(Group.of(situation)), band_of(situation.input_tokens)
        return self._quality(known, band, model, self._correction(situation, model) if corrected else 0.0)

    def forecast(self, situation: Situation, model: str) -> Forecast:
        baseline = situation.baseline
        if model not in self._config.models or baseline not in self._config.models:
            return Forecast()
        known, band = self._known(Group.of(situation)), band_of(situation.input_tokens)
        correction = self._correction(situation, model)
        firm = self._index.get(model) in known.firm
        return Forecast(
            quality=round(self._quality(known, band, model, correction), 3) if firm else None,
            correction=round(correction, 3),
            baseline_quality=round(
                self._quality(known, band, baseline, self._correction(situation, baseline)), 3
            ),
            baseline_cost_usd=round(self._cost_usd(known, situation.input_tokens, baseline), 9),
            holdout_rate=self._config.settings.routing.holdout_rate,
        )

    def table(self) -> dict[str, dict[str, float]]:
        """By the `label_key` of each intent with traffic, the shares of the models that take 2% or more."""
        if self._plan.stage != "learning":
            return {}
        busiest_last = reversed(self._groups.items())
        return {group.label: each.shares for group, each in busiest_last if group.label and not group.by_rule}

    def _chances(
        self, group: Group, band: int, names: tuple[str, ...], corrections: Floats | float
    ) -> dict[str, float]:
        plan, known = self._plan, self._known(group)
        if group.by_rule and group.prior_model == self._config.baseline and group.prior_model in names:
            return {group.prior_model: 1.0}
        prices = np.array([self._config.models[name].price_per_1k for name in names])
        gap = np.array([self._gap(known, band, name) for name in names]) + corrections
        sd = np.array([self._sd(known, name) for name in names])
        if plan.stage == "learning":
            cost_usd = np.array([self._cost_usd(known, BAND_TOKENS[band], name) for name in names])
            shares = mix.learned(gap, sd, plan.quality_per_usd * cost_usd, plan.reach, plan.least_baseline)
        else:
            cheaper = (prices < prices[0]) * (worth_trying(gap, sd) if plan.stage == "unfit" else 1.0)
            shares = mix.cold(cheaper, self._config.settings.routing.quality_floor)
        if group.prior_model in names:
            trust = known.trust if group in self._groups and plan.stage != "silent" else 1.0
            following = mix.followed(
                names.index(group.prior_model), prices, learning=plan.stage == "learning"
            )
            shares = trust * following + (1 - trust) * shares
        others = zip(names[1:], shares[1:].round(6).tolist(), strict=True)
        chances = {name: chance for name, chance in others if chance >= _LEAST_CHANCE}
        rest = round(1 - sum(chances.values()), 6)
        return {names[0]: rest} | chances if rest > 0 else chances

    def _known(self, group: Group) -> GroupPlan:
        return self._groups.get(group, self._unseen)

    def _length(self, band: int) -> float:
        """Slopes are not carried past the lengths that have been seen."""
        least, most = self._plan.bands
        return min(max(band, least), most) - self._plan.mean_band

    def _gap(self, known: GroupPlan, band: int, model: str) -> float:
        index = self._index.get(model)
        if index is None:
            return prior_gap(self._config, model)
        return known.gaps[index] / GAP_UNITS + self._plan.gap_slope * self._length(band) if index else 0.0

    def _sd(self, known: GroupPlan, model: str) -> float:
        index = self._index.get(model)
        return NEW_MODEL_SD if index is None else known.sds[index] / GAP_UNITS

    def _quality(self, known: GroupPlan, band: int, model: str, correction: float) -> float:
        level = (
            TYPICAL_QUALITY
            if known.level is None
            else known.level + self._plan.level_slope * self._length(band)
        )
        return min(max(level + self._gap(known, band, model) + correction, 0.0), 1.0)

    def _cost_usd(self, known: GroupPlan, input_tokens: float, name: str) -> float:
        tokens = (
            known.output_tokens[self._index.get(name, 0)]
            if known.output_tokens
            else mix.TYPICAL_OUTPUT_TOKENS
        )
        model = self._config.models[name]
        return (input_tokens * model.cost_per_1k_input + tokens * model.cost_per_1k_output) / 1000

    def _correction(self, situation: Situation, model: str) -> float:
        if self._findings is None:
            return 0.0
        offsets = self._findings.by_intent.get(label_key(situation.intent))
        if offsets is None:
            return 0.0
        correction = offsets.get(model, 0.0)
        readable = (
            situation.encoder == self._findings.encoder and len(situation.features) == FEATURE_DIMENSIONS
        )
        if readable and model in self._heads:
            weights, bias = self._heads[model]
            correction += float(weights @ np.frombuffer(situation.features, np.int8)) + bias
        return min(max(correction, -MAX_CORRECTION), MAX_CORRECTION)
