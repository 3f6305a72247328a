"""The polynomial hash by which n-grams and marks hash every word of a text at once, from running sums."""

import numpy as np
from numpy.typing import NDArray

Hashes = NDArray[np.uint32]

BASE, MIX = np.uint32(0x01000193), np.uint32(0x9E3779B1)
FIRST_WIDE = 0x2E80
"""From this code point on, a script puts no spaces between its words."""


def powers(count: int) -> tuple[Hashes, Hashes]:
    """Of `BASE` and of its inverse, from the first on, modulo 2³²."""
    inverse = pow(int(BASE), -1, 2**32)
    return np.cumprod(np.full(count, BASE), dtype=np.uint32), np.cumprod(
        np.full(count, inverse), dtype=np.uint32
    )
