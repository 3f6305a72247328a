"""How good each model is on each group: the exact posterior of a Gaussian hierarchical regression.

    rating = level(group) + gap(group, model) + slope × length + noise

The baseline's gap is 0. Another model's gap is its prior, plus a part that all groups share, plus a part of
the group's own. Judged answers have a level of their own, so only their differences count. The groups' own
parts are eliminated one group at a time (a Schur complement), which leaves one small system for the rest.
"""

from dataclasses import dataclass

import numpy as np

from turnout.config.application import Application
from turnout.learning.tables import Record, Tables
from turnout.policy.arrays import Floats
from turnout.policy.prior import TYPICAL_QUALITY, prior_gap

# Prior standard deviations, in quality from 0 to 1. Slopes are for each length band.
_LEVEL_SD, _LEVEL_SLOPE_SD, _GAP_SLOPE_SD = 0.15, 0.02, 0.015
_ALL_MODELS_SD, _MODEL_SD = 0.04, 0.06
_GROUP_LEVEL_SD, _GROUP_SD, _CELL_SD, _RULE_SD = 0.12, 0.07, 0.05, 0.15
_TAIL_FREEDOM = 3
"""Groups differ as by a Student's t with these degrees of freedom: a few differ far more than the rest."""
_JUDGED_RATINGS = 5000
"""Judged answers count half once there are this many live ratings, and never for more than this many."""

# The shared parameters. Each model's gap follows, and then its gap where a suggestion points at it.
_LEVEL, _LEVEL_SLOPE, _JUDGE_SLOPE, _GAP_SLOPE, _ALL_MODELS, _MODELS = range(6)


@dataclass(frozen=True)
class Posterior:
    """At the traffic's mean length. Arrays are by group, and then by model."""

    level: Floats
    gap: Floats
    level_slope: float
    gap_slope: float
    own_covariance: Floats
    """Of a group's gaps, given the shared parameters."""
    shared_root: Floats
    """The gaps' covariance through the shared parameters is this times its transpose."""

    @property
    def sd(self) -> Floats:
        variance = (self.shared_root**2).sum(-1) + np.einsum("gmm->gm", self.own_covariance)
        return np.asarray(np.sqrt(variance.clip(0)))

    def variance_of(self, shares: Floats) -> Floats:
        """Of the mean gap of each of several mixes, given as shares of all traffic by group and model."""
        shared = shares.reshape(len(shares), -1) @ self.shared_root.reshape(self.gap.size, -1)
        by_group = shares.swapaxes(0, 1)
        return np.asarray((shared**2).sum(-1) + ((by_group @ self.own_covariance) * by_group).sum((0, 2)))


def posterior_of(tables: Tables, application: Application, *, live: bool = True) -> Posterior:
    """With `live` false, from the judged answers alone."""
    group_count, model_count = tables.live.ratings.shape
    other = np.arange(model_count) > 0
    pointed = other & (
        np.array([[group.suggested_model] for group in tables.groups]) == np.array(tables.models)
    )
    ruled = pointed & np.array([[group.by_rule] for group in tables.groups])
    prior = np.where(pointed, 0.0, [prior_gap(application, name) for name in tables.models])

    # What a suggestion picks out for a model is no fair sample of its work; a rule's is none at all.
    sharing = np.where(ruled, 0.0, np.where(pointed, 0.5, other))
    loads = np.zeros((group_count, model_count, _MODELS + 2 * model_count))
    each = np.arange(model_count)
    loads[:, :, _ALL_MODELS] = loads[:, each, _MODELS + each] = sharing
    loads[:, each, _MODELS + model_count + each] = pointed & ~ruled
    shared_sd = [
        _LEVEL_SD,
        _LEVEL_SLOPE_SD,
        1.0,
        _GAP_SLOPE_SD,
        _ALL_MODELS_SD,
        *[_MODEL_SD] * 2 * model_count,
    ]

    # A group's own parameters are its live level, its judged level, and the gaps of models 1 and up.
    own_count = model_count + 1
    own_gaps = np.eye(model_count, own_count, 1) * other[:, None]
    system = _System(group_count, own_count, np.array(shared_sd))
    sources: list[tuple[Record, Floats | float, int, int]] = [
        (tables.live, float(live), 0, _LEVEL_SLOPE),
        (tables.judged, _judged_weight(tables, live), 1, _JUDGE_SLOPE),
    ]
    for record, weight, level, level_slope in sources:
        if np.any(weight * record.ratings):
            slopes = np.zeros(loads.shape[1:])
            slopes[:, level_slope], slopes[:, _GAP_SLOPE] = 1, other
            shared = loads + (record.band - tables.mean_band)[..., None] * slopes
            shared[:, :, _LEVEL] = level == 0
            own = own_gaps + np.eye(own_count)[level]
            surprise = record.quality - prior - TYPICAL_QUALITY * (level == 0)
            system.observe(own, shared, surprise, weight * record.ratings / record.variance)
            system.observe_slopes(slopes, record, float(np.mean(weight)) / record.variance)

    alike = (other & ~ruled)[:, 1:]
    spread = _GROUP_SD**2 * alike[:, :, None] * alike[:, None, :]
    spread += np.where(alike, _CELL_SD**2, _RULE_SD**2)[..., None] * np.eye(model_count - 1)
    gap_precision = np.linalg.inv(spread)
    own_precision = np.zeros((group_count, own_count, own_count))
    own_precision[:, 0, 0], own_precision[:, 1, 1] = _GROUP_LEVEL_SD**-2, 1.0
    scale = np.ones(group_count)
    for _ in range(3):  # expectation-maximisation of each group's scale
        own_precision[:, 2:, 2:] = gap_precision / scale[:, None, None]
        shared_mean, shared_covariance, own_mean, own_covariance, pull = system.solve(own_precision)
        covariance = own_covariance + pull @ shared_covariance @ pull.swapaxes(1, 2)
        moment = (own_mean[:, :, None] * own_mean[:, None, :] + covariance)[:, 2:, 2:]
        distance = (moment * gap_precision).sum((1, 2))
        usual = (_TAIL_FREEDOM + distance[:-1].sum()) / (
            _TAIL_FREEDOM + (group_count - 1) * (model_count - 1)
        )
        scale = (_TAIL_FREEDOM * usual + distance) / (_TAIL_FREEDOM + model_count - 1)

    return Posterior(
        level=TYPICAL_QUALITY + shared_mean[_LEVEL] + own_mean[:, 0],
        gap=prior + loads @ shared_mean + own_mean @ own_gaps.T,
        level_slope=float(shared_mean[_LEVEL_SLOPE]),
        gap_slope=float(shared_mean[_GAP_SLOPE]),
        own_covariance=own_gaps @ own_covariance @ own_gaps.T,
        shared_root=(loads - own_gaps @ pull) @ np.linalg.cholesky(shared_covariance),
    )


class _System:
    """The normal equations, in blocks: each group's own parameters, the shared ones, and between them."""

    def __init__(self, group_count: int, own_count: int, shared_sd: Floats) -> None:
        self.own = np.zeros((group_count, own_count, own_count))
        self.own_sum = np.zeros((group_count, own_count))
        self.between = np.zeros((group_count, own_count, len(shared_sd)))
        self.shared = np.diag(shared_sd**-2)
        self.shared_sum = np.zeros(len(shared_sd))

    def observe(self, own: Floats, shared: Floats, value: Floats, precision: Floats) -> None:
        weighed = shared * precision[..., None]
        self.own += (own.T * precision[:, None, :]) @ own
        self.own_sum += (precision * value) @ own
        self.between += own.T @ weighed
        self.shared += _flat(weighed).T @ _flat(shared)
        self.shared_sum += value.ravel() @ _flat(weighed)

    def observe_slopes(self, slopes: Floats, record: Record, precision: float) -> None:
        self.shared += precision * (slopes.T * record.band_squares) @ slopes
        self.shared_sum += precision * record.band_products @ slopes

    def solve(self, own_prior_precision: Floats) -> tuple[Floats, Floats, Floats, Floats, Floats]:
        """The means and covariances, shared and own, and how own means fall as the shared ones rise."""
        own_covariance = np.linalg.inv(self.own + own_prior_precision)
        pull = own_covariance @ self.between
        shared_covariance = np.linalg.inv(self.shared - _flat(self.between).T @ _flat(pull))
        shared_mean = shared_covariance @ (self.shared_sum - self.own_sum.ravel() @ _flat(pull))
        own_mean = (own_covariance @ self.own_sum[..., None])[..., 0] - pull @ shared_mean
        return shared_mean, shared_covariance, own_mean, own_covariance, pull


def _flat(by_group: Floats) -> Floats:
    return by_group.reshape(-1, by_group.shape[-1])


def _judged_weight(tables: Tables, with_live: bool) -> Floats:
    """What a judged answer counts for, by group and model. Where users plainly disagree, next to nothing."""
    live, judged = tables.live, tables.judged
    weight = np.full(
        judged.ratings.shape, _JUDGED_RATINGS / max(_JUDGED_RATINGS, judged.ratings.sum(0).max())
    )
    if not with_live or not judged.ratings.any():
        return weight
    weight *= _JUDGED_RATINGS / (_JUDGED_RATINGS + live.ratings.sum())

    def precision_of_gap(record: Record) -> Floats:
        ratings = record.ratings
        return np.asarray(ratings * ratings[:, :1] / (ratings + ratings[:, :1] + 1e-9) / record.variance)

    by_users, by_judge = precision_of_gap(live), precision_of_gap(judged)
    precision = by_users * by_judge / (by_users + by_judge + 1e-9)
    conflict = (live.quality - live.quality[:, :1]) - (judged.quality - judged.quality[:, :1])
    pooled = precision.sum(0) + 1e-9

    def unexplained(difference: Floats, its_precision: Floats) -> Floats:
        """The square of a difference, less that of three standard errors."""
        return np.asarray((difference**2 - 9 / (its_precision + 1e-9)).clip(0))

    of_cell = unexplained(conflict, precision) * by_judge
    of_model = unexplained((precision * conflict).sum(0) / pooled, pooled) * by_judge.sum(0)
    return np.asarray(weight / (1 + np.maximum(of_cell, of_model)))
