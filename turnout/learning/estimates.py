"""What was saved and what quality was kept, with 95% intervals.

Conversations are hashed into blocks, and an interval comes from how the blocks' totals scatter. So the turns
of one conversation never pass for independent evidence.
"""

import math
from collections.abc import Iterable

import numpy as np

from turnout.config.application import Application
from turnout.domain.learning_rows import (
    FINE,
    POINTS,
    Block,
    Served,
)
from turnout.domain.prices import NANO
from turnout.domain.tally import Counts, at, read
from turnout.learning.evidence import BLOCKS
from turnout.learning.planning import Planned
from turnout.policy.arrays import Floats
from turnout.policy.snapshot import Estimates, Interval, ModelEstimate

LEAST_CASES = 30
"""Of the baseline's answers or ratings, below which there is not enough evidence."""
_LEAST_BLOCKS = 16
_T_95 = 2.0
"""Student's t for as many blocks as there are."""

Blocks = dict[str, Floats]
"""Each field of `Block`, by block."""


def blocks_of(parts: Iterable[Counts], application: Application) -> Blocks:
    tag, sums = application.tag(application.baseline), np.zeros((BLOCKS, len(Block._fields)))
    for part in parts:
        for (baseline, block), values in read(part, Block):
            if baseline == tag:
                sums[int(block)] += values
    return dict(zip(Block._fields, sums.T, strict=True))


def quality_kept(blocks: Blocks, least_ratings: int = 0) -> Interval | None:
    if not _enough(blocks["baseline_ratings"]) or blocks["ratings"].sum() < least_ratings:
        return None
    least_variance = _rating_variance(blocks) * blocks["odds_against"].sum() / FINE
    return _ratio(blocks["quality"] / FINE, blocks["baseline_quality"] / FINE, least_variance)


def estimate(plain: Counts, application: Application, planned: Planned | None, *, fit: bool) -> Estimates:
    """Feedback that is not `fit` says nothing of quality, however narrow its interval would be."""
    blocks, shares = blocks_of([plain], application), planned.shares if planned else {}
    spent = _ratio(blocks["spend"], blocks["baseline_spend"]) if _enough(blocks["to_baseline"]) else None
    quality = quality_kept(blocks) if fit else None
    return Estimates(
        baseline=application.baseline,
        requests=int(blocks["requests"].sum()),
        episodes=int(blocks["episodes"].sum()),
        ratings=int(blocks["ratings"].sum()),
        cost_usd=float(blocks["spend"].sum()) / NANO,
        baseline_cost_usd=float(blocks["baseline_spend"].sum()) / NANO,
        saving=Interval(value=1 - spent.value, low=1 - spent.high, high=1 - spent.low) if spent else None,
        quality=quality,
        holdout_quality=_against_holdout(blocks) if fit else None,
        smallest_visible_loss=(quality.high - quality.low) / 2 if quality else None,
        other_floors=planned.other_floors if planned and (fit or planned.plan.stage == "learning") else (),
        models=tuple(
            _of_model(at(plain, Served, application.tag(name)), name, shares.get(name, 0.0))
            for name in application.models
        ),
    )


def _enough(cases: Floats) -> bool:
    return bool(cases.sum() >= LEAST_CASES and np.count_nonzero(cases) >= _LEAST_BLOCKS)


def _rating_variance(blocks: Blocks) -> float:
    """It sets a least width: a few baseline ratings that happen to hold no failure show no scatter."""
    ratings = blocks["ratings"].sum() * FINE
    return float(blocks["quality_squares"].sum() / ratings - (blocks["quality"].sum() / ratings) ** 2)


def _ratio(above: Floats, below: Floats, least_variance: float = 0.0) -> Interval | None:
    total = below.sum()
    if total <= 0:
        return None
    ratio = above.sum() / total
    return _around(ratio, (above - ratio * below) / total, least_variance / total**2)


def _against_holdout(blocks: Blocks) -> Interval | None:
    held, held_quality = blocks["holdout_ratings"], blocks["holdout_quality"] / FINE
    routed, routed_quality = blocks["ratings"] - held, blocks["quality"] / FINE - held_quality
    if not (_enough(held) and _enough(routed) and held_quality.any()):
        return None
    held_mean, routed_mean = held_quality.sum() / held.sum(), routed_quality.sum() / routed.sum()
    ratio = routed_mean / held_mean
    errors = (routed_quality - routed_mean * routed) / routed.sum()
    errors -= ratio * (held_quality - held_mean * held) / held.sum()
    least_variance = _rating_variance(blocks) * (1 / held.sum() + 1 / routed.sum())
    return _around(ratio, errors / held_mean, least_variance / held_mean**2)


def _around(value: float, errors: Floats, least_variance: float) -> Interval:
    """`errors` holds what each block adds to the estimate's error."""
    margin = _T_95 * math.sqrt(max(float(errors @ errors) * BLOCKS / (BLOCKS - 1), least_variance))
    return Interval(value=float(value), low=float(value - margin), high=float(value + margin))


def _of_model(served: Served, name: str, share: float) -> ModelEstimate:
    answers, spend, ratings, points, squares = served
    quality = None
    if ratings >= LEAST_CASES:
        mean = points / POINTS / ratings
        # As if there were two more ratings at each end, so that a perfect record claims no certainty.
        variance = max(squares / POINTS**2 + 2 - (points / POINTS + 2) ** 2 / (ratings + 4), 0) / (
            ratings + 4
        )
        margin = _T_95 * math.sqrt(variance / ratings)
        quality = Interval(value=mean, low=max(mean - margin, 0.0), high=min(mean + margin, 1.0))
    cost_usd = spend / NANO / answers if answers else None
    return ModelEstimate(
        model=name,
        answers=answers,
        ratings=ratings,
        quality=quality,
        cost_usd=cost_usd,
        share=round(share, 4),
    )
