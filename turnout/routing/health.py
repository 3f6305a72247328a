"""Which models are failing, as one gateway sees it."""

from collections import deque
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

WINDOW_MS = 300_000
SLOT_MS = 5_000
MAX_ERROR_SHARE = 0.05
MAX_RATE_LIMITS = 100
FEWEST_CALLS, FEWEST_ERRORS = 10, 5
"""Fewer than these are too few to tell."""
SUCCESSES_TO_RECOVER = 2
LONGEST_REST_MS = 60_000
UNHEALTHY_CONFIDENCE = 0.1

Result = Literal["ok", "error", "rate_limited"]


class HealthChange(NamedTuple):
    model: str
    healthy: bool
    cause: str


class ModelHealth(NamedTuple):
    """The counts are of the last five minutes."""

    healthy: bool
    confidence: float
    cause: str | None
    calls: int
    errors: int
    rate_limits: int


@dataclass(slots=True)
class _Window:
    slots: deque[tuple[int, dict[Result, int]]] = field(default_factory=deque)

    def add(self, result: Result, now_ms: int) -> None:
        slot = now_ms // SLOT_MS
        if not self.slots or self.slots[-1][0] < slot:
            self.slots.append((slot, {"ok": 0, "error": 0, "rate_limited": 0}))
            if len(self.slots) > WINDOW_MS // SLOT_MS:
                self.slots.popleft()
        self.slots[-1][1][result] += 1

    def counts(self, now_ms: int) -> tuple[int, int, int]:
        """Calls, errors and 429s."""
        recent = [counts for slot, counts in self.slots if slot > (now_ms - WINDOW_MS) // SLOT_MS]
        return (
            sum(sum(counts.values()) for counts in recent),
            sum(counts["error"] for counts in recent),
            sum(counts["rate_limited"] for counts in recent),
        )


class Health:
    """An unhealthy model stays so until calls to it succeed again. Time alone mends nothing."""

    def __init__(self) -> None:
        self.unhealthy: dict[str, str] = {}
        """The cause, by model."""
        self._windows: dict[str, _Window] = {}
        self._successes: dict[str, int] = {}
        self._rests_until_ms: dict[str, int] = {}

    def record(self, model: str, result: Result, now_ms: int) -> HealthChange | None:
        window = self._windows.get(model) or self._windows.setdefault(model, _Window())
        window.add(result, now_ms)
        if model in self.unhealthy:
            self._successes[model] = self._successes[model] + 1 if result == "ok" else 0
            if self._successes[model] >= SUCCESSES_TO_RECOVER:
                self.forget(model)
                return HealthChange(model, True, f"{SUCCESSES_TO_RECOVER} calls in a row succeeded")
        elif result != "ok" and (cause := _failing(*window.counts(now_ms))):
            self.unhealthy[model], self._successes[model] = cause, 0
            return HealthChange(model, False, cause)
        return None

    def rest(self, model: str, retry_after_ms: int, now_ms: int) -> None:
        """Obeys a provider's `Retry-After`, by putting the model last in line until then."""
        self._rests_until_ms[model] = now_ms + min(retry_after_ms, LONGEST_REST_MS)

    def is_resting(self, model: str, now_ms: int) -> bool:
        return self._rests_until_ms.get(model, 0) > now_ms

    def last_in_line(self, now_ms: int) -> list[str]:
        return [*self.unhealthy, *(model for model in self._rests_until_ms if self.is_resting(model, now_ms))]

    def of(self, model: str, now_ms: int) -> ModelHealth:
        cause = self.unhealthy.get(model)
        counts = self._windows.get(model, _Window()).counts(now_ms)
        return ModelHealth(cause is None, UNHEALTHY_CONFIDENCE if cause else 1.0, cause, *counts)

    def forget(self, model: str) -> None:
        for table in (self.unhealthy, self._windows, self._successes, self._rests_until_ms):
            table.pop(model, None)


def _failing(calls: int, errors: int, rate_limits: int) -> str | None:
    if rate_limits > MAX_RATE_LIMITS:
        return f"{rate_limits} calls were rate-limited in five minutes"
    if calls >= FEWEST_CALLS and errors >= FEWEST_ERRORS and errors > MAX_ERROR_SHARE * calls:
        return f"{errors} of {calls} calls failed in five minutes"
    return None
