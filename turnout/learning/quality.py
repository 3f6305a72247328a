"""Each model's gap in quality to the baseline, by cell: what ratings observed, and the posterior.

Within a cell, ratings are regressed on the draw less its chance (action centring):

    rating = level + gap × z + noise          z = [the model was drawn] − its chance against the baseline

z has a mean of 0 whatever the episode and whenever it ran. So neither its difficulty, nor the models that
could take it, nor a change in how everyone rates can pass for a gap.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from turnout.domain.cells import doublings_of
from turnout.domain.learning_rows import FINE, POINTS
from turnout.learning.arrays import Flags, Floats
from turnout.learning.posterior import Posterior, Prior, posterior_of
from turnout.learning.tables import Tables
from turnout.policy.cold import PRIOR_GAP, PRIOR_GAP_SD, PRIOR_LEVEL

KIND_SD, PART_SD = 0.06, 0.02
SUGGESTED_SD = 0.1
LENGTH_SLOPE, LENGTH_SD = -0.03, 0.05
"""The prior on what each doubling of the prompt adds to a gap."""
PRIOR_RATINGS = 10
"""What a mean, a rate or a variance borrows from the wider one around it."""
PRIOR_VARIANCE = 0.2
LOPSIDED = np.array([1 / 10, 1 / 5, 1 / 2, 1, 2, 5, 10])
LOPSIDED_PRIOR = np.array([0.02, 0.04, 0.04, 0.8, 0.04, 0.04, 0.02])
"""How many times as often the pleased may rate as the displeased, and the prior chance of each."""
SUSPICION = 0.9
"""The policy allows for as much lopsidedness as this quantile of its posterior."""
TRUE_QUALITY = 6, 2
"""The beta prior on the baseline's true quality, by which a very high mean rating is suspect."""


class Observed(NamedTuple):
    """By cell and model."""

    gap: Floats
    precision: Floats

    def pooled(self) -> tuple[Floats, Floats]:
        """By model: the mean, and its precision."""
        precision = self.precision.sum(0)
        return (self.gap * self.precision).sum(0) / (precision + 1e-12), precision

    def counted(self, counts: bool) -> "Observed":
        """As it is, or else as if nothing had been seen."""
        return self._replace(precision=self.precision * counts)

    def joined(self, other: "Observed") -> "Observed":
        precision = self.precision + other.precision
        return Observed(
            (self.gap * self.precision + other.gap * other.precision) / (precision + 1e-12), precision
        )


class Stretch(NamedTuple):
    """How many times a loss in quality is that in the mean rating."""

    mean: float
    sd: float
    lopsided: float
    """The chance that it is not 1."""
    cautious: float


@dataclass(frozen=True)
class Ratings:
    """What users' ratings show."""

    tables: Tables

    @cached_property
    def mean(self) -> float:
        decided = self.tables.decided
        return float(shrunk(decided.points.sum() / POINTS, decided.ratings.sum(), PRIOR_LEVEL))

    @cached_property
    def of_ratings(self) -> Observed:
        """The gap in the mean rating."""
        rows, decided = self.tables.contrast, self.tables.decided
        ratings, points = decided.ratings.sum(0), decided.points.sum(0) / POINTS
        squares = decided.point_squares.sum(0) / POINTS**2 - points**2 / ratings.clip(1)
        variance = shrunk(squares, (ratings - 1).clip(0), PRIOR_VARIANCE)
        around = shrunk(
            self.tables.over_kind(decided.points.sum(1)) / POINTS,
            self.tables.over_kind(decided.ratings.sum(1)),
            self.mean,
        )
        sums = rows.ratings, rows.rated_z, rows.rated_z_squares, rows.points / POINTS, rows.z_points / POINTS
        slope, information = _regressed(*sums, around[:, None])
        own = (rows.own_squares / (rows.z_squares + 1e-12)).clip(0, 1)  # the rarer side brings the noise
        return Observed(slope, information / (own * variance + (1 - own) * variance[0]))

    @cached_property
    def of_rates(self) -> Observed:
        """How much more often a model's episodes are rated than the baseline's, as a share of that."""
        rows, decided = self.tables.contrast, self.tables.decided
        overall = (decided.ratings.sum() + 1) / (decided.episodes.sum() + 2)
        rate = (decided.ratings.sum(1) + PRIOR_RATINGS) / (decided.episodes.sum(1) + PRIOR_RATINGS / overall)
        rate = rate.clip(1e-9, 1 - 1e-9)[:, None]
        slope, information = _regressed(
            rows.episodes, rows.z, rows.z_squares, rows.ratings, rows.rated_z, rate
        )
        return Observed(slope / rate, information * rate / (1 - rate))

    @cached_property
    def stretch(self) -> Stretch:
        """If the pleased rate k times as often and the mean rating is p, a relative loss in it is truly
        s = k / (p + k(1 − p)) times as large, and the model is rated less often by s − 1 times that loss.

        The evidence on k is that, and how likely the baseline's true quality, ps / k, would be.
        """
        p = self.mean
        stretches = LOPSIDED / (p + LOPSIDED * (1 - p))
        true = p * stretches / LOPSIDED
        log_weight = np.log(LOPSIDED_PRIOR * stretches**2 / LOPSIDED)
        log_weight += (TRUE_QUALITY[0] - 1) * np.log(true) + (TRUE_QUALITY[1] - 1) * np.log(1 - true)
        (gap, precision), (rate_gap, rate_precision) = self.of_ratings.pooled(), self.of_rates.pooled()
        variance = 1 / (precision * p**2 + (stretches[:, None] / PRIOR_GAP_SD) ** 2)
        slope = stretches[:, None] - 1
        doubt = slope**2 * variance + 1 / (rate_precision + 1e-12)
        unexplained = rate_gap - slope * gap * p * precision * variance
        log_weight -= (unexplained**2 / doubt + np.log(doubt)).sum(1) / 2
        weight = np.exp(log_weight - log_weight.max())
        weight /= weight.sum()
        mean = float(weight @ stretches)
        return Stretch(
            mean=mean,
            sd=float(np.sqrt(weight @ (stretches - mean) ** 2)),
            lopsided=float(weight @ (LOPSIDED != 1)),
            cautious=max(1.0, float(stretches[np.searchsorted(weight.cumsum(), SUSPICION)])),
        )

    def observed(self, stretch: float) -> Observed:
        """The gap in quality, if ratings understate it that many times."""
        return Observed(self.of_ratings.gap * stretch, self.of_ratings.precision / stretch**2)


def levels(tables: Tables, gaps: Floats, *, live: bool) -> Floats:
    """The baseline's quality by cell: from every model's ratings less its gap, or else from a judge's."""
    decided, pairs = tables.decided, tables.pairs
    count, points = (
        decided.ratings.sum(1) * live,
        (decided.points / POINTS - decided.ratings * gaps).sum(1) * live,
    )
    fullest = pairs.pairs.argmax(1)[:, None]
    graded, grades = (
        np.take_along_axis(each, fullest, 1)[:, 0] for each in (pairs.pairs, pairs.baseline_points)
    )
    weight = PRIOR_RATINGS / (PRIOR_RATINGS + count.sum())
    count, points = count + weight * graded, points + weight * grades / POINTS
    overall = shrunk(points.sum(), count.sum(), PRIOR_LEVEL)
    return np.asarray(shrunk(tables.over_kind(points), tables.over_kind(count), overall).clip(0.01, 1))


def suggested(tables: Tables) -> Flags:
    """By kind and model, but for the baseline."""
    names = np.array([kind.suggested_model for kind in tables.kinds])[:, None]
    return np.asarray((names == np.array(tables.models)) & (np.arange(len(tables.models)) > 0))


def gaps_of(tables: Tables, observed: Observed) -> Posterior:
    """A suggested model starts level with the baseline. The words' lean is believed, give or take half."""
    apart, other = suggested(tables), np.arange(len(tables.models)) > 0
    lean, is_suggested = tables.lean[:, None] * other, apart[tables.kind_of]
    prior = Prior(
        mean=np.where(is_suggested, 0.0, PRIOR_GAP + _by_length(tables, observed)) * other + lean,
        model_sd=PRIOR_GAP_SD,
        kind_sd=KIND_SD,
        part_sd=np.where(is_suggested, KIND_SD, PART_SD) * other,
        apart=apart,
        apart_sd=SUGGESTED_SD,
        trend=lean / 2 if lean.any() else None,
    )
    return posterior_of(observed.gap, observed.precision * other, tables.tree, prior).beside_the_baseline()


def _by_length(tables: Tables, observed: Observed) -> Floats:
    """Within a kind, the gap's trend with the prompt's length. The dearest episodes are the first to move."""
    doublings = np.array([[doublings_of(part)] for _, part in tables.cells], float)
    has_length = doublings > 0
    weight = has_length * observed.precision / (1 + observed.precision * PART_SD**2)
    usual = weight + has_length * 1e-6 * (tables.decided.episodes.sum(1, keepdims=True) + 1e-3)
    centre = tables.over_kind(usual * doublings) / tables.over_kind(usual).clip(1e-15)
    longer = has_length * (doublings - centre)
    slope = ((weight * longer * observed.gap).sum(0) + LENGTH_SLOPE / LENGTH_SD**2) / (
        (weight * longer**2).sum(0) + 1 / LENGTH_SD**2
    )
    return np.asarray(slope * longer)


def _regressed(
    count: Floats, z: Floats, z_squares: Floats, y: Floats, z_y: Floats, around: Floats
) -> tuple[Floats, Floats]:
    """The slope of y on z, and Σz² about its mean. The cell's level is drawn toward `around`."""
    z, z_squares, z_y = z / FINE, z_squares / FINE**2, z_y / FINE
    information = (z_squares - z**2 / (count + PRIOR_RATINGS)).clip(0)
    return (z_y - z * shrunk(y, count, around)) / (information + 1e-12), information


def shrunk(total: Floats, count: Floats, around: Floats | float) -> Floats:
    return np.asarray((total + PRIOR_RATINGS * around) / (count + PRIOR_RATINGS))
