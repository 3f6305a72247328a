"""How much old feedback still counts."""

from turnout.domain.times import DAY_MS, HOUR_MS

LEAST = 0.3


def decay(age_ms: float) -> float:
    """1 for an hour, then an exponential fall to 0.3 at 24 hours, where it stays."""
    fallen = min(max(age_ms - HOUR_MS, 0) / (DAY_MS - HOUR_MS), 1)
    return float(LEAST**fallen)
