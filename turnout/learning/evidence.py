"""What one trace teaches, as rows that add up."""

from zlib import crc32

from turnout.domain.events import Kind, Outcome, ResponseEvent, Situation
from turnout.domain.ids import group_tag
from turnout.domain.learning_rows import (
    FINE,
    JUDGED,
    LIVE,
    POINTS,
    Arrivals,
    Block,
    Cell,
    Implicit,
    Overlap,
    Requests,
    Results,
    Served,
    Sides,
    Sizes,
    Spread,
    Surprise,
)
from turnout.domain.prices import nano_usd
from turnout.domain.tally import Counts, row
from turnout.feedback.rating import counted_rating
from turnout.policy.groups import Group, band_of

BLOCKS = 64
IMPLICIT: tuple[Kind, ...] = ("copy_text", "regenerate_click", "dwell", "repeat")

_GOOD, _BAD = 0.625, 0.375
_LEAST_OVERLAP = 0.002


def evidence(outcome: Outcome) -> Counts:
    request, response, situation = outcome.request, outcome.response, outcome.request.situation
    counts = row(Requests(1))
    if response is None:
        return counts
    quality = counted_rating(outcome)
    if quality is not None:
        counts |= _signal_pairs(outcome)
    if request.arm in ("pinned", "named"):
        return counts
    block = crc32(request.conversation.encode()) % BLOCKS
    counts |= row(_block(outcome, response, quality), situation.tag(situation.baseline), str(block))
    unselected = outcome.as_drawn or (request.arm == "baseline" and response.model == request.model)
    if unselected and len(situation.eligible) > 1 and response.status != "error" and not response.cached:
        counts |= traffic(situation) | _answer(outcome, response, quality)
        if request.randomised and not request.sticky and outcome.counted:
            counts |= _overlaps(outcome, quality)
    if (shadow := response.shadow) and shadow.judged and response.model == situation.baseline != shadow.model:
        tokens = (each.usage.output_tokens for each in response.attempts if each.purpose == "shadow")
        gap = shadow.quality - shadow.baseline_quality
        counts |= cell(JUDGED, situation, shadow.model, gap, next(tokens, None))
        counts |= cell(JUDGED, situation, situation.baseline, 0.0)
    return counts


def traffic(situation: Situation) -> Counts:
    group = Group.of(situation)
    return row(Arrivals(1), *group) | row(Sizes(1), group_tag(group), str(band_of(situation.input_tokens)))


def cell(
    source: str, situation: Situation, model: str, quality: float | None, output_tokens: int | None = None
) -> Counts:
    band, tag = band_of(situation.input_tokens), situation.tag(model)
    answers, rated = int(output_tokens is not None), int(quality is not None)
    points = round((quality or 0) * POINTS)
    own = Cell(answers, output_tokens or 0, rated, points, rated * band)
    spread = Spread(points * points, rated * band * band, points * band, band)
    return row(own, source, group_tag(Group.of(situation)), tag) | row(spread, source, tag)


def _answer(outcome: Outcome, response: ResponseEvent, quality: float | None) -> Counts:
    request = outcome.request
    tag, points = request.situation.tag(response.model), round((quality or 0) * POINTS)
    # The critic's correction picks easy requests for a model, so the model gets no credit for that part.
    earned = None if quality is None else quality - request.forecast.correction
    counts = cell(LIVE, request.situation, response.model, earned, response.usage.output_tokens)
    cost_nano = nano_usd(_answer_cost_usd(response))
    counts |= row(Served(1, cost_nano, int(quality is not None), points, points * points), tag)
    if quality is not None:
        counts |= row(Sides(1, int(quality >= _GOOD), int(quality <= _BAD)), tag)
        if request.forecast.quality is not None:
            surprise = quality - request.forecast.quality
            counts |= row(Surprise(1, round(surprise * FINE), round(surprise * surprise * FINE)), tag)
    return counts


def _overlaps(outcome: Outcome, quality: float | None) -> Counts:
    """Of two models, each one's answer is weighed by the chance that the other had."""
    request, situation = outcome.request, outcome.request.situation
    chances, model, baseline = request.probabilities, request.model, situation.baseline
    rated, base_chance = int(quality is not None), chances.get(baseline, 0.0)
    counts: Counts = {}
    for other in chances if model == baseline else (model,):
        chance = chances.get(other, 0.0)
        if other != baseline and min(chance, base_chance) >= _LEAST_OVERLAP:
            weight = round((chance if model == baseline else base_chance) / (chance + base_chance) * FINE)
            if model == baseline:
                sums = Overlap(
                    baseline_weight=weight, baseline_squares=weight**2, baseline_rated=weight * rated
                )
            else:
                sums = Overlap(weight, weight**2, weight * rated, quality=round(weight * (quality or 0)))
            counts |= row(sums, situation.tag(baseline), situation.tag(other))
    return counts


def _block(outcome: Outcome, response: ResponseEvent, quality: float | None) -> Block:
    """The baseline's figures are doubly robust: the forecast, plus its error over the chance of seeing it."""
    request, forecast = outcome.request, outcome.request.forecast
    baseline, held_out = request.situation.baseline, request.arm == "holdout"
    to_baseline = request.model == baseline
    if request.randomised:
        seen, chance = to_baseline, request.probabilities.get(baseline, 0.0)
    elif to_baseline and request.reason != "bound":
        seen, chance = True, 1.0
    else:  # where an earlier turn decided this one, only the holdout says what the baseline would have met
        seen, chance = held_out, forecast.holdout_rate
    weight = seen / chance if chance else 0.0

    # A turn that asks again may be the policy's own doing, so nothing is forecast for it.
    expected_usd = 0.0 if request.repeats else forecast.baseline_cost_usd
    baseline_usd = expected_usd + weight * (_answer_cost_usd(response) - expected_usd)
    spend = 1, int(to_baseline), nano_usd(response.cost_usd), nano_usd(baseline_usd)
    episodes = int(request.episode == request.id)
    if quality is None:
        return Block(*spend, episodes=episodes)
    baseline_quality = forecast.baseline_quality + weight * (quality - forecast.baseline_quality)
    return Block(
        *spend,
        ratings=1,
        baseline_ratings=int(to_baseline),
        quality=round(quality * FINE),
        quality_squares=round(quality * quality * FINE),
        baseline_quality=round(baseline_quality * FINE),
        odds_against=round((1 / chance - 1) * FINE) if chance else 0,
        holdout_ratings=int(held_out),
        holdout_quality=round(quality * FINE) * held_out,
        episodes=episodes,
    )


def _answer_cost_usd(response: ResponseEvent) -> float:
    return response.cost_usd - sum(each.cost_usd for each in response.attempts if each.purpose != "answer")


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
