"""What one audit teaches, as rows that add up."""

from turnout.domain.events import Comparison, Outcome, RequestEvent
from turnout.domain.learning_rows import FINE, POINTS, VERDICTS, Audits, Partiality, Surprise
from turnout.domain.prices import nano_usd
from turnout.domain.tally import Counts, row
from turnout.feedback.rating import counted_rating, verdict
from turnout.learning.evidence import pair, work_of

_SIGN = {True: 1, False: -1, None: 0}


def audit_evidence(outcome: Outcome, *, alone: bool) -> Counts:
    """`alone` is whether no other request belongs to its episode."""
    request, response = outcome.request, outcome.response
    calls = [each for each in response.attempts if each.purpose in ("shadow", "judge")] if response else []
    if response is None or not (calls or response.shadow):
        return {}
    situation, cost_usd, compared = request.situation, sum(each.cost_usd for each in calls), verdict(outcome)
    if compared is None:
        return row(Audits(1, nano_usd(cost_usd)), situation.tag(situation.baseline))
    work = None
    if alone and not situation.tools and compared.second_token_usd:
        served, second = (
            work_of(usd, request.forecast.typical_usd)
            for usd in (response.baseline_cost_usd, compared.second_token_usd)
        )
        work = (served, second) if response.model == compared.model else (second, served)
    judged = compared.quality if response.model == compared.model else compared.baseline_quality
    judge = next((each.model for each in calls if each.purpose == "judge"), None)
    return verdict_rows(
        request, compared, judge, cost_usd, work, _agreement(compared, judged, counted_rating(outcome))
    )


def verdict_rows(
    request: RequestEvent,
    compared: Comparison,
    judge: str | None,
    cost_usd: float,
    work: tuple[int, int] | None,
    agreed: bool | None = None,
) -> Counts:
    situation, model = request.situation, request.situation.tag(compared.model)
    audits = Audits(1, nano_usd(cost_usd), 1, int(compared.same), int(agreed is not None), int(bool(agreed)))
    counts = row(audits, situation.tag(situation.baseline))
    counts |= pair(situation, compared.model, compared.quality, compared.baseline_quality, work, cost_usd)
    d, longer = round((compared.quality - compared.baseline_quality) * POINTS), _SIGN[compared.longer]
    if judge:
        counts |= row(
            Partiality(1, d, d * d, d * _SIGN[compared.first], longer, longer**2, d * longer), judge, model
        )
    if compared.expected is not None:
        surprise = d - round(compared.expected * POINTS)
        counts |= row(Surprise(FINE, FINE**2, FINE * surprise, noise=surprise**2), model, VERDICTS)
    return counts


def _agreement(compared: Comparison, judged: float, rated: float | None) -> bool | None:
    """Whether the judge and the user are on one side, if both took a side on the answer that was served."""
    return (
        None if compared.same or rated is None or 0.5 in (judged, rated) else (judged > 0.5) == (rated > 0.5)
    )
