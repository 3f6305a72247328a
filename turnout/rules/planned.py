"""Where the policy sends each kind of request that no operator's rule applies to."""

from collections.abc import Iterator
from typing import NamedTuple

from turnout.domain.cells import Kind, side_of_part
from turnout.policy.chances import Policy
from turnout.policy.snapshot import GAP_UNITS
from turnout.rules.kinds import SIDES


class Planned(NamedTuple):
    intent: str
    site: str
    side: str
    shares: dict[str, float]
    """Of the models other than the baseline. For a side, the mean over its lengths of prompt."""
    gaps: dict[str, tuple[float, float]]
    """Each with its standard error. They are of the whole, so a side has none."""


def planned(policy: Policy) -> Iterator[Planned]:
    """The busiest first, and each whole before its sides."""
    table, plan = policy.table(), policy.snapshot.plan
    for each in plan.kinds:
        kind = Kind(*each.kind)
        if kind.by_rule or (shares := table.pop(kind.label, None)) is None:
            continue
        gaps = {
            name: (gap / GAP_UNITS, sd / GAP_UNITS)
            for name, gap, sd in zip(plan.models[1:], each.gaps[1:], each.sds[1:], strict=False)
        }
        yield Planned(kind.intent, kind.site, "", shares, gaps)
        for side in SIDES:
            if parts := [mix for part, mix in each.shares.items() if side_of_part(part) == side]:
                means = {name: sum(mix.get(name, 0.0) for mix in parts) / len(parts) for name in shares}
                yield Planned(kind.intent, kind.site, side, means, {})
