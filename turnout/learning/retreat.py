"""The three reasons to retreat, each with its notice, and the record of a model that has changed."""

from collections.abc import Mapping

import numpy as np

from turnout.config.load import Config
from turnout.domain.tally import Counts
from turnout.domain.times import HOUR_MS
from turnout.learning.bias import Silence
from turnout.learning.drift import Break, Shift
from turnout.learning.estimates import blocks_of, quality_kept
from turnout.learning.evidence import JUDGED, POINTS, SPREAD
from turnout.learning.history import FULL_WEIGHT, rows_of
from turnout.learning.posterior import posterior_of
from turnout.learning.tables import Tables
from turnout.policy.groups import group_tag, model_tag
from turnout.policy.snapshot import Notice

RECENT_HOURS = 24
_LEAST_RECENT_RATINGS = 500
_CLEAR_MARGINS = 1.5
"""Three standard errors, since the test is made again at every update."""
_CARRIED_RATINGS = 200
_NOTICED_SD, _NOTICED_PENALTY = 3.5, 0.02


def broken(
    model: str, shift: Shift, tables: Tables, config: Config, hours: Mapping[int, Counts], now_ms: int
) -> Break:
    """The model's old gaps, moved by the shift, are carried over as if a judge had seen a few answers."""
    index, carried = tables.models.index(model), Counts()
    if index:
        gaps = posterior_of(tables, config).gap[:, index] + shift.size
        ratings = tables.live.ratings[:, index]
        weights = np.rint(FULL_WEIGHT * ratings * min(1.0, _CARRIED_RATINGS / max(ratings.sum(), 1)))
        band = round(tables.mean_band)
        for row in np.flatnonzero(weights):
            weight, key = int(weights[row]), JUDGED + group_tag(tables.groups[row])
            carried[key + model_tag(model)] = [
                0,
                0,
                weight,
                round(weight * gaps[row] * POINTS),
                weight * band,
            ]
            carried[key + model_tag(config.baseline)] = [0, 0, weight, 0, weight * band]
        squares = float(weights @ (gaps**2 + 2 * tables.live.variance)) * POINTS**2
        bands, products = int(weights.sum()) * band * band, round(float(weights @ gaps) * POINTS * band)
        carried[SPREAD + JUDGED + model_tag(model)] = [round(squares), bands, products]
        carried[SPREAD + JUDGED + model_tag(config.baseline)] = [0, bands]
    return Break(
        model=model, time_ms=now_ms, before=rows_of(hours.get(now_ms // HOUR_MS, {}), model), carried=carried
    )


def shift_in_words(model: str, shift: Shift) -> str:
    side = "below" if shift.size < 0 else "above"
    return (
        f"the last {shift.ratings} ratings of {model} are {abs(shift.size):.2f} {side} its earlier ones, "
        "so its old record is set aside"
    )


def silence_in_words(model: str, silence: Silence | None) -> str | None:
    if silence is None or silence.clarity_sd < _NOTICED_SD or silence.penalty < _NOTICED_PENALTY:
        return None
    signals = "fewer good" if silence.model_rate < silence.baseline_rate else "more bad"
    return (
        f"{model} gets {signals} signals than the baseline: {silence.model_rate:.1%} of its answers "
        f"are rated, against {silence.baseline_rate:.1%}, so its quality counts {silence.penalty:.2f} lower"
    )


def shortfall_in_words(hours: Mapping[int, Counts], config: Config, now_ms: int) -> str | None:
    """Whether the last day's quality is clearly under the floor, whatever the policy believes."""
    recent = [counts for hour, counts in hours.items() if hour > now_ms // HOUR_MS - RECENT_HOURS]
    kept = quality_kept(blocks_of(recent, config.baseline), _LEAST_RECENT_RATINGS)
    floor = config.settings.routing.quality_floor
    if kept is None or kept.value + _CLEAR_MARGINS * (kept.high - kept.value) >= floor:
        return None
    return (
        f"the last {RECENT_HOURS} hours kept {kept.value:.1%} of the quality of {config.baseline} "
        f"({kept.low:.1%} to {kept.high:.1%}), under the floor of {floor:.1%}, so no more is given up"
    )


def noticed(before: tuple[Notice, ...], due: list[Notice], now_ms: int) -> tuple[Notice, ...]:
    """A notice keeps its id while its cause lasts, and for an hour at least, so that none is sent twice."""
    causes = {(notice.kind, notice.model) for notice in due}
    kept = [each for each in before if (each.kind, each.model) in causes or now_ms - each.time_ms < HOUR_MS]
    known = {(notice.kind, notice.model) for notice in kept}
    return (*kept, *(notice for notice in due if (notice.kind, notice.model) not in known))
