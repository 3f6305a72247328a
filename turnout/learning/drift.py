"""Notices a model whose ratings have shifted, with a CUSUM test of its ratings against their forecasts."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import msgspec

from turnout.domain.ids import model_tag
from turnout.domain.learning_rows import (
    FINE,
    Surprise,
)
from turnout.domain.tally import Counts, at, total
from turnout.domain.times import HOUR_MS

WATCHED_HOURS = 48
_SHIFT_SD = 0.4
"""The shift that the test is quickest to see, in standard deviations of one rating."""
_ALARM = 13.0
"""A log likelihood ratio. The higher it is, the later and the more seldom wrong an alarm."""
_LEAST_SD = 0.25


class Run(msgspec.Struct, frozen=True, array_like=True):
    """The latest ratings, back to where a shift would best explain them."""

    score: float = 0.0
    ratings: int = 0
    surprise: float = 0.0


class Watch(msgspec.Struct, frozen=True, array_like=True):
    first_hour: int = 0
    ratings: int = 0
    surprise: int = 0
    """These two are totals since `first_hour`, by which the next update knows what is new."""
    fall: Run = Run()
    rise: Run = Run()


class Shift(NamedTuple):
    size: float
    ratings: int


class Break(msgspec.Struct, frozen=True, kw_only=True):
    """From here on a model is taken for a new one."""

    model: str
    edition: str = ""
    time_ms: int
    before: Counts
    """Its rows in that hour until then."""
    carried: Counts
    """What is still believed of it: its old record, shifted and made light, as judged rows."""

    @property
    def tag(self) -> str:
        return model_tag(self.model, self.edition)


def watched(watch: Watch, tag: str, hours: Mapping[int, Counts], now_ms: int) -> tuple[Watch, Shift | None]:
    rows = [(hour, at(counts, Surprise, tag)) for hour, counts in hours.items()]

    def since(first_hour: int) -> Surprise:
        return total(Surprise, (sums for hour, sums in rows if hour >= first_hour))

    first_hour = now_ms // HOUR_MS - WATCHED_HOURS
    ratings, surprise, squares = since(watch.first_hour or first_hour)
    runs = watch.fall, watch.rise
    if ratings > watch.ratings:
        sd = max(math.sqrt(squares / FINE / ratings), _LEAST_SD)
        news = ratings - watch.ratings, (surprise - watch.surprise) / FINE
        runs = _extended(watch.fall, *news, -sd), _extended(watch.rise, *news, sd)
    ratings, surprise, _ = since(first_hour)
    for run in runs:
        if run.score >= _ALARM:
            return Watch(first_hour, ratings, surprise), Shift(run.surprise / run.ratings, run.ratings)
    return Watch(first_hour, ratings, surprise, *runs), None


def _extended(run: Run, ratings: int, surprise: float, signed_sd: float) -> Run:
    score = run.score + _SHIFT_SD * (surprise / signed_sd - ratings * _SHIFT_SD / 2)
    return Run(score, run.ratings + ratings, run.surprise + surprise) if score > 0 else Run()
