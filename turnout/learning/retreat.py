"""The three reasons to retreat, each with its notice, and the record of a model that has changed."""

from collections.abc import Mapping

import numpy as np

from turnout.config.application import Application
from turnout.domain.ids import group_tag
from turnout.domain.learning_rows import (
    JUDGED,
    POINTS,
    Cell,
    Spread,
)
from turnout.domain.tally import Counts, row
from turnout.domain.times import HOUR_MS
from turnout.learning.bias import Silence
from turnout.learning.drift import Break, Shift
from turnout.learning.estimates import blocks_of, quality_kept
from turnout.learning.history import FULL_WEIGHT, rows_of
from turnout.learning.posterior import posterior_of
from turnout.learning.tables import Tables
from turnout.policy.snapshot import Notice

RECENT_HOURS = 24
_LEAST_RECENT_RATINGS = 500
_CLEAR_MARGINS = 1.5
"""Three standard errors, since the test is made again at every update."""
_CARRIED_RATINGS = 200
_NOTICED_SD, _NOTICED_PENALTY = 3.5, 0.02


def broken(
    model: str,
    shift: Shift,
    tables: Tables,
    application: Application,
    hours: Mapping[int, Counts],
    now_ms: int,
) -> Break:
    """The model's old gaps, moved by the shift, are carried over as if a judge had seen a few answers."""
    index, carried = tables.models.index(model), Counts()
    if index:
        gaps = posterior_of(tables, application).gap[:, index] + shift.size
        ratings = tables.live.ratings[:, index]
        weights = np.rint(FULL_WEIGHT * ratings * min(1.0, _CARRIED_RATINGS / max(ratings.sum(), 1)))
        band = round(tables.mean_band)
        tag, baseline_tag = application.tag(model), application.tag(application.baseline)
        for at_group in np.flatnonzero(weights):
            weight, group = int(weights[at_group]), group_tag(tables.groups[at_group])
            even = Cell(ratings=weight, rated_bands=weight * band)
            carried |= row(even._replace(points=round(weight * gaps[at_group] * POINTS)), JUDGED, group, tag)
            carried |= row(even, JUDGED, group, baseline_tag)
        squares = float(weights @ (gaps**2 + 2 * tables.live.variance)) * POINTS**2
        bands, products = int(weights.sum()) * band * band, round(float(weights @ gaps) * POINTS * band)
        carried |= row(Spread(round(squares), bands, products), JUDGED, tag)
        carried |= row(Spread(band_squares=bands), JUDGED, baseline_tag)
    return Break(
        model=model,
        edition=application.editions.get(model, ""),
        time_ms=now_ms,
        before=rows_of(hours.get(now_ms // HOUR_MS, {}), application.tag(model)),
        carried=carried,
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


def shortfall_in_words(hours: Mapping[int, Counts], application: Application, now_ms: int) -> str | None:
    """Whether the last day's quality is clearly under the floor, whatever the policy believes."""
    recent = [counts for hour, counts in hours.items() if hour > now_ms // HOUR_MS - RECENT_HOURS]
    kept = quality_kept(blocks_of(recent, application), _LEAST_RECENT_RATINGS)
    floor = application.quality_floor
    if kept is None or kept.value + _CLEAR_MARGINS * (kept.high - kept.value) >= floor:
        return None
    return (
        f"the last {RECENT_HOURS} hours kept {kept.value:.1%} of the quality of {application.baseline} "
        f"({kept.low:.1%} to {kept.high:.1%}), under the floor of {floor:.1%}, so no more is given up"
    )


def noticed(before: tuple[Notice, ...], due: list[Notice], now_ms: int) -> tuple[Notice, ...]:
    """A notice keeps its id while its cause lasts, and for an hour at least, so that none is sent twice."""
    causes = {(notice.kind, notice.model) for notice in due}
    kept = [each for each in before if (each.kind, each.model) in causes or now_ms - each.time_ms < HOUR_MS]
    known = {(notice.kind, notice.model) for notice in kept}
    return (*kept, *(notice for notice in due if (notice.kind, notice.model) not in known))
