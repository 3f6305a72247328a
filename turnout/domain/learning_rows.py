"""The rows that learning reads: what each kind's labels and values mean.

There is a row for each group and model, so both are named by the short hashes of `ids`.
"""

from typing import NamedTuple

POINTS = 100
"""A quality of 1."""
FINE = 10_000
"""A weight or a weighted quality of 1."""
SUCCESS = 2
"""What a good rating adds to a rule's successes. A neutral one adds half, and a bad one nothing."""

LIVE, JUDGED = "live", "judged"
"""The sources of ratings. Judged points are differences from the baseline, whose own are therefore 0."""


class Requests(NamedTuple):
    """All of them, under no label."""

    requests: int = 0


class Arrivals(NamedTuple):
    """By the fields of a group: the requests that there was a choice about."""

    requests: int = 0


class Sizes(NamedTuple):
    """Those requests by group and length band."""

    requests: int = 0


class Cell(NamedTuple):
    """By source, group and model."""

    answers: int = 0
    output_tokens: int = 0
    ratings: int = 0
    points: int = 0
    rated_bands: int = 0


class Spread(NamedTuple):
    """By source and model. All but the last are sums over ratings."""

    point_squares: int = 0
    band_squares: int = 0
    products: int = 0
    answer_bands: int = 0


class Overlap(NamedTuple):
    """By baseline and model: their answers, under weights that make the two sets of requests alike."""

    weight: int = 0
    squares: int = 0
    rated: int = 0
    baseline_weight: int = 0
    baseline_squares: int = 0
    baseline_rated: int = 0
    quality: int = 0


class Sides(NamedTuple):
    """By model."""

    ratings: int = 0
    good: int = 0
    bad: int = 0


class Surprise(NamedTuple):
    """By model: the ratings of which the policy had a firm forecast, and how far they were above it."""

    ratings: int = 0
    surprise: int = 0
    squares: int = 0


class Served(NamedTuple):
    """By model."""

    answers: int = 0
    cost_nano: int = 0
    ratings: int = 0
    points: int = 0
    point_squares: int = 0


class Block(NamedTuple):
    """By baseline and a hash of the conversation. Quality and odds are in `FINE` units."""

    requests: int = 0
    to_baseline: int = 0
    spend: int = 0
    baseline_spend: int = 0
    ratings: int = 0
    baseline_ratings: int = 0
    quality: int = 0
    quality_squares: int = 0
    baseline_quality: int = 0
    odds_against: int = 0
    """That the baseline answered. The estimate's variance is this times that of one rating."""
    holdout_ratings: int = 0
    holdout_quality: int = 0
    episodes: int = 0


class Results(NamedTuple):
    """Under no label: the traces that have a downstream result or a score."""

    pairs: int = 0
    results: int = 0
    squares: int = 0


class Implicit(NamedTuple):
    """By implicit signal: its values on those traces."""

    values: int = 0
    squares: int = 0
    products: int = 0


class Firings(NamedTuple):
    """By rule id and model's name. An empty name stands for the baseline on such requests."""

    firings: int = 0
    ratings: int = 0
    successes: int = 0


class AllFirings(NamedTuple):
    """The sum of an hour's rows about rules and matches, by which a changed hour is known."""

    traces: int = 0
    ratings: int = 0
    successes: int = 0


class Lengths(NamedTuple):
    """By rule id, model's name and length bucket."""

    ratings: int = 0
    successes: int = 0


class Matches(NamedTuple):
    """By intent, model's name and role, where semantic matching made the suggestion."""

    ratings: int = 0
    successes: int = 0
