"""How long a suggestion is followed: until it breaks the floor, or something cheaper is as good."""

import numpy as np

from turnout.learning.tables import Tables
from turnout.policy.arrays import Floats
from turnout.policy.doubt import DOUBTED_SD, credit

_LEAST_RATINGS = 10


def trust_in_suggestions(
    tables: Tables,
    gap: Floats,
    sd: Floats,
    prices: Floats,
    allowed_loss: float,
    *,
    learning: bool,
    strict: bool,
) -> Floats:
    """For each group, the share of its requests that follow its suggestion.

    `strict` takes away the benefit of the doubt. Only while `learning` may a cheaper model take over.
    """
    trust = np.zeros(len(tables.groups))
    ratings = tables.live.ratings + tables.judged.ratings
    on_baseline = [group.suggested_model == tables.models[0] for group in tables.groups]
    for row, group in enumerate(tables.groups):
        if not group.suggested_model:
            continue
        suggested = tables.models.index(group.suggested_model)
        if suggested == 0:  # there is nothing to refute, and the floor itself says what may go elsewhere
            rivals = ratings[on_baseline].sum(0) >= _LEAST_RATINGS
        else:
            to_match = gap[row, suggested] if prices[suggested] > prices[0] else min(gap[row, suggested], 0)
            as_good = gap[row] + sd[row] / 2 >= to_match - allowed_loss
            rivals = as_good & (ratings[row] >= _LEAST_RATINGS)
        always_fires = group.by_rule and suggested == 0
        if always_fires or not (learning and np.any(rivals & (prices < prices[suggested]))):
            shortfall_sd = (-allowed_loss - gap[row, suggested]) / (sd[row, suggested] + 1e-9)
            trust[row] = credit(np.array(shortfall_sd + DOUBTED_SD * strict)) if suggested else 1.0
    return trust
