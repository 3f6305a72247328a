"""The three ways of sharing requests among models. The last axis is the models, with the baseline first.

The learner tries these on all of the traffic to meet the floor, and the policy uses them on one request.
"""

import numpy as np

from turnout.policy.arrays import Floats
from turnout.policy.doubt import worth_trying
from turnout.policy.snapshot import Stage

TYPICAL_OUTPUT_TOKENS = 300
_SHARPNESS = 0.003
"""Models whose scores are about this close share the traffic, so that the floor can be met exactly."""
_SCOUTING, _SCOUT_OPTIMISM_SD, _SCOUT_SHARPNESS, _SCOUT_ANYWHERE = 0.02, 2.0, 0.05, 0.03
_LEAST_SCOUTING = 0.25
_CHECK_ON_BASELINE = 0.02


def cold(stage: Stage, gap: Floats, sd: Floats, prices: Floats, floor: float) -> Floats:
    """The baseline, but for a small share that explores the cheaper models that are worth a try."""
    cheaper = (prices < prices[0]) * (worth_trying(gap, sd) if stage == "unfit" else np.ones(gap.shape))
    exploring = min(max(10 * (1 - floor), 0.06), 0.13)
    return _rest_to_baseline(cheaper * exploring / np.count_nonzero(cheaper, axis=-1, keepdims=True).clip(1))


def with_suggestion(shares: Floats, suggested: int, trust: float, prices: Floats, stage: Stage) -> Floats:
    """The share `trust` goes to the suggested model, but for checks on the baseline and on cheaper models."""
    cheaper = (prices < prices[suggested]) & (prices <= prices[0])
    exploring = 0.01 if stage != "learning" else 0.05 if suggested else 0.1
    following = cheaper * exploring / max(1, np.count_nonzero(cheaper))
    following[0] = _CHECK_ON_BASELINE
    following[suggested] += 1 - following.sum()
    return np.asarray(trust * following + (1 - trust) * shares)


def learned(gap: Floats, sd: Floats, priced: Floats, reach: Floats | float, least_baseline: float) -> Floats:
    """The model with the best quality less `priced`, which is its cost in units of quality, or infinite.

    A few requests scout for a model that might be better. Where even the best choices break the floor, only
    the share `reach` of them is made.
    """
    score = gap - priced
    scouts = _softmax((score + _SCOUT_OPTIMISM_SD * sd) / _SCOUT_SHARPNESS)
    anywhere = np.isfinite(score) / np.isfinite(score).sum(-1, keepdims=True)
    scouts = (1 - _SCOUT_ANYWHERE) * scouts + _SCOUT_ANYWHERE * anywhere
    shares = (1 - _SCOUTING) * reach * _softmax(score / _SHARPNESS) + _SCOUTING * np.maximum(
        reach, _LEAST_SCOUTING
    ) * scouts
    return with_baseline(shares, least_baseline)


def with_baseline(shares: Floats, least: float) -> Floats:
    away = shares[..., 1:].sum(-1, keepdims=True) + 1e-12
    return _rest_to_baseline(shares * np.minimum(1, (1 - least) / away))


def _softmax(scores: Floats) -> Floats:
    weights = np.exp((scores - scores.max(-1, keepdims=True)).clip(-40))
    return np.asarray(weights / weights.sum(-1, keepdims=True))


def _rest_to_baseline(shares: Floats) -> Floats:
    shares[..., 0] = 1 - shares[..., 1:].sum(-1)
    return shares
