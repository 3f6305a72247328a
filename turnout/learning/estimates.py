"""What was saved and what quality was kept, with 95% intervals, over all the episodes that are kept.

    the baseline's bill = Σ tokens at its prices / work(model)          quality lost = Σ episodes × gap(model)

Episodes that the baseline served count as they were, so with nothing moved nothing is saved or lost.
"""

import math

import numpy as np

from turnout.config.application import Application
from turnout.domain.learning_rows import POINTS, Arms, Audits
from turnout.domain.prices import NANO
from turnout.domain.saving import saving
from turnout.domain.tally import Counts, at
from turnout.learning.costs import log_work
from turnout.learning.judging import FIDELITY, FIDELITY_SD, Judging
from turnout.learning.quality import PRIOR_VARIANCE, Ratings, gaps_of, levels
from turnout.learning.tables import Tables, tabulate
from turnout.policy.snapshot import AuditEstimates, Estimates, Interval, ModelEstimate

LEAST_CASES = 30
"""Of ratings or episodes, below which there is not enough evidence."""
UNDECIDED_MARGIN = 0.02
"""A saving whose interval holds 0 is given only if it is this narrow."""
CHOSEN_BY_VERDICTS = 0.2
"""How much wider a judged interval is. The same verdicts chose what moved, and when to stop auditing it."""
HALF_WIDTH = 2.2
"""In standard errors. Costs are skewed and samples small, so 1.96 would cover less often than 95%."""


def estimate(plain: Counts, application: Application, *, fit: bool) -> Estimates:
    """Feedback that is not `fit` says nothing of quality, however narrow its interval would be."""
    tables, tag = tabulate(plain, application), application.tag(application.baseline)
    decided, undrawn = tables.decided, tables.undrawn
    episodes, bill_nano = (
        decided.episodes.sum() + undrawn.episodes,
        decided.bill_nano.sum() + undrawn.bill_nano,
    )
    baseline_nano, margin_nano = _baseline_bill(tables)
    held, routed = (at(plain, Arms, tag, arm) for arm in ("holdout", "policy"))
    audits = at(plain, Audits, tag)
    judging = Judging(tables, plain, application)
    rated = bool(fit and decided.ratings[:, 0].sum() >= LEAST_CASES)
    judged = bool(judging.grounds.sum() >= LEAST_CASES)
    quality = _quality_kept(judging, rated=rated, judged=judged) if episodes and (rated or judged) else None
    return Estimates(
        baseline=application.baseline,
        requests=int(decided.requests.sum() + undrawn.requests),
        episodes=int(episodes),
        ratings=int(decided.ratings.sum() + undrawn.ratings),
        cost_usd=float(bill_nano / NANO),
        baseline_cost_usd=baseline_nano / NANO,
        saving=_saving(float(bill_nano), baseline_nano, margin_nano) if episodes >= LEAST_CASES else None,
        quality=quality,
        quality_basis=("both" if rated and judged else "ratings" if rated else "judge") if quality else None,
        audits=AuditEstimates(
            audits=audits.audits,
            cost_usd=audits.nano / NANO,
            verdicts=audits.verdicts,
            ties=audits.ties,
            rated=audits.rated,
            agreement=_mean(audits.rated, audits.agreed, audits.agreed),
        ),
        holdout_quality=_against_holdout(held, routed) if fit else None,
        smallest_visible_loss=(quality.high - quality.low) / 2 if quality else None,
        models=tuple(_of_model(tables, name) for name in application.models),
    )


def _baseline_bill(tables: Tables) -> tuple[float, float]:
    """With its margin."""
    work = log_work(tables)
    by_cell = tables.decided.token_nano * np.exp(-work.mean)
    return float(by_cell.sum() + tables.undrawn.token_nano), HALF_WIDTH * float(work.sd_of(by_cell))


def _saving(bill: float, baseline_bill: float, margin: float) -> Interval | None:
    """The margin is linear in the logarithm of the moved episodes' work, so it holds only while small."""
    value, high, low = (saving(bill, max(baseline_bill + sign * margin, 0.0)) for sign in (0, 1, -1))
    if value is None or high is None or low is None or margin > baseline_bill / 2:
        return None
    is_undecided = low < 0 < high and high - low > 2 * UNDECIDED_MARGIN
    return None if is_undecided else Interval(value=value, low=low, high=high)


def _quality_kept(judging: Judging, *, rated: bool, judged: bool) -> Interval:
    """Neither users nor a judge show a loss at its true size, and that doubt widens the interval."""
    tables = judging.tables
    ratings, episodes = Ratings(tables), tables.decided.episodes
    live = ratings.observed(ratings.stretch.mean).counted(rated)
    verdicts = judging.observed(live).counted(judged)
    gaps = gaps_of(tables, live.joined(verdicts))
    whole = float(episodes.sum(1) @ levels(tables, gaps.mean, live=rated))
    change, noise = float((episodes * gaps.mean).sum()) / whole, float(gaps.sd_of(episodes)) / whole
    by_judge = float(verdicts.precision.sum() / (live.precision.sum() + verdicts.precision.sum() + 1e-9))
    doubt = (1 - by_judge) * ratings.stretch.sd / ratings.stretch.mean + by_judge * FIDELITY_SD / FIDELITY
    noise *= 1 + by_judge * CHOSEN_BY_VERDICTS
    return _around(1 + change, math.hypot(noise, noise * doubt, change * doubt))


def _against_holdout(held: Arms, routed: Arms) -> Interval | None:
    """Two plain means. A rating's variance is at most p(1 − p)."""
    if min(held.ratings, routed.ratings) < LEAST_CASES or not held.points:
        return None
    held_mean, routed_mean = (arm.points / POINTS / arm.ratings for arm in (held, routed))
    variance = max(routed_mean * (1 - routed_mean), PRIOR_VARIANCE / LEAST_CASES)
    return _around(
        routed_mean / held_mean, math.sqrt(variance * (1 / held.ratings + 1 / routed.ratings)) / held_mean
    )


def _of_model(tables: Tables, name: str) -> ModelEstimate:
    decided, index = tables.decided, tables.models.index(name)
    episodes, answers, bill_nano, ratings, points, squares = (
        float(column[:, index].sum())
        for column in (
            decided.episodes,
            decided.requests,
            decided.bill_nano,
            decided.ratings,
            decided.points,
            decided.point_squares,
        )
    )
    cost_usd = bill_nano / NANO / answers if bill_nano else None
    return ModelEstimate(
        model=name,
        episodes=int(episodes),
        answers=int(answers),
        ratings=int(ratings),
        quality=_mean(ratings, points / POINTS, squares / POINTS**2),
        cost_usd=cost_usd,
    )


def _mean(cases: float, total: float, squares: float) -> Interval | None:
    """Of values from 0 to 1, as if there were two more at each end, so that no record claims certainty."""
    if cases < LEAST_CASES:
        return None
    variance = max(squares + 2 - (total + 2) ** 2 / (cases + 4), 0) / (cases + 4)
    around = _around(total / cases, math.sqrt(variance / cases))
    return Interval(value=around.value, low=max(around.low, 0.0), high=min(around.high, 1.0))


def _around(value: float, sd: float) -> Interval:
    return Interval(value=value, low=value - HALF_WIDTH * sd, high=value + HALF_WIDTH * sd)
