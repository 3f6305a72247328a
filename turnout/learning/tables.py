"""The summed rows as arrays by group and model. The baseline is always model 0."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from turnout.config.application import Application
from turnout.domain.ids import group_tag
from turnout.domain.learning_rows import JUDGED, LIVE, POINTS, Arrivals, Cell, Sizes, Spread
from turnout.domain.tally import Counts, at, read
from turnout.learning.history import FULL_WEIGHT
from turnout.policy.arrays import Floats
from turnout.policy.groups import BANDS, Group

MAX_PLAN_BYTES = 250_000
"""The groups with the least traffic are left out of a plan that would be larger."""
_TYPICAL_VARIANCE, _TYPICAL_VARIANCE_RATINGS, _LEAST_VARIANCE = 0.15, 6, 0.01


@dataclass(frozen=True)
class Record:
    """The answers and ratings from one source. Arrays are by group and model, unless they say otherwise."""

    answers: Floats
    output_tokens: Floats
    ratings: Floats
    quality: Floats
    """The mean rating."""
    band: Floats
    """The mean length band of the rated answers."""
    variance: float
    """Of one rating about its cell's mean."""
    band_squares: Floats
    band_products: Floats
    """By model: these two are the sums of a regression of ratings on the band, within cells."""
    answer_bands: Floats
    """By model: the sum of all answers' bands."""


@dataclass(frozen=True)
class Tables:
    models: tuple[str, ...]
    groups: tuple[Group, ...]
    """The last is always `Group("")`, which has no evidence and stands for any group not seen yet."""
    traffic: Floats
    """Requests by group and length band."""
    live: Record
    judged: Record

    @property
    def mean_band(self) -> float:
        return float(self.traffic.sum(0) @ np.arange(BANDS) / self.traffic.sum())


def tabulate(counts: Counts, tags: Mapping[str, str]) -> Tables | None:
    """`counts` are in units of `FULL_WEIGHT`. None if they hold no traffic that there is a choice about.

    `tags` are the models', by name.
    """
    found = [(Group(*labels), arrivals.requests) for labels, arrivals in read(counts, Arrivals)]
    found = [(group, count) for group, count in found if group.suggested_model in ("", *tags) and count > 0]
    found.sort(key=lambda entry: (-entry[1], entry[0]))
    sizes = np.cumsum(
        [160 + len("".join(group).encode(errors="replace")) + 16 * len(tags) for group, _ in found]
    )
    found = found[: int(np.searchsorted(sizes, MAX_PLAN_BYTES))]
    if not found or len(tags) < 2:
        return None
    groups = (*(group for group, _ in found), Group(""))
    group_index = {group_tag(group): index for index, group in enumerate(groups[:-1])}
    model_index = {tag: index for index, tag in enumerate(tags.values())}
    traffic = np.zeros((len(groups), BANDS))
    for (group, band), size in read(counts, Sizes):
        if group in group_index:
            traffic[group_index[group], int(band)] = max(size.requests, 0) / FULL_WEIGHT
    cells = {source: np.zeros((len(groups), len(tags), len(Cell._fields))) for source in (LIVE, JUDGED)}
    for (source, group, model), cell in read(counts, Cell):
        if group in group_index and model in model_index:
            cells[source][group_index[group], model_index[model]] = cell
    live, judged = (
        _record(
            source, sums, np.array([at(counts, Spread, source, tag) for tag in tags.values()], np.float64)
        )
        for source, sums in cells.items()
    )
    return Tables(tuple(tags), groups, traffic, live, judged)


def judged_answers(counts: Counts, application: Application) -> float:
    labels = JUDGED, application.tag(application.baseline)
    own = (cell for (source, _, model), cell in read(counts, Cell) if (source, model) == labels)
    return sum(cell.ratings for cell in own) / FULL_WEIGHT


def _record(source: str, cells: Floats, spread: Floats) -> Record:
    answers, tokens, ratings, points, bands = np.moveaxis(cells / FULL_WEIGHT, -1, 0)
    point_squares, band_squares, products, answer_bands = spread.T / FULL_WEIGHT
    ratings = ratings.clip(0)
    divisor = np.where(ratings > 0, ratings, np.inf)
    quality, band = points / POINTS / divisor, bands / divisor

    squares = point_squares / POINTS**2 - (ratings * quality**2).sum(0)
    freedom = (ratings - 1).clip(0).sum(0)
    if source == JUDGED:  # a difference holds the noise of two ratings, and the baseline's own holds none
        squares, freedom = squares[1:] / 2, freedom[1:]
    variance = (squares.clip(0).sum() + _TYPICAL_VARIANCE * _TYPICAL_VARIANCE_RATINGS) / (
        freedom.sum() + _TYPICAL_VARIANCE_RATINGS
    )
    return Record(
        answers=answers.clip(0),
        output_tokens=tokens.clip(0),
        ratings=ratings,
        quality=quality,
        band=band,
        variance=max(float(variance), _LEAST_VARIANCE),
        band_squares=(band_squares - (ratings * band**2).sum(0)).clip(0),
        band_products=products / POINTS - (ratings * band * quality).sum(0),
        answer_bands=answer_bands,
    )
