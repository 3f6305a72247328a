"""Allows for the chance that two models are simply equal, as they are on tasks that both find easy.

A tight floor allows a smaller loss than any affordable number of ratings could rule out. Taken at face value,
the noise in a gap of zero would then either block a free saving or pay for a real loss elsewhere.
"""

import math
from dataclasses import replace

import numpy as np

from turnout.learning.posterior import Posterior
from turnout.learning.tables import Tables

_CHANCE = 0.3
"""That a model equals the baseline on a group, before any evidence."""
_PRIOR_DENSITY = 2.6
"""Of the Gaussian prior, at a gap of zero."""
_OWN_RATINGS = 50


def with_parity(posterior: Posterior, tables: Tables, allowed_loss: float) -> Posterior:
    """Draws each gap toward zero by the odds of a tie: the ratio of densities there (Savage-Dickey).

    Only a cell's own live ratings speak for a tie, and only while they cannot resolve the allowed loss.
    """
    gap, sd = posterior.gap, posterior.sd.clip(1e-6)
    density = np.exp(-0.5 * (gap / sd) ** 2) / (sd * math.sqrt(2 * math.pi))
    evidence = (density / _PRIOR_DENSITY - 1).clip(0)
    own = tables.live.ratings / (tables.live.ratings + tables.judged.ratings + _OWN_RATINGS)
    odds = _CHANCE / (1 - _CHANCE) * evidence * own * (1 - allowed_loss / sd).clip(0)
    unequal = 1 / (1 + odds)
    narrowed = np.sqrt(unequal * (1 + (1 - unequal) * (gap / sd) ** 2))
    return replace(
        posterior,
        gap=unequal * gap,
        own_covariance=posterior.own_covariance * narrowed[:, :, None] * narrowed[:, None, :],
        shared_root=posterior.shared_root * narrowed[:, :, None],
    )
