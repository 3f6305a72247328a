"""Guards against feedback that tells only one side."""

import math
from typing import NamedTuple

from turnout.config.application import Application
from turnout.domain.learning_rows import (
    FINE,
    Overlap,
    Sides,
)
from turnout.domain.tally import Counts, at
from turnout.learning.history import FULL_WEIGHT

_LEAST_SHARE = 0.01
"""A stray bad rating among thousands of copies does not make feedback two-sided."""
_CLEAR_SD, _CLEAR_SD_BY_ERROR, _MOST_CLEAR_SD = 2.3, 12.0, 4.0
"""Two-sided feedback is seldom so lopsided that a rough estimate would show it, so that must be clearer."""
_MOST_PENALTY = 0.5


class Silence(NamedTuple):
    """A model's answers are rated more or less often than the baseline's on the same requests."""

    model_rate: float
    baseline_rate: float
    clarity_sd: float
    penalty: float
    """How much worse the model is by its good, or its bad, signals per answer than by its mean rating."""


def unfitness(decayed: Counts, application: Application) -> str:
    """Why feedback is unfit to learn from, or nothing."""
    baseline = application.baseline
    ratings, good, bad = at(decayed, Sides, application.tag(baseline))
    if ratings <= 0:
        return f"the baseline, {baseline}, has no ratings yet"
    if lacking := [side for side, count in (("good", good), ("bad", bad)) if count < _LEAST_SHARE * ratings]:
        return f"feedback is one-sided: next to none of the baseline's ratings are {' or '.join(lacking)}"
    return ""


def silence(decayed: Counts, application: Application, model: str) -> Silence | None:
    """If only the pleased speak, a worse model shows in fewer ratings; if only the displeased, in more."""
    sums = at(decayed, Overlap, application.tag(application.baseline), application.tag(model))
    weight, squares, rated, base_weight, base_squares, base_rated, points = (
        value / (FINE * FULL_WEIGHT) for value in sums
    )
    if min(weight, squares, base_weight, base_squares) <= 0:
        return None
    rate, base_rate, pooled = (
        rated / weight,
        base_rated / base_weight,
        (rated + base_rated) / (weight + base_weight),
    )
    variance = pooled * (1 - pooled) * (squares / weight**2 + base_squares / base_weight**2) / FINE
    # The normal approximation fails while either side could expect only a rating or two.
    expected = min(pooled, 1 - pooled) * FINE * min(weight**2 / squares, base_weight**2 / base_squares)
    clarity_sd = abs(rate - base_rate) / math.sqrt(variance) if expected >= 3 else 0.0
    clear_sd = _CLEAR_SD
    if clarity_sd and not unfitness(decayed, application):
        clear_sd = min(clear_sd + _CLEAR_SD_BY_ERROR * math.sqrt(variance) / pooled, _MOST_CLEAR_SD)
    if clarity_sd <= clear_sd:
        return None
    quality = points / rated if rated > 0 else 1.0
    ratio = rate / base_rate if base_rate > 0 else 10.0
    worse = quality * (1 - ratio) if ratio < 1 else (1 - quality) * (ratio - 1)
    penalty = min(worse, _MOST_PENALTY) * (1 - (clear_sd / clarity_sd) ** 2)
    return Silence(float(rate), float(base_rate), float(clarity_sd), float(penalty))
