"""Whether feedback and verdicts are fit to learn from, and the gaps that the policy may act on."""

from dataclasses import replace

import numpy as np

from turnout.learning.judging import Judging
from turnout.learning.posterior import Posterior
from turnout.learning.quality import Observed, Ratings, gaps_of
from turnout.learning.tables import Tables
from turnout.policy.cold import PRIOR_LEVEL

LEAST_JUDGED = 10
"""This many judged answers are grounds to act without any feedback."""
LEAST_SIDE = 0.01
"""A stray bad rating among thousands of copies does not make feedback two-sided."""


def unfitness_of(tables: Tables) -> str:
    """Why feedback is unfit to learn from, or nothing."""
    decided = tables.decided
    ratings, good, bad = (
        float(column[:, 0].sum()) for column in (decided.ratings, decided.good, decided.bad)
    )
    if ratings <= 0:
        return f"the baseline, {tables.models[0]}, has no ratings yet"
    if lacking := [side for side, count in (("good", good), ("bad", bad)) if count < LEAST_SIDE * ratings]:
        return f"feedback is one-sided: next to none of the baseline's ratings are {' or '.join(lacking)}"
    return ""


def believed_gaps(ratings: Ratings, judging: Judging, *, rated: bool, judged: bool, fit: bool) -> Posterior:
    """`rated` and `judged` say which evidence counts. Unfit feedback counts only against a model."""
    tables, live = ratings.tables, ratings.observed(ratings.stretch.cautious)
    good, bad = float(tables.decided.good.sum()), float(tables.decided.bad.sum())
    if min(good, bad) < LEAST_SIDE * (good + bad):  # silence is then taken for the missing side
        rates, scale = ratings.of_rates, PRIOR_LEVEL - (good < bad)
        live = Observed(scale * rates.gap, rates.precision / scale**2)
    live = live.counted(rated)
    verdicts = judging.observed(live).counted(judged)
    both = gaps_of(tables, live.joined(verdicts))
    if fit or not live.precision.any():
        return both
    return replace(both, mean=np.minimum(both.mean, gaps_of(tables, verdicts).mean))
