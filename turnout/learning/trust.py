"""How long a starting belief is followed: until it breaks the floor, or something cheaper is as good."""

import numpy as np

from turnout.learning.tables import Tables
from turnout.policy.doubt import DOUBTED_SD, credit
from turnout.policy.mix import Floats

_LEAST_RATINGS = 10


def trust_in_priors(
    tables: Tables,
    gap: Floats,
    sd: Floats,
    prices: Floats,
    allowed_loss: float,
    *,
    learning: bool,
    strict: bool,
) -> Floats:
    """For each group, the share of its requests that follow its starting belief.

    `strict` takes away the benefit of the doubt. Only while `learning` may a cheaper model take over.
    """
    trust = np.zeros(len(tables.groups))
    ratings = tables.live.ratings + tables.judged.ratings
    on_baseline = [group.prior_model == tables.models[0] for group in tables.groups]
    for row, group in enumerate(tables.groups):
        if not group.prior_model:
            continue
        prior = tables.models.index(group.prior_model)
        if prior == 0:  # there is nothing to refute, and the floor itself says what may go elsewhere
            rivals = ratings[on_baseline].sum(0) >= _LEAST_RATINGS
        else:
            to_match = gap[row, prior] if prices[prior] > prices[0] else min(gap[row, prior], 0)
            as_good = gap[row] + sd[row] / 2 >= to_match - allowed_loss
            rivals = as_good & (ratings[row] >= _LEAST_RATINGS)
        always_fires = group.by_rule and prior == 0
        if always_fires or not (learning and np.any(rivals & (prices < prices[prior]))):
            shortfall_sd = (-allowed_loss - gap[row, prior]) / (sd[row, prior] + 1e-9)
            trust[row] = credit(np.array(shortfall_sd + DOUBTED_SD * strict)) if prior else 1.0
    return trust
