"""Semantic matching: the cheapest model whose declared strength and breadth meet a request's needs."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from turnout.config.model import Model
from turnout.semantics.intents import Needs
from turnout.semantics.reading import Reading

NEED_SCALE = 7
NEAR_THRESHOLD = 0.02
"""A need this close under the next threshold counts as near it."""
LOW_CONFIDENCE = 0.5
_SLOW_MS = 3000


class Match(NamedTuple):
    model: str
    reason: str


class _Rated(NamedTuple):
    model: Model
    strength: float
    breadth: float


def match(
    reading: Reading,
    candidates: Sequence[Model],
    costs: Mapping[str, float],
) -> Match | None:
    """The model for a request, given its estimated cost on each candidate.

    None means that the declarations give no grounds: no candidate declares its strength, or those that
    do are not clearly enough and a dearer one declares nothing.
    """
    rated = [_rate(model) for model in candidates if model.reasoning_strength is not None]
    if not rated:
        return None
    rated.sort(key=lambda each: (costs[each.model.name], -each.strength - each.breadth))
    dearer_undeclared = any(costs[model.name] > costs[rated[-1].model.name] for model in candidates)
    needs = reading.needs

    qualified = _qualified(rated, needs, margin=0.0)
    if not qualified:
        best = max(rated, key=lambda each: _suitability(each, needs))
        return None if dearer_undeclared else Match(best.model.name, "semantic-none-qualified")

    cheapest = qualified[0]
    if reading.confidence < LOW_CONFIDENCE:
        reason = "semantic-low-confidence"
        stronger = [each for each in qualified if _stronger(each, cheapest)]
    elif cheapest not in (clear := _qualified(qualified, needs, NEAR_THRESHOLD)):
        reason = "semantic-near-threshold"
        stronger = clear
    else:
        return Match(cheapest.model.name, "semantic")
    if stronger:
        return Match(stronger[0].model.name, reason)
    return None if dearer_undeclared else Match(cheapest.model.name, "semantic")


def threshold(need: float) -> int:
    """The strength or breadth that a need asks for."""
    return math.ceil(round(need * NEED_SCALE, 9))


def _rate(model: Model) -> _Rated:
    strength = model.reasoning_strength or 0.0
    breadth = strength if model.knowledge_breadth is None else model.knowledge_breadth
    return _Rated(model, strength, breadth)


def _qualified(rated: list[_Rated], needs: Needs, margin: float) -> list[_Rated]:
    strength, breadth = threshold(needs.reasoning + margin), threshold(needs.knowledge + margin)
    return [each for each in rated if each.strength >= strength and each.breadth >= breadth]


def _stronger(one: _Rated, other: _Rated) -> bool:
    return one.strength + one.breadth > other.strength + other.breadth


def _suitability(rated: _Rated, needs: Needs) -> float:
    latency_ms = rated.model.latency_p95_ms
    speed = 0.0 if latency_ms is None else max(0.0, 1 - latency_ms / _SLOW_MS)
    return (
        0.4 * needs.reasoning * rated.strength / 10
        + 0.3 * needs.knowledge * rated.breadth / 10
        + 0.1 * needs.generation
        + 0.2 * needs.realtime * speed
    )
