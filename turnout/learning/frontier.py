"""Finds the cheapest mix that keeps the floor.

One number does it: what a dollar is worth in quality. Each request goes to the model with the best quality
less its cost at that worth, which solves the linear programme "least cost, subject to the floor".
"""

from typing import NamedTuple

import numpy as np

from turnout.learning.allowance import Allowance
from turnout.learning.posterior import Posterior
from turnout.policy import mix
from turnout.policy.arrays import Floats
from turnout.policy.groups import BAND_TOKENS

_LEAST_WORTH, _MOST_WORTH = 0.01, 0.6
"""In quality, for the cost of a mean answer from the baseline."""
_COARSE = np.concatenate([[-1.0], np.linspace(0, 1, 11)])
"""Positions on the frontier. From -1 to 0 the reach grows, and from 0 to 1 the worth."""
_REFINEMENTS, _FINE_STEPS = 2, 6
_CAUTION = 9.0
"""While little is known the prior may be far off, by an amount that grows with the posterior's variance."""


class Point(NamedTuple):
    quality_per_usd: float
    reach: float
    shares: Floats
    """By group and model."""


class Frontier:
    def __init__(
        self,
        posterior: Posterior,
        sd: Floats,
        traffic: Floats,
        mean_band: float,
        input_usd: Floats,
        output_usd: Floats,
        surcharge: Floats,
        least_baseline: float,
        allowance: Allowance,
    ) -> None:
        """`input_usd` is of a token, by model, and `output_usd` of an answer, by group and model.

        `surcharge` is infinite for a model that is not to be chosen.
        """
        self._surcharge = surcharge
        groups, bands = np.nonzero(traffic)
        other = np.arange(posterior.gap.shape[1]) > 0
        self._posterior, self._least_baseline = posterior, least_baseline
        self._margin_sd = allowance.margin_sd
        self._weight = traffic[groups, bands] / traffic.sum()
        self._present, self._starts = np.unique(groups, return_index=True)
        self._gap = posterior.gap[groups] + posterior.gap_slope * (bands - mean_band)[:, None] * other
        self._sd = sd[groups]
        self._counted_gap = self._gap + np.minimum(2 * self._sd, allowance.overlooked)
        cost_usd = np.array(BAND_TOKENS)[bands, None] * input_usd + output_usd[groups]
        self._baseline_usd = float(self._weight @ cost_usd[:, 0]) or 1.0
        self._cost = cost_usd / self._baseline_usd
        self._loss, self._saving, _ = self._tried(_COARSE)

    def cheapest(self, allowed_loss: float) -> Point:
        """The furthest point whose loss of quality, with its margin, is allowed; else the nearest."""
        positions, loss, saving = _COARSE, self._loss, self._saving
        for refinement in range(_REFINEMENTS + 1):
            if refinement:
                loss, saving, _ = self._tried(positions)
            within = np.flatnonzero((loss <= allowed_loss) & (saving >= min(0.0, saving[0])))
            best = int(within[-1]) if len(within) else 0
            position = float(positions[best])
            if not len(within) or best == len(positions) - 1:
                break
            low, high = loss[best : best + 2]
            positions = np.linspace(position, positions[best + 1], _FINE_STEPS)
            if refinement == _REFINEMENTS and high > allowed_loss:
                position += (positions[-1] - position) * (allowed_loss - low) / (high - low)
        shares = self._tried(np.array([position]))[2][0]
        worth, reach = _dials(np.array(position))
        return Point(
            float(worth) / self._baseline_usd,
            float(reach),
            shares / shares.sum(1, keepdims=True).clip(1e-300),
        )

    def saving_at(self, allowed_loss: float) -> float:
        """Between two points lie their mixtures."""
        loss = np.minimum.accumulate(self._loss[::-1])[::-1]
        return max(0.0, float(np.interp(allowed_loss, loss, self._saving, left=0.0)))

    def _tried(self, positions: Floats) -> tuple[Floats, Floats, Floats]:
        worth, reach = _dials(positions[:, None, None])
        shares = mix.learned(
            self._gap, self._sd, worth * self._cost + self._surcharge, reach, self._least_baseline
        )
        shares *= self._weight[:, None]
        by_group = np.zeros((len(positions), *self._posterior.gap.shape))
        by_group[:, self._present] = np.add.reduceat(shares, self._starts, axis=1)
        variance = self._posterior.variance_of(by_group).clip(0)
        flat = shares.reshape(len(positions), -1)
        loss = _CAUTION * variance + self._margin_sd * np.sqrt(variance) - flat @ self._counted_gap.ravel()
        return loss, 1 - flat @ self._cost.ravel(), by_group


def _dials(position: Floats) -> tuple[Floats, Floats]:
    return _LEAST_WORTH * (_MOST_WORTH / _LEAST_WORTH) ** position.clip(0), 1 + position.clip(None, 0)
