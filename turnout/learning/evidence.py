"""What one episode teaches, as rows that add up. However long it is, it has one cost and one rating."""

from collections.abc import Sequence

from turnout.domain.cells import Kind, part_of
from turnout.domain.events import Kind as SignalKind
from turnout.domain.events import Outcome, RequestEvent, Situation
from turnout.domain.ids import kind_tag
from turnout.domain.learning_rows import (
    FINE,
    POINTS,
    Arms,
    CacheHits,
    Contrast,
    Decided,
    Demand,
    Implicit,
    Pairs,
    Requests,
    Results,
    Surprise,
)
from turnout.domain.prices import nano_usd
from turnout.domain.tally import Counts, row
from turnout.feedback.episode import mean_rating
from turnout.feedback.rating import rating
from turnout.feedback.trace import Step

IMPLICIT: tuple[SignalKind, ...] = ("copy_text", "regenerate_click", "dwell", "repeat")
MOST_WORK = 10_000
"""In typical answers. It keeps sums of squares within 64 bits."""


def evidence(outcome: Outcome, steps: Sequence[Step]) -> Counts:
    """Of one trace, and of its episode if it begins one. Its own step is the first, once it has ended."""
    request, rated = outcome.request, rating(outcome) is not None
    counts = row(Requests(1, int(rated and outcome.counted), int(rated and not outcome.counted)))
    if outcome.response is None:
        return counts
    if rated and outcome.counted:
        counts |= _signal_pairs(outcome)
    situation, forecast, first = request.situation, request.forecast, steps[0]
    baseline = situation.tag(forecast.baseline or situation.baseline)
    if forecast.sent_share and first.model == forecast.baseline and not outcome.response.cached:
        sent = round(forecast.sent_share * first.usage.input_tokens)
        counts |= row(CacheHits(sent, min(first.usage.cached_tokens, sent)), baseline)
    if request.arm in ("pinned", "named") or request.episode not in ("", request.id):
        return counts
    return counts | episode_rows(request, decided_of(request, steps))


def episode_rows(request: RequestEvent, decided: Decided) -> Counts:
    """Of any number of episodes that began as `request` did.

    One whose draw is not known, or that no draw decided, adds to the bill and to no comparison.
    """
    situation = request.situation
    baseline = request.forecast.baseline or situation.baseline
    begins = not request.sticky and request.reason not in ("bound", "escalated", "cache")
    drawn = situation.tag(request.model) if begins else ""
    counts = row(decided, situation.tag(baseline), kind_tag(Kind.of(situation)), part_of(situation), drawn)
    if decided.ratings and request.arm != "baseline":
        counts |= row(Arms(decided.ratings, decided.points), situation.tag(baseline), request.arm)
    if begins and len(situation.eligible) > 1 and (request.randomised or request.arm == "baseline"):
        counts |= demand(situation, decided.episodes)
        if request.randomised and situation.baseline == baseline:
            counts |= _contrasts(request, decided)
    return counts


def demand(situation: Situation, episodes: int = 1) -> Counts:
    excluded = ",".join(map(situation.tag, situation.excluded))
    values = Demand(episodes, episodes * round(situation.lean * FINE))
    return row(values, *Kind.of(situation), part_of(situation), excluded)


def pair(
    situation: Situation,
    model: str,
    quality: float,
    baseline_quality: float,
    work: tuple[int, int] | None,
    audit_usd: float | None = None,
) -> Counts:
    """One request on which both were graded. `work` is the model's and the baseline's, on a whole episode."""
    difference = round((quality - baseline_quality) * POINTS)
    values = Pairs(
        1,
        difference,
        difference * difference,
        round(baseline_quality * POINTS),
        *((1, *work) if work and all(work) else (0, 0, 0)),
        *(() if audit_usd is None else (1, nano_usd(audit_usd))),
    )
    labels = situation.tag(situation.baseline), kind_tag(Kind.of(situation)), part_of(situation)
    return row(values, *labels, situation.tag(model))


def work_of(token_usd: float, typical_usd: float) -> int:
    return round(POINTS * min(token_usd / typical_usd, MOST_WORK)) if typical_usd else 0


def decided_of(request: RequestEvent, steps: Sequence[Step]) -> Decided:
    bill_usd = token_usd = other_usd = 0.0
    read = cached = written = warm = output = 0
    for step in steps:
        bill_usd, token_usd, other_usd = (
            bill_usd + step.bill_usd,
            token_usd + step.token_usd,
            other_usd + step.answering_usd,
        )
        if step.model == request.model:
            usage, other_usd, warm = step.usage, other_usd - step.answer_usd, warm + step.warm_tokens
            read, cached = read + usage.input_tokens, cached + usage.cached_tokens
            written, output = written + usage.cache_write_tokens, output + usage.output_tokens
    work = work_of(token_usd, request.forecast.typical_usd)
    money = nano_usd(bill_usd), nano_usd(token_usd)
    decided = Decided(
        1, len(steps), *money, read, cached, written, warm, output, nano_usd(other_usd), work, work * work
    )
    if (mean := mean_rating(steps)) is None:
        return decided
    points, ratings = round(POINTS * mean), [step.rating for step in steps if step.rating is not None]
    good, bad = int(max(ratings) > 0.5), int(min(ratings) < 0.5)
    return decided._replace(ratings=1, points=points, point_squares=points * points, good=good, bad=bad)


def _contrasts(request: RequestEvent, decided: Decided) -> Counts:
    """The draw, centred on its chance, is unrelated to all that was true of the episode before it."""
    situation, chances, forecast = request.situation, request.probabilities, request.forecast
    baseline, own = situation.baseline, request.model != situation.baseline
    labels = situation.tag(baseline), kind_tag(Kind.of(situation)), part_of(situation)
    count, rated, points, work = decided.episodes, decided.ratings, decided.points, decided.work
    counts: Counts = {}
    for model in [request.model] if own else chances.keys() - {baseline}:
        z = round(FINE * (own - chances[model] / (chances[model] + chances.get(baseline, 0.0))))
        sides = (count * z, count * z * z, z * work, 0) if own else (0, 0, 0, -z * work)
        ratings = rated, rated * z, rated * z * z, points, z * points
        contrast = Contrast(count, count * z, count * z * z, *sides, *ratings)
        counts |= row(contrast, *labels, situation.tag(model))
        if rated and forecast.level is not None and model in forecast.gaps:
            expected = round(POINTS * (forecast.level + own * forecast.gaps[model]))
            side = rated * abs(z), rated * z * z, abs(z) * (points - rated * expected)
            counts |= row(Surprise(*side) if own else Surprise(0, 0, 0, *side), situation.tag(model))
    return counts


def _signal_pairs(outcome: Outcome) -> Counts:
    """A signal that a trace with a result lacks counts as 0, or a copy, which is always 1, could not vary."""
    values = {signal.kind: round(signal.value * POINTS) for signal in outcome.signals}
    result = values.get("downstream", values.get("quality_score"))
    if result is None:
        return {}
    counts = row(Results(1, result, result * result))
    for kind in IMPLICIT:
        if value := values.get(kind):
            counts |= row(Implicit(value, value * value, value * result), kind)
    return counts
