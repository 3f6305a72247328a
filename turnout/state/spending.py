"""What has been spent on recent days, by whoever has a budget."""

from collections import Counter
from typing import Literal, NamedTuple

from turnout.domain.account_rows import Join, Spend, audit_spend_nano
from turnout.domain.events import DayTotals
from turnout.domain.tally import read

KEPT_DAYS = 32
"""The longest period of a budget, and a day for clocks that disagree."""


class Payer(NamedTuple):
    kind: Literal["key", "application", "audit"]
    name: str
    """For `audit`, that of the application that is audited."""


class Spending:
    def __init__(self) -> None:
        self.revision = 0
        """Changes whenever a total does."""
        self._parts: dict[int, dict[str, Counter[Payer]]] = {}
        self._totals: dict[int, Counter[Payer]] = {}

    def spent_nano(self, payer: Payer, days: range) -> int:
        return sum(self._totals[day][payer] for day in days if day in self._totals)

    def take(self, totals: DayTotals) -> None:
        """In the place of what was known of that application on that day."""
        name, accounts, part = totals.application, totals.accounts, Counter[Payer]()
        for (key_name, _), row in read(accounts, Spend):
            part[Payer("key", key_name)] += row.cost_nano
        part[Payer("application", name)] = sum(row.cost_nano for _, row in read(accounts, Join))
        part[Payer("audit", name)] = audit_spend_nano(accounts)
        parts, day = self._parts.setdefault(totals.day, {}), self._totals.setdefault(totals.day, Counter())
        day.subtract(parts.get(name, ()))
        day.update(part)
        parts[name] = part
        for old in sorted(self._totals)[:-KEPT_DAYS]:
            del self._parts[old], self._totals[old]
        self.revision += 1
