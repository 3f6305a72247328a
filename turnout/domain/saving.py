"""The one meaning of a saving."""


def saving(cost: float, baseline_cost: float) -> float | None:
    """One less the bill over what the baseline would have billed. None if that is nothing."""
    return 1 - cost / baseline_cost if baseline_cost else None
