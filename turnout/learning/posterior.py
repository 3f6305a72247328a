"""The exact posterior of a three-level normal model, which is used for gaps in quality and for those in work.

For each model, apart from the others:

    effect(cell) = prior(cell) + model + kind + part
    model ~ N(0, τ₀²), kind ~ N(0, τ₁²), part ~ N(0, τ₂²)
    observed(cell) ~ N(effect(cell), 1 / precision(cell))

One pass up the tree and one down solve it (Gelman and others, Bayesian Data Analysis, chapter 5). How far
kinds differ, τ₁, is itself estimated: by its posterior mean square over a few multiples of its prior value.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from turnout.learning.arrays import Flags, Floats, Indices

_MULTIPLES = 2.0 ** np.arange(-1.5, 2.01, 0.5)
_LOG_PRIOR = -0.5 * np.log2(_MULTIPLES) ** 2


class Prior(NamedTuple):
    mean: Floats
    """By cell and model."""
    model_sd: float
    kind_sd: float
    part_sd: Floats
    """By cell and model."""
    apart: Flags
    """By kind and model: those that are no fair sample of the model, and so share nothing with its others."""
    apart_sd: float = 0.0


@dataclass(frozen=True)
class Posterior:
    """An estimate's error is its part's own, plus a share of its kind's, plus a share of its model's."""

    mean: Floats
    starts: Indices
    """The first cell of each kind. A kind's cells lie together."""
    part_variance: Floats
    from_kind: Floats
    """These two are by cell and model."""
    kind_variance: Floats
    from_model: Floats
    """These two are by kind and model."""
    model_variance: Floats

    @property
    def sd(self) -> Floats:
        of_kind = self.kind_variance + self.from_model**2 * self.model_variance
        sizes = np.diff(self.starts, append=len(self.mean))
        return np.asarray(np.sqrt(self.part_variance + self.from_kind**2 * of_kind.repeat(sizes, axis=0)))

    def beside_the_baseline(self) -> "Posterior":
        """With model 0 known exactly, as what the others are measured against."""
        other = np.arange(self.mean.shape[1]) > 0
        return replace(
            self,
            mean=self.mean * other,
            part_variance=self.part_variance * other,
            from_kind=self.from_kind * other,
        )

    def sd_of(self, weights: Floats) -> Floats:
        """Of a weighted sum over cells and models, which are the last two axes."""
        by_kind = np.add.reduceat(weights * self.from_kind, self.starts, axis=-2)
        by_model = (by_kind * self.from_model).sum(-2)
        variance = (weights**2 * self.part_variance).sum((-2, -1)) + (by_kind**2 * self.kind_variance).sum(
            (-2, -1)
        )
        return np.asarray(np.sqrt(variance + (by_model**2 * self.model_variance).sum(-1)))


def posterior_of(observed: Floats, precision: Floats, starts: Indices, prior: Prior) -> Posterior:
    """`observed` and `precision` are by cell and model."""
    from_kind = 1 / (1 + precision * prior.part_sd**2)
    surprise = precision * (observed - prior.mean)
    kind_precision = np.add.reduceat(precision * from_kind, starts)
    kind_surprise = np.add.reduceat(surprise * from_kind, starts)
    spread = np.where(prior.apart, prior.apart_sd**2, _kind_variance(kind_precision, kind_surprise, prior))

    shrink = 1 / (1 + kind_precision * spread)
    from_model = shrink * ~prior.apart
    model_variance = 1 / (prior.model_sd**-2 + (from_model * kind_precision).sum(0))
    model_mean = model_variance * (from_model * kind_surprise).sum(0)

    kind_mean = from_model * model_mean + shrink * spread * kind_surprise
    sizes = np.diff(starts, append=len(observed))
    mean = prior.mean + from_kind * (kind_mean.repeat(sizes, axis=0) + prior.part_sd**2 * surprise)
    return Posterior(
        mean, starts, from_kind * prior.part_sd**2, from_kind, shrink * spread, from_model, model_variance
    )


def _kind_variance(precision: Floats, surprise: Floats, prior: Prior) -> Floats:
    """By model, from the marginal likelihood of each candidate."""
    candidates = (prior.kind_sd * _MULTIPLES)[:, None, None] ** 2
    precision, surprise = precision * ~prior.apart, surprise * ~prior.apart
    shrink = 1 / (1 + precision * candidates)
    of_model = prior.model_sd**-2 + (shrink * precision).sum(1)
    of_kinds = (np.log(shrink) + surprise**2 * candidates * shrink).sum(1)
    log_weight = (
        _LOG_PRIOR[:, None] + (of_kinds - np.log(of_model) + (shrink * surprise).sum(1) ** 2 / of_model) / 2
    )
    weight = np.exp(log_weight - log_weight.max(0))
    return np.asarray((weight * candidates[:, 0]).sum(0) / weight.sum(0))
