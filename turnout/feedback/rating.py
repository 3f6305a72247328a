"""What counts as a rating. The learner, the rules, the cap on one user and the reports all ask here."""

from collections.abc import Iterable

from turnout.domain.events import Comparison, Kind, Outcome

_RESULTS: frozenset[Kind] = frozenset({"downstream", "stuck"})
_RATINGS: frozenset[Kind] = _RESULTS | {"quality_score", "copy_text", "regenerate_click"}


def is_rating(kind: Kind) -> bool:
    """Weak signals shade a rating but make none: a dwell on every answer would make all models look alike."""
    return kind in _RATINGS


def uses_the_cap(kinds: Iterable[Kind]) -> bool:
    """Whether a trace's signals are one user's rating. A task's result always counts."""
    ratings = _RATINGS.intersection(kinds)
    return bool(ratings) and ratings.isdisjoint(_RESULTS)


def is_complaint(kind: Kind, value: float) -> bool:
    return is_rating(kind) and value < 0


def is_praise(kind: Kind, value: float) -> bool:
    return is_rating(kind) and value > 0


def rating(outcome: Outcome) -> float | None:
    """The answer's quality from 0 to 1, if it was rated. A provider's error is no matter of quality."""
    if outcome.reward is None or outcome.response is None or outcome.response.status == "error":
        return None
    return (outcome.reward + 1) / 2 if any(is_rating(signal.kind) for signal in outcome.signals) else None


def counted_rating(outcome: Outcome) -> float | None:
    """The rating as evidence, which it is not once its user is past the hourly cap."""
    return rating(outcome) if outcome.counted else None


def verdict(outcome: Outcome) -> Comparison | None:
    """An audit's, if it compared the served answer with another, and one of the two is the baseline's."""
    response, baseline = outcome.response, outcome.request.situation.baseline
    compared = response.shadow if response else None
    if response is None or compared is None or not compared.judged or compared.model == baseline:
        return None
    return compared if response.model in (baseline, compared.model) else None
