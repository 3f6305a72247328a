"""The summed rows as arrays by group and model. The baseline is always model 0."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from turnout.domain.tally import Counts, rows
from turnout.learning.evidence import JUDGED, LIVE, POINTS, SPREAD, TRAFFIC
from turnout.learning.history import FULL_WEIGHT
from turnout.policy.groups import BANDS, MODEL_TAG_CHARS, Group, group_tag, model_tag
from turnout.policy.mix import Floats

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


def tabulate(counts: Counts, models: Sequence[str]) -> Tables | None:
    """`counts` are in units of `FULL_WEIGHT`. None if they hold no traffic that there is a choice about."""
    found = [(Group(*labels), row) for labels, row in rows(counts, TRAFFIC)]
    found = [(group, row) for group, row in found if group.prior_model in ("", *models) and sum(row) > 0]
    found.sort(key=lambda entry: (-sum(entry[1]), entry[0]))
    sizes = np.cumsum(
        [160 + len("".join(group).encode(errors="replace")) + 16 * len(models) for group, _ in found]
    )
    found = found[: int(np.searchsorted(sizes, MAX_PLAN_BYTES))]
    if not found or len(models) < 2:
        return None
    groups = (*(group for group, _ in found), Group(""))
    traffic = padded([*(row for _, row in found), []], BANDS).clip(0) / FULL_WEIGHT
    live, judged = (_record(counts, source, groups, models) for source in (LIVE, JUDGED))
    return Tables(tuple(models), groups, traffic, live, judged)


def judged_answers(counts: Counts, baseline: str) -> float:
    tag = model_tag(baseline)
    return sum(row[2] for key, row in counts.items() if key[0] == JUDGED and key.endswith(tag)) / FULL_WEIGHT


def padded(table: Sequence[Sequence[int]], width: int) -> Floats:
    """Rows leave off the zeros at their end."""
    return np.array([[*row, *[0] * (width - len(row))] for row in table], np.float64).reshape(-1, width)


def _record(counts: Counts, source: str, groups: Sequence[Group], models: Sequence[str]) -> Record:
    group_index = {group_tag(group): index for index, group in enumerate(groups[:-1])}
    model_index = {model_tag(name): index for index, name in enumerate(models)}
    cells = np.zeros((len(groups), len(models), 5))
    for key, row in counts.items():
        if key[0] == source:
            group, model = group_index.get(key[1:-MODEL_TAG_CHARS]), model_index.get(key[-MODEL_TAG_CHARS:])
            if group is not None and model is not None:
                cells[group, model, : len(row)] = row
    answers, tokens, ratings, points, bands = np.moveaxis(cells / FULL_WEIGHT, -1, 0)
    spread = padded([counts.get(SPREAD + source + tag, []) for tag in model_index], 4) / FULL_WEIGHT
    ratings = ratings.clip(0)
    divisor = np.where(ratings > 0, ratings, np.inf)
    quality, band = points / POINTS / divisor, bands / divisor

    squares = spread[:, 0] / POINTS**2 - (ratings * quality**2).sum(0)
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
        band_squares=(spread[:, 1] - (ratings * band**2).sum(0)).clip(0),
        band_products=spread[:, 2] / POINTS - (ratings * band * quality).sum(0),
        answer_bands=spread[:, 3],
    )
