"""Moves a rule's length bounds toward the lengths at which its model succeeds."""

import math
from collections.abc import Iterable, Mapping
from itertools import accumulate
from typing import NamedTuple

from turnout.learning.rules_evidence import bucket_start, length_bucket
from turnout.policy.rule_states import OBSERVATION_BELOW, RuleState

Ratings = tuple[float, float]
"""How many ratings, and how many of them were successes."""

_STEP = 0.3
"""The share of the way to its target that a bound moves in one update."""
_REACH = 1.25
_MAX_REACH = 2
_MIN_RATINGS = 8
_MIN_MISSING_SUCCESSES = 3
_SURE_ERRORS = 2.5
_THRIVES = 0.97


class Bounds(NamedTuple):
    min_chars: int
    max_chars: int | None


def moved_bounds(
    state: RuleState, written: RuleState, by_length: Mapping[int, Ratings], *, may_widen: bool
) -> Bounds:
    """One step from the bounds in `state`.

    An end at which the model clearly fails is cut off. An end at which it does as well as the baseline is
    tried further out, up to twice the written bound. With neither, a bound returns to where it was written.
    """
    evidence = _Evidence(by_length, state.baseline_success_rate or 1.0)
    low, high = state.min_chars, state.max_chars
    span = _best_span(by_length, evidence.goal)
    if span is None:
        return Bounds(low, high)
    buckets = sorted(by_length)

    last = evidence.edge(span[-1], [bucket for bucket in buckets if bucket > span[-1]])
    if last is not None:
        longest, target = bucket_start(buckets[-1] + 1) - 1, bucket_start(last + 1) - 1
        if high is None or target < high or may_widen:
            high = _toward(longest if high is None else min(longest, high), target)
    elif may_widen:
        if high is None or written.max_chars is None:
            high = written.max_chars
        elif evidence.thrives(high / _REACH, high):
            high = _toward(high, min(round(high * _REACH), _MAX_REACH * written.max_chars))
        elif high < written.max_chars:
            high = _toward(high, written.max_chars)

    first = evidence.edge(span[0], [bucket for bucket in reversed(buckets) if bucket < span[0]])
    if first is not None:
        if bucket_start(first) > low or may_widen:
            low = _toward(max(low, bucket_start(buckets[0])), bucket_start(first))
    elif may_widen:
        if evidence.thrives(low, low * _REACH):
            low = _toward(low, max(round(low / _REACH), written.min_chars // _MAX_REACH))
        elif low > written.min_chars:
            low = _toward(low, written.min_chars)
    return Bounds(low if high is None else min(low, high), high)


class _Evidence:
    def __init__(self, by_length: Mapping[int, Ratings], baseline_rate: float) -> None:
        self._by_length = by_length
        self._baseline_rate = baseline_rate
        self.goal = OBSERVATION_BELOW * baseline_rate

    def edge(self, good: int, beyond: list[int]) -> int | None:
        """The last bucket to keep, going outward from `good`. None unless those `beyond` it clearly fail."""
        count, successes = self._total(beyond)
        error = math.sqrt(count * self.goal * (1 - self.goal))
        if self.goal * count - successes < max(_MIN_MISSING_SUCCESSES, _SURE_ERRORS * error):
            return None
        # What is cut off gets no more ratings, so a bucket stays unless it is nearer the failing rate.
        midway = (self.goal + successes / count) / 2
        surpluses = accumulate(
            self._by_length[bucket][1] - midway * self._by_length[bucket][0] for bucket in beyond
        )
        return max(zip([0.0, *surpluses], [good, *beyond], strict=True), key=lambda each: each[0])[1]

    def thrives(self, shortest: float, longest: float) -> bool:
        count, successes = self._total(
            range(length_bucket(round(shortest)), length_bucket(round(longest)) + 1)
        )
        return count >= _MIN_RATINGS and successes >= _THRIVES * self._baseline_rate * count

    def _total(self, buckets: Iterable[int]) -> Ratings:
        rows = [self._by_length[bucket] for bucket in buckets if bucket in self._by_length]
        return sum(count for count, _ in rows), sum(successes for _, successes in rows)


def _best_span(by_length: Mapping[int, Ratings], goal: float) -> list[int] | None:
    """The run of buckets whose successes most exceed the goal, or None if the model falls short in all."""
    best, best_surplus = None, 0.0
    run: list[int] = []
    surplus = 0.0
    for bucket in sorted(by_length):
        if surplus <= 0:
            run, surplus = [], 0.0
        count, successes = by_length[bucket]
        run, surplus = [*run, bucket], surplus + successes - goal * count
        if surplus > best_surplus:
            best, best_surplus = run, surplus
    return best


def _toward(bound: int, target: int) -> int:
    step = math.ceil(abs(target - bound) * _STEP)
    return bound + step if target > bound else bound - step
