"""Shares the episodes among the models: the least cost, subject to one constraint.

    expected loss + MARGIN × its standard error ≤ the allowance

At a price λ for money in quality, each class of episodes goes to the model with the best gap − λ × cost, and to
each other model with a chance that falls as its shortfall grows against the doubt about it, as in Thompson
sampling. All that moves is then scaled down until the constraint holds, and the λ that saves most is taken.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from turnout.learning.arrays import Flags, Floats, Indices
from turnout.policy.cold import MARGIN, MOST_RIVALS

PRICES = np.geomspace(0.004, 1.0, 25)
"""The values of λ that are tried: the quality that is worth the baseline's cost for a mean episode."""
TEMPERATURE = 0.5
"""A shortfall of this many standard errors makes a model e times less likely than the best."""
EXPLORING = 0.2
"""The share of the allowance that is kept for models that are not the best, if they can use it."""


class Allocation(NamedTuple):
    shares: Floats
    """By class and model."""
    saving: float


@dataclass(frozen=True)
class Problem:
    """Arrays are by class of episodes and model. What does not move stays at the class's home model."""

    weight: Floats
    """By class: its share of all episodes."""
    gap: Floats
    sd: Floats
    cost: Floats
    """As a share of what a mean episode costs on the baseline."""
    home: Indices
    """By class: the baseline, or a suggested model that is followed."""
    allowed: Flags
    sd_of: Callable[[Floats], Floats]
    """The standard error of the sum of the gaps under some weights."""
    margin: float = MARGIN
    most: float = 1.0
    """The largest share of a class that may move."""
    exploring: bool = True

    def solve(self, allowance: float) -> Allocation:
        allowance, (chances, is_best) = max(allowance, 0), self._chances
        soft = self._within_most(chances * ~self._is_home)
        tried = np.zeros(self.gap.shape)
        if self.exploring:
            binding = min(np.searchsorted(np.maximum.accumulate(self._loss(soft)), allowance), len(PRICES) - 1)
            tried = soft[binding] * ~is_best[binding]
            tried = tried * _reach(self._loss(tried[None]), EXPLORING * allowance)
        staying = (chances * self._is_home).sum(-1, keepdims=True)
        hard = self._within_most((is_best & ~self._is_home) * (1 - staying))
        moved = (np.concatenate([hard, soft]) if self.exploring else hard) * (1 - tried.sum(-1, keepdims=True) / self.most)
        reach = _reach(self._loss(moved), allowance - max(float(self._loss(tried[None])[0]), 0))
        saving = reach * (moved * self.weight[:, None] * (self._at_home(self.cost) - self.cost)).sum((-2, -1))
        shares = tried + reach[saving.argmax()] * moved[saving.argmax()]
        shares += self._is_home * (1 - shares.sum(-1, keepdims=True))
        return Allocation(shares, 1 - float(self.weight @ (shares * self.cost).sum(-1)))

    def _loss(self, moved: Floats) -> Floats:
        """With its margin, for each of several plans."""
        weights = moved * self.weight[:, None]
        return np.asarray(self.margin * self.sd_of(weights) - (weights * self.gap).sum((-2, -1)))

    def _within_most(self, moved: Floats) -> Floats:
        return np.asarray(moved * np.minimum(1, self.most / (moved.sum(-1, keepdims=True) + 1e-12)))

    @cached_property
    def _is_home(self) -> Flags:
        return np.asarray(np.arange(self.gap.shape[1]) == self.home[:, None])

    def _at_home(self, values: Floats) -> Floats:
        return np.take_along_axis(values, self.home[:, None], 1)

    @cached_property
    def _chances(self) -> tuple[Floats, Flags]:
        """At each λ: every model's chance, and which is the best."""
        gap, sd = np.where(self._is_home, 0, self.gap), np.where(self._is_home, 0, self.sd)
        cheaper = self.allowed & (self.cost < self._at_home(self.cost))
        score = np.where(cheaper | self._is_home, gap - PRICES[:, None, None] * self.cost, -np.inf)
        is_best = np.arange(gap.shape[1]) == score.argmax(-1)[..., None]
        doubt = np.sqrt(sd**2 + (is_best * sd**2).sum(-1, keepdims=True)) + 1e-4
        odds = np.exp((score - score.max(-1, keepdims=True)) / (TEMPERATURE * doubt))
        rank = np.argsort(np.argsort(-odds * ~self._is_home, -1), -1) if gap.shape[1] > MOST_RIVALS + 1 else 0
        odds *= (rank < MOST_RIVALS) | self._is_home
        return odds / odds.sum(-1, keepdims=True), is_best


def _reach(loss: Floats, allowance: float) -> Floats:
    """How much of each plan fits."""
    return np.where(loss <= allowance, 1, allowance / loss.clip(1e-12))
