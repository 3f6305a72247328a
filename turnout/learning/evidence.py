"""What one trace teaches, as rows of integers that add up. Each kind of row is described at its name."""

from typing import NamedTuple
from zlib import crc32

from turnout.domain.events import Kind, Outcome, ResponseEvent, Situation
from turnout.domain.prices import nano_usd
from turnout.domain.tally import Counts, row_key
from turnout.policy.groups import Group, band_of, group_tag, model_tag

POINTS = 100
"""A quality of 1."""
FINE = 10_000
"""A weight or a weighted quality of 1."""
BLOCKS = 64

REQUESTS = "requests"
"""All requests."""
TRAFFIC = "traffic"
"""By group: requests in each length band."""
LIVE, JUDGED = "L", "J"
"""By group and model: answers, output tokens, ratings, their points and their bands.

Judged points are differences from the baseline, whose own are therefore 0.
"""
SPREAD = "S"
"""By source and model, over ratings: points², band², points × band; and the bands of all answers."""
PAIR = "P"
"""By baseline and model, for the model and then the baseline: weights of answers, their squares, and weights
of rated answers; last, the model's weighted points. The weights make the two sets of requests alike."""
SIDES = "B"
"""By model: ratings, good ones and bad ones."""
SURPRISE = "W"
"""By model: ratings of which the policy had a firm forecast, how far they were above it, and that squared."""
ANSWERS = "A"
"""By model: answers, their cost, ratings, points and points²."""
BLOCK = "block"
"""By baseline and a hash of the conversation: a `Block`."""
SIGNAL = "signal"
"""By implicit signal: its values x, x² and x × result. With no signal named: pairs, results, results²."""

IMPLICIT: tuple[Kind, ...] = ("copy_text", "regenerate_click", "dwell", "repeat")
_TELLING: tuple[Kind, ...] = ("quality_score", "copy_text", "regenerate_click", "downstream")
_GOOD, _BAD = 0.625, 0.375
_LEAST_OVERLAP = 0.002


class Block(NamedTuple):
    """Money is in billionths of a dollar, and quality and odds in `FINE` units."""

    requests: int
    to_baseline: int
    spend: int
    baseline_spend: int
    ratings: int = 0
    baseline_ratings: int = 0
    quality: int = 0
    quality_squares: int = 0
    baseline_quality: int = 0
    odds_against: int = 0
    """That the baseline answered. The estimate's variance is this times that of one rating."""
    holdout_ratings: int = 0
    holdout_quality: int = 0


def rating(outcome: Outcome) -> float | None:
    """Weak signals shade a rating but make none: a dwell on every answer would make all models look alike."""
    return outcome.quality if any(signal.kind in _TELLING for signal in outcome.signals) else None


def evidence(outcome: Outcome) -> Counts:
    request, response, situation = outcome.request, outcome.response, outcome.request.situation
    counts: Counts = {REQUESTS: [1]}
    if response is None:
        return counts
    if outcome.quality is not None:
        counts |= _signal_pairs(outcome)
    if request.arm in ("pinned", "named"):
        return counts
    quality = rating(outcome)
    block = crc32(request.conversation.encode()) % BLOCKS
    counts[row_key(BLOCK, model_tag(situation.baseline), str(block))] = [*_block(outcome, response, quality)]

    unselected = outcome.as_drawn or (request.arm == "baseline" and response.model == request.model)
    if unselected and len(situation.eligible) > 1 and response.status != "error" and not response.cached:
        counts |= traffic(situation) | _answer(outcome, response, quality)
        if request.randomised and not request.sticky and outcome.counted:
            counts |= _pairs(outcome, quality)
    if (shadow := response.shadow) and shadow.judged and response.model == situation.baseline != shadow.model:
        tokens = (each.usage.output_tokens for each in response.attempts if each.purpose == "shadow")
        counts |= cell(
            JUDGED, situation, shadow.model, shadow.quality - shadow.baseline_quality, next(tokens, None)
        )
        counts |= cell(JUDGED, situation, situation.baseline, 0.0)
    return counts


def traffic(situation: Situation) -> Counts:
    return {row_key(TRAFFIC, *Group.of(situation)): [0] * band_of(situation.input_tokens) + [1]}


def cell(
    source: str, situation: Situation, model: str, quality: float | None, output_tokens: int | None = None
) -> Counts:
    band, tag = band_of(situation.input_tokens), model_tag(model)
    answer = [0, 0] if output_tokens is None else [1, output_tokens]
    key, spread_key = source + group_tag(Group.of(situation)) + tag, SPREAD + source + tag
    if quality is None:
        return {key: answer, spread_key: [0, 0, 0, band]}
    points = round(quality * POINTS)
    return {key: [*answer, 1, points, band], spread_key: [points * points, band * band, points * band, band]}


def _answer(outcome: Outcome, response: ResponseEvent, quality: float | None) -> Counts:
    request, tag = outcome.request, model_tag(response.model)
    # The critic's correction picks easy requests for a model, so the model gets no credit for that part.
    earned = None if quality is None else quality - request.forecast.correction
    counts = cell(LIVE, request.situation, response.model, earned, response.usage.output_tokens)
    counts[ANSWERS + tag] = [1, nano_usd(_answer_cost_usd(response))]
    if quality is not None:
        points = round(quality * POINTS)
        counts[ANSWERS + tag] += [1, points, points * points]
        counts[SIDES + tag] = [1, int(quality >= _GOOD), int(quality <= _BAD)]
        if request.forecast.quality is not None:
            surprise = quality - request.forecast.quality
            counts[SURPRISE + tag] = [1, round(surprise * FINE), round(surprise * surprise * FINE)]
    return counts


def _pairs(outcome: Outcome, quality: float | None) -> Counts:
    """Overlap weights: of two models, each one's answer is weighed by the chance that the other had."""
    chances, model, baseline = (
        outcome.request.probabilities,
        outcome.request.model,
        outcome.request.situation.baseline,
    )
    rated, base_chance = int(quality is not None), chances.get(baseline, 0.0)
    counts: Counts = {}
    for other in chances if model == baseline else (model,):
        chance = chances.get(other, 0.0)
        if other != baseline and min(chance, base_chance) >= _LEAST_OVERLAP:
            share = (chance if model == baseline else base_chance) / (chance + base_chance)
            weight = round(share * FINE)
            sums = [weight, weight * weight, weight * rated]
            row = [0, 0, 0, *sums] if model == baseline else [*sums, 0, 0, 0, round(weight * (quality or 0))]
            counts[PAIR + model_tag(baseline) + model_tag(other)] = row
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
    if quality is None:
        return Block(*spend)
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
    )


def _answer_cost_usd(response: ResponseEvent) -> float:
    return response.cost_usd - sum(each.cost_usd for each in response.attempts if each.purpose != "answer")


def _signal_pairs(outcome: Outcome) -> Counts:
    """A signal that a trace with a result lacks counts as 0, or a copy, which is always 1, could not vary."""
    values = {signal.kind: round(signal.value * POINTS) for signal in outcome.signals}
    result = values.get("downstream", values.get("quality_score"))
    if result is None:
        return {}
    return {SIGNAL: [1, result, result * result]} | {
        row_key(SIGNAL, kind): [value, value * value, value * result]
        for kind in IMPLICIT
        if (value := values.get(kind))
    }
