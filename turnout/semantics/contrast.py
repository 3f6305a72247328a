"""Whether some requests ask other things than the rest do.

It is a two-sample test on the questions' projections, whitened and of unit length: the sum of the group's
products `u = Σ y_i·y_j` over pairs, against its mean and variance for a group that is drawn at random
(Chen and Qin's statistic). The questions' lengths get a plain z-test.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from turnout.semantics.projection import folded, vector_of

CLEAR = 6.0
"""In standard errors. It is high, since every name is tried at every search."""
FEWEST = 8


def stand_out(
    groups: NDArray[np.bool_], features: Sequence[bytes], chars: Sequence[int]
) -> NDArray[np.bool_]:
    """`groups` has a row for each group, and a column for each question. No question is given twice."""
    n, k = len(chars), groups.sum(axis=1)
    testable: NDArray[np.bool_] = (k >= FEWEST) & (n - k >= FEWEST)
    if not testable.any():
        return testable
    members, k = groups[testable].astype(np.float64), k[testable]

    y = np.array([folded(vector_of(each)) for each in features], np.float64)
    y -= y.mean(axis=0)
    variances, axes = np.linalg.eigh(y.T @ y)
    y = y @ axes / np.sqrt(np.abs(variances) + 4 * variances.mean() + 1e-5)
    y /= np.linalg.norm(y, axis=1, keepdims=True) + 1e-9
    y -= y.mean(axis=0)
    squares = (y * y).sum(axis=1)
    # A group's sum is the opposite of the rest's, so the smaller of the two is tested.
    smaller, m = np.where((k > n / 2)[:, None], 1 - members, members), np.minimum(k, n - k)
    u = ((smaller @ y) ** 2).sum(axis=1) - smaller @ squares + m * (m - 1) / (n - 1) * squares.mean()
    pair_variance = max((((y.T @ y) ** 2).sum() - squares @ squares) / (n * (n - 1)), 0.0)
    by_words = u / (np.sqrt(2 * m * (m - 1) * pair_variance) * (n - m) / n + 1e-6)

    lengths = np.log1p(chars)
    lengths -= lengths.mean()
    by_length = np.abs(members @ lengths) / (lengths.std() * np.sqrt(k * (n - k) / (n - 1)) + 1e-6)
    testable[testable] = np.maximum(by_words, by_length) > CLEAR
    return testable
