"""How clearly a model must fall short before it loses its traffic."""

import numpy as np

from turnout.policy.arrays import Floats

DOUBTED_SD, _REFUTED_SD = 1.0, 2.5
_PLAINLY_WORSE = -0.05


def worth_trying(gap: Floats, sd: Floats) -> Floats:
    """While feedback cannot show that a model is good enough, it can still show that one is not."""
    return np.maximum(credit((_PLAINLY_WORSE - gap) / (sd + 1e-9)), 0.1)


def credit(shortfall_sd: Floats) -> Floats:
    return ((_REFUTED_SD - shortfall_sd) / (_REFUTED_SD - DOUBTED_SD)).clip(0, 1)
