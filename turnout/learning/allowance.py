"""How much quality the policy may give up for now, and how sure of that it must be."""

import math
from typing import NamedTuple

from turnout.learning.posterior import Posterior
from turnout.learning.tables import Tables
from turnout.policy.arrays import Floats

_HORIZON_RATINGS = 60
"""A debt is repaid, or the tuition spent, over the requests that bring this many ratings, at the least."""
_TUITION_ANSWERS = 4.0
"""However tight the floor, a new deployment may lose this much quality to find out which models are good."""
_LEAST_SHARE = 0.2
"""Of the floor's allowance, which is left even while a debt is repaid."""
_OVERLOOKED, _OVERLOOKED_REQUESTS = 0.08, 800
_HALF_MARGIN_RATINGS = 1500


class Allowance(NamedTuple):
    loss: float
    """In quality, for a mean request."""
    margin_sd: float
    """The standard errors to keep in hand. They grow to one as ratings come."""
    overlooked: float
    """The benefit of the doubt that a gap gets during the first few hundred requests.

    Without it, an unlucky start under a tight floor would starve a good model of the ratings that clear it.
    """


NOTHING = Allowance(0.0, 1.0, 0.0)


def allow(tables: Tables, posterior: Posterior, open_share: Floats, by_floor: float) -> Allowance:
    """`by_floor` is the loss that the floor allows, and `open_share` each group's part that the plan decides.

    Past requests are valued by what is known now. A debt is repaid, and a surplus is not spent.
    """
    live = tables.live
    answered, ratings = float(live.answers.sum()), float(live.ratings.sum())
    judged = float(tables.judged.ratings[:, 0].sum())
    answers = live.answers * open_share[:, None]
    requests = float(answers.sum())
    by_length = (live.answer_bands - tables.mean_band * live.answers.sum(0))[1:].sum() * posterior.gap_slope
    lost = -float((answers * posterior.gap).sum() + by_length * requests / (answered + 1e-9))

    rated_share = (ratings + 1) / (answered + 5)
    horizon = max(_HORIZON_RATINGS / rated_share, requests / 2)
    tuition = max(_TUITION_ANSWERS - by_floor * (requests + horizon + judged), 0.0)
    balance = tuition + min(by_floor * requests - lost, 0.0)
    overlooked = _OVERLOOKED * rated_share * math.exp(-(answered + judged) / _OVERLOOKED_REQUESTS)
    return Allowance(
        loss=max(by_floor + balance / horizon, _LEAST_SHARE * by_floor),
        margin_sd=ratings / (ratings + judged + _HALF_MARGIN_RATINGS),
        overlooked=max(overlooked - by_floor, 0.0),
    )


def baseline_everywhere(tables: Tables) -> float:
    """Every comparison rests on the baseline, so it has a chance at any request: more while little known."""
    return max(10 / (50 + float((tables.live.ratings + tables.judged.ratings)[:, 0].sum())), 0.025)


def baseline_overall(tables: Tables) -> float:
    """Its least share of all requests, until it has the ratings to show whether feedback is lopsided."""
    ratings = tables.live.ratings.sum(0)
    return float(0.2 * ratings.sum() / (ratings.sum() + 500) * 1000 / (1000 + ratings[0]))
