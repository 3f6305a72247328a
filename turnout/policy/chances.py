"""From a snapshot and a request to a distribution over models."""

from collections.abc import Mapping

import numpy as np
from cachetools import LRUCache

from turnout.config.application import Application
from turnout.domain.events import Forecast, Situation
from turnout.domain.names import label_key
from turnout.policy import mix
from turnout.policy.arrays import Floats
from turnout.policy.findings import MAX_CORRECTION
from turnout.policy.groups import BAND_TOKENS, Group, band_of
from turnout.policy.prior import NEW_MODEL_SD, TYPICAL_QUALITY, prior_gap
from turnout.policy.snapshot import GAP_UNITS, GroupPlan, Plan, Snapshot
from turnout.semantics.projection import FEATURE_DIMENSIONS, FEATURE_SCALE

_LEAST_CHANCE = 2e-4
_REMEMBERED = 4096


class Policy:
    """Build one for each snapshot and config of an application, and keep it: it remembers its answers."""

    def __init__(self, snapshot: Snapshot, application: Application) -> None:
        self.snapshot = snapshot
        self.application = application
        plan, unchanged = snapshot.plan, self._unchanged(snapshot.plan.editions)
        is_ours = plan.models[:1] == (application.baseline,) and application.baseline in unchanged
        self._plan = plan if is_ours else Plan()
        self._index = {name: index for index, name in enumerate(self._plan.models) if name in unchanged}
        self._groups = {Group(*each.group): each for each in self._plan.groups}
        self._unseen = self._groups.get(Group(""), GroupPlan())
        self._findings = snapshot.findings if self._plan.stage == "learning" else None
        self._corrected = self._unchanged(self._findings.editions) if self._findings else set()
        heads = self._findings.heads if self._findings else {}
        self._heads = {
            name: (np.array(head.weights) / FEATURE_SCALE, head.bias)
            for name, head in heads.items()
            if len(head.weights) == FEATURE_DIMENSIONS
        }
        self._remembered: LRUCache[tuple[Group, int, tuple[str, ...]], dict[str, float]] = LRUCache(
            _REMEMBERED
        )

    def distribution(self, situation: Situation) -> dict[str, float]:
        """The chance of each eligible model that has any, before the holdout is mixed in."""
        # Where the baseline cannot answer, the work that it would have had goes to the model in its place.
        lead = self.application.baseline if self._plan.stage == "learning" else situation.baseline
        names = (lead, *(name for name in situation.eligible if name != lead))
        case = Group.of(situation), band_of(situation.input_tokens), names
        if self._findings is not None:
            chances = self._chances(*case, np.array([self._correction(situation, name) for name in names]))
        elif case in self._remembered:
            chances = dict(self._remembered[case])
        else:
            chances = dict(self._remembered.setdefault(case, self._chances(*case, 0.0)))
        if lead != situation.baseline and lead in chances:
            chances[situation.baseline] = chances.get(situation.baseline, 0.0) + chances.pop(lead)
        return self._under_observation(chances, situation) if situation.observed else chances

    def with_holdout(self, situation: Situation, distribution: Mapping[str, float]) -> dict[str, float]:
        """Each model's chance over both arms."""
        rate = self.application.holdout_rate
        chances = {name: chance * (1 - rate) for name, chance in distribution.items()}
        chances[situation.baseline] = chances.get(situation.baseline, 0.0) + rate
        return {name: min(1.0, chance) for name, chance in chances.items() if chance > 0}

    def ranking(self, situation: Situation) -> list[str]:
        """Every eligible model, in the order in which to fall back: the best first."""
        preferred = [name for name in self.application.by_preference if name in situation.eligible]
        if self._plan.stage != "learning":
            return preferred
        known, band = self._known(Group.of(situation)), band_of(situation.input_tokens)

        def sure_of(name: str) -> float:
            return self._gap(known, band, name) + self._correction(situation, name) - self._sd(known, name)

        return sorted(preferred, key=sure_of, reverse=True)

    def quality(self, situation: Situation, model: str, *, corrected: bool = True) -> float:
        """The rating that is expected, from 0 to 1. `corrected` takes in the critic's findings."""
        known, band = self._known(Group.of(situation)), band_of(situation.input_tokens)
        return self._quality(known, band, model, self._correction(situation, model) if corrected else 0.0)

    def forecast(self, situation: Situation, model: str) -> Forecast:
        baseline = situation.baseline
        if model not in self.application.models or baseline not in self.application.models:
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
            holdout_rate=self.application.holdout_rate,
        )

    def table(self) -> dict[str, dict[str, float]]:
        """By the `label_key` of each intent with traffic, the shares of the models that take 2% or more."""
        if self._plan.stage != "learning":
            return {}
        busiest_last = reversed(self._groups.items())
        return {
            group.label: {name: share for name, share in each.shares.items() if name in self._index}
            for group, each in busiest_last
            if group.label and not group.by_rule
        }

    def _chances(
        self, group: Group, band: int, names: tuple[str, ...], corrections: Floats | float
    ) -> dict[str, float]:
        plan, known = self._plan, self._known(group)
        if (
            group.by_rule
            and group.suggested_model == self.application.baseline
            and group.suggested_model in names
        ):
            return {group.suggested_model: 1.0}
        prices = np.array([self.application.models[name].price_per_1k for name in names])
        gap = np.array([self._gap(known, band, name) for name in names]) + corrections
        sd = np.array([self._sd(known, name) for name in names])
        if plan.stage == "learning":
            priced = np.array([self._priced(known, band, name) for name in names])
            shares = mix.learned(gap, sd, priced, plan.reach, plan.least_baseline)
        else:
            shares = mix.cold(plan.stage, gap, sd, prices, self.application.quality_floor)
        if group.suggested_model in names:
            is_tried = group in self._groups and group.suggested_model in self._index
            trust = known.trust if is_tried and plan.stage != "silent" else 1.0
            shares = mix.with_suggestion(
                shares, names.index(group.suggested_model), trust, prices, plan.stage
            )
        others = zip(names[1:], shares[1:].round(6).tolist(), strict=True)
        chances = {name: chance for name, chance in others if chance >= _LEAST_CHANCE}
        rest = round(1 - sum(chances.values()), 6)
        return {names[0]: rest} | chances if rest > 0 else chances

    def _under_observation(self, chances: dict[str, float], situation: Situation) -> dict[str, float]:
        """Halves the chance of a rule's model.

        What that frees explores upward only, so it cannot lower quality: half goes to the baseline, which the
        rule is compared with, and half to the models that are stronger than the rule's.
        """
        model, application = situation.suggested_model, self.application
        if model is None or model not in chances:
            return chances
        freed = chances[model] = chances[model] / 2
        stronger = [
            name
            for name in situation.eligible
            if application.strength[name] > application.strength[model] and name not in application.dearer
        ] or [situation.baseline]
        chances[situation.baseline] = chances.get(situation.baseline, 0.0) + freed / 2
        for name in stronger:
            chances[name] = chances.get(name, 0.0) + freed / 2 / len(stronger)
        return chances

    def _unchanged(self, editions: Mapping[str, str]) -> set[str]:
        """The models that are still what they were when they had these editions."""
        now = self.application.editions
        return {name for name in self.application.models if editions.get(name) == now.get(name)}

    def _priced(self, known: GroupPlan, band: int, model: str) -> float:
        """A model that the plan was not made with is outside its floor, so it waits for the next plan."""
        if model not in self._index or model in self.application.dearer:
            return np.inf
        return self._plan.quality_per_usd * self._cost_usd(known, BAND_TOKENS[band], model)

    def _known(self, group: Group) -> GroupPlan:
        return self._groups.get(group, self._unseen)

    def _length(self, band: int) -> float:
        """Slopes are not carried past the lengths that have been seen."""
        least, most = self._plan.bands
        return min(max(band, least), most) - self._plan.mean_band

    def _gap(self, known: GroupPlan, band: int, model: str) -> float:
        index = self._index.get(model)
        if index is None:
            return prior_gap(self.application, model)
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
        prices = self.application.models[name].prices
        return (input_tokens * prices.input + tokens * prices.output) / 1000

    def _correction(self, situation: Situation, model: str) -> float:
        if self._findings is None or model not in self._corrected:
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
