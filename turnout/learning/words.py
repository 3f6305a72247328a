"""What the words of graded prompts predict of a model's gap, beyond their kind: Bayesian ridge regression.

    difference = model + kind + weights · features + noise          weights ~ N(0, s²)

s has the highest marginal likelihood of a few, among them 0. Each row gets the lean that the other rows
give it, so that its grade is a fair test of the words, as a later request's would be.
"""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from turnout.domain.cells import Kind
from turnout.domain.events import Situation
from turnout.learning.arrays import Floats
from turnout.learning.quality import KIND_SD
from turnout.policy.cold import PRIOR_GAP_SD
from turnout.policy.findings import Head
from turnout.semantics.projection import FEATURE_DIMENSIONS, vector_of

SCALES = (0.0, 0.05, 0.08, 0.12, 0.18, 0.27, 0.4, 0.6)
LEAST_ROWS, MAX_ROWS, MAX_KINDS = 100, 10_000, 64
LEAST_EVIDENCE = 0.5
"""The log of the likelihood that the words must add. It is low, since the plan tests what they predict."""


class Words(NamedTuple):
    head: Head
    leans: list[float]
    """By row."""


def words_of(situations: Sequence[Situation], differences: Sequence[float | None]) -> Words | None:
    """None if they predict nothing. A difference is None where the row does not grade the model."""
    graded = [index for index, difference in enumerate(differences) if difference is not None]
    taught = graded[:: len(graded) // MAX_ROWS + 1]
    observed = np.array([differences[index] for index in taught], float)
    if len(taught) < LEAST_ROWS or not observed.std():
        return None
    features = np.array([vector_of(situations[index].features) for index in taught], float)
    centre, noise = features.mean(0), observed.std()
    inputs = np.hstack([features - centre, _others([Kind.of(situations[index]) for index in taught])]) / noise
    observed = (observed - observed.mean()) / noise
    gram, moment = inputs.T @ inputs, inputs.T @ observed
    fits = [_fit(gram, moment, scale) for scale in SCALES]
    likelihood, covariance = max(fits, key=lambda fit: fit[0])
    if likelihood < fits[0][0] + LEAST_EVIDENCE:
        return None

    weights, pulls = covariance @ moment, inputs @ covariance
    left_out = (observed - inputs @ weights) / (1 - (pulls * inputs).sum(1))
    own_pull = (pulls[:, :FEATURE_DIMENSIONS] * (features - centre)).sum(1)
    weights = weights[:FEATURE_DIMENSIONS]
    leans = np.array([(vector_of(each.features) - centre) @ weights for each in situations])
    leans[taught] -= own_pull * left_out
    head = Head(weights=tuple(weights.round(4).tolist()), bias=round(-float(centre @ weights), 4))
    return Words(head, leans.round(3).tolist())


def _others(kinds: Sequence[Kind]) -> Floats:
    """The columns of the model and of the commonest kinds, each times its prior standard deviation."""
    common = [kind for kind, _ in Counter(kinds).most_common(MAX_KINDS)]
    return np.array([[PRIOR_GAP_SD, *(KIND_SD * (kind == each) for each in common)] for kind in kinds])


def _fit(gram: Floats, moment: Floats, scale: float) -> tuple[float, Floats]:
    """The log of the marginal likelihood, and the weights' posterior covariance."""
    sds = np.where(np.arange(len(gram)) < FEATURE_DIMENSIONS, scale, 1.0)
    precision = np.outer(sds, sds) * gram + np.eye(len(gram))
    covariance = np.outer(sds, sds) * np.linalg.inv(precision)
    return float(moment @ covariance @ moment - np.linalg.slogdet(precision)[1]) / 2, covariance
