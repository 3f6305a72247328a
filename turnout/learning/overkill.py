"""Overkill and underkill: how ratings correct semantic matching's thresholds and the models' scores."""

import math
from collections.abc import Collection, Mapping
from typing import Literal, NamedTuple

import msgspec
from msgspec.structs import replace

from turnout.config.application import Application
from turnout.domain import tally
from turnout.domain.events import Outcome
from turnout.domain.learning_rows import (
    SUCCESS,
    Matches,
)
from turnout.domain.tally import Counts, add, key_of, only, read
from turnout.feedback.rating import counted_rating
from turnout.learning.rules_evidence import MATCHED, PASSED_OVER
from turnout.learning.rules_window import WINDOW_RATINGS
from turnout.policy.rule_states import OBSERVATION_BELOW, Adjustments

MAX_THRESHOLD_SHIFT = 4
MAX_SCORE_SHIFT = 2
SCORE_STEP = 0.5
_MIN_UNDERKILL_RATINGS = 20
_MIN_OVERKILL_RATINGS = 50
_SURE_ERRORS = 2.0
_MAX_ROWS = 5000
EASY = 3 / 7
"""A request is easy if it asks for no more than 3 points of strength and of breadth."""


def verdict(outcome: Outcome) -> Literal["overkill", "underkill"] | None:
    """For reports: the baseline answered an easy request well, or another model answered badly."""
    request, response, quality = outcome.request, outcome.response, counted_rating(outcome)
    if quality is None or response is None or request.arm in ("named", "pinned"):
        return None
    situation = request.situation
    if response.model != situation.baseline:
        return "underkill" if quality < 0.5 else None
    easy = max(situation.needs[:2], default=1.0) <= EASY
    return "overkill" if quality > 0.5 and easy and len(situation.eligible) > 1 else None


class _Record(NamedTuple):
    model: str
    role: str
    ratings: int
    rate: float

    @property
    def variance(self) -> float:
        smoothed = (self.rate * self.ratings + 1) / (self.ratings + 2)
        return smoothed * (1 - smoothed) / self.ratings


class _Finding(NamedTuple):
    intent: str
    model: str
    underkill: bool
    evidence: str


class Matching(msgspec.Struct, frozen=True):
    adjustments: Adjustments = Adjustments()
    pending: Counts = {}
    """Each intent's `Matches` rows since its last finding."""


def readjusted(
    matching: Matching, fresh: Counts, application: Application, silent: bool, *, may_lower: bool
) -> tuple[Matching, list[str]]:
    """Takes in new rows, and gives the new state with a line for each threshold that moved."""
    pending, adjustments = dict(matching.pending), matching.adjustments
    add(pending, only(fresh, Matches))
    fullest = sorted(pending.items(), key=lambda entry: (-entry[1][0], entry[0]))[:_MAX_ROWS]
    # Halving a full row keeps a long good record from hiding a change.
    pending = {key: [n // 2 for n in row] if row[0] > 2 * WINDOW_RATINGS else row for key, row in fullest}
    changes = []
    for finding in [] if silent else _findings(pending, application, may_lower):
        before, adjustments = adjustments, _adjusted(adjustments, finding)
        spent = key_of(Matches, finding.intent, "")
        pending = {key: row for key, row in pending.items() if not key.startswith(spent)}
        if adjustments != before:
            move = "underkill raised" if finding.underkill else "overkill lowered"
            changes.append(f"{move} the threshold of intent {finding.intent}: {finding.evidence}")
    return Matching(adjustments, pending), changes


def without_models(matching: Matching, models: Collection[str]) -> Matching:
    """With nothing left that was learned of these."""
    scores = {name: shift for name, shift in matching.adjustments.scores.items() if name not in models}
    pending: Counts = {}
    for (intent, model, role), values in read(matching.pending, Matches):
        if model not in models:
            pending |= tally.row(values, intent, model, role)
    return Matching(replace(matching.adjustments, scores=scores), pending)


def _findings(pending: Counts, application: Application, may_lower: bool) -> list[_Finding]:
    by_intent: dict[str, list[_Record]] = {}
    for (intent, model, role), (ratings, points) in read(pending, Matches):
        if ratings > 0 and model in application.models:
            rate = min(max(points / SUCCESS / ratings, 0.0), 1.0)
            by_intent.setdefault(intent, []).append(_Record(model, role, ratings, rate))
    found = [
        _underkill(intent, records, application)
        or (_overkill(intent, records, application) if may_lower else None)
        for intent, records in by_intent.items()
    ]
    return [finding for finding in found if finding]


def _adjusted(adjustments: Adjustments, finding: _Finding) -> Adjustments:
    """Underkill asks a point more for the intent and lowers the model's score. Overkill does the reverse."""
    sign = 1 if finding.underkill else -1
    return Adjustments(
        thresholds=_shifted(adjustments.thresholds, finding.intent, sign, MAX_THRESHOLD_SHIFT),
        scores=_shifted(adjustments.scores, finding.model, -sign * SCORE_STEP, MAX_SCORE_SHIFT),
    )


def _underkill(intent: str, records: list[_Record], application: Application) -> _Finding | None:
    """The matched model is clearly worse than the baseline."""
    on_baseline = [record for record in records if record.model == application.baseline]
    baseline = max(on_baseline, key=lambda record: record.ratings, default=None)
    if baseline is None or baseline.ratings < _MIN_UNDERKILL_RATINGS // 2:
        return None
    for record in records:
        if (
            record.role == MATCHED
            and record.model != baseline.model
            and record.ratings >= _MIN_UNDERKILL_RATINGS
        ):
            error = math.sqrt(record.variance + baseline.variance)
            if record.rate < OBSERVATION_BELOW * baseline.rate and baseline.rate - record.rate > 3 * error:
                return _Finding(intent, record.model, True, _compared(record, baseline))
    return None


def _overkill(intent: str, records: list[_Record], application: Application) -> _Finding | None:
    """A cheaper model that matching passed over does as well as the matched one."""
    matched = max((r for r in records if r.role == MATCHED), key=lambda r: r.ratings, default=None)
    if matched is None or matched.ratings < _MIN_OVERKILL_RATINGS:
        return None
    floor = application.quality_floor
    for record in records:
        model = application.models[record.model]
        cheaper = model.price_per_1k < application.models[matched.model].price_per_1k
        if record.role == PASSED_OVER and cheaper and model.reasoning_strength is not None:
            worst = record.rate - _SURE_ERRORS * math.sqrt(record.variance + matched.variance)
            as_good = record.rate >= floor * matched.rate and worst >= min(floor, 0.95) * matched.rate
            if record.ratings >= _MIN_OVERKILL_RATINGS and as_good:
                return _Finding(intent, record.model, False, _compared(record, matched))
    return None


def _compared(one: _Record, other: _Record) -> str:
    return " and ".join(f"{r.model} succeeded in {r.rate:.0%} of {r.ratings} ratings" for r in (one, other))


def _shifted(shifts: Mapping[str, float], name: str, step: float, limit: float) -> dict[str, float]:
    moved = {**shifts, name: min(max(shifts.get(name, 0.0) + step, -limit), limit)}
    return {name: shift for name, shift in list(moved.items())[-_MAX_ROWS:] if shift}
