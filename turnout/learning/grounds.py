"""Whether feedback and verdicts are fit to learn from, and the gaps that the policy may act on."""

from dataclasses import replace

import numpy as np

from turnout.domain.learning_rows import Requests
from turnout.learning.judging import LEAST_FIDELITY, Judging
from turnout.learning.posterior import Posterior
from turnout.learning.quality import Observed, Ratings, gaps_of
from turnout.learning.tables import Tables
from turnout.policy.cold import PRIOR_LEVEL
from turnout.policy.snapshot import AuditEstimates

LEAST_JUDGED = 10
"""This many judged answers are grounds to act without any feedback."""
LEAST_SIDE = 0.01
"""A stray bad rating among thousands of copies does not make feedback two-sided."""
MOST_UNRATED = 2000
"""After this many answers in a row with no rating, exploring can teach nothing and stops."""


def unfitness_of(tables: Tables) -> str:
    """Why feedback is unfit to learn from, or nothing."""
    decided = tables.decided
    ratings, good, bad = (
        float(column[:, 0].sum()) for column in (decided.ratings, decided.good, decided.bad)
    )
    if ratings <= 0:
        return f"the baseline, {tables.models[0]}, has no ratings yet"
    if lacking := [side for side, count in (("good", good), ("bad", bad)) if count < LEAST_SIDE * ratings]:
        return f"feedback is one-sided: next to none of the baseline's ratings are {' or '.join(lacking)}"
    return ""


def feedback_note(judging: Judging, audits: AuditEstimates, requests: Requests, *, is_rated: bool) -> str:
    """All that keeps an application from learning, in words."""
    application, unfitness = judging.application, unfitness_of(judging.tables)
    notes, is_audited = [unfitness], application.audit.enabled
    if is_audited and judging.fidelity_now < LEAST_FIDELITY:
        notes.append("the judge mostly goes by the answers' order: name another in audit.judge_model")
    elif is_audited and audits.audits >= LEAST_JUDGED and not audits.verdicts:
        notes.append(f"none of {audits.audits:,} audits has given a verdict")
    if not is_rated and not is_audited:
        notes.append(f"exploring has stopped, since none of the last {MOST_UNRATED:,} answers was rated")
    if (unfitness or not is_rated) and not application.judge:
        notes.append("nothing can be learned until there are good and bad ratings, or audit.enabled is set")
    if requests.capped > requests.ratings:
        notes.append(
            "most ratings are past feedback.max_ratings_per_user_hour and do not count: "
            "give each end user an id of their own, or send none"
        )
    return "; ".join(filter(None, notes))


def believed_gaps(ratings: Ratings, judging: Judging, *, rated: bool, judged: bool, fit: bool) -> Posterior:
    """`rated` and `judged` say which evidence counts. Unfit feedback counts only against a model."""
    tables, live = ratings.tables, ratings.observed(ratings.stretch.cautious)
    good, bad = float(tables.decided.good.sum()), float(tables.decided.bad.sum())
    if min(good, bad) < LEAST_SIDE * (good + bad):  # silence is then taken for the missing side
        rates, scale = ratings.of_rates, PRIOR_LEVEL - (good < bad)
        live = Observed(scale * rates.gap, rates.precision / scale**2)
    live = live.counted(rated)
    verdicts = judging.observed(live).counted(judged)
    both = gaps_of(tables, live.joined(verdicts))
    if fit or not live.precision.any():
        return both
    return replace(both, mean=np.minimum(both.mean, gaps_of(tables, verdicts).mean))
