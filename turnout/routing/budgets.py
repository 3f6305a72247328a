"""What is left of each API key's budget, from the deployment's roll-ups and this gateway's own calls."""

from collections import Counter
from dataclasses import dataclass
from datetime import date, timedelta
from typing import Literal

from turnout.config.auth import ApiKey
from turnout.domain.account_rows import spend_by_key
from turnout.domain.prices import NANO, nano_usd
from turnout.domain.times import DAY_MS
from turnout.state.shared import SharedState

_EPOCH = date(1970, 1, 1)

Verdict = Literal["reserved", "wait", "spent"]
"""`wait`: there is money left, but it is reserved, or is other replicas' share until the next roll-up."""


@dataclass(slots=True)
class _Purse:
    """One key in one period, in billionths of a dollar."""

    days: range
    rolled_up: int = 0
    spent: int = 0
    """The roll-up lags behind this gateway's calls, so this is the larger of the two counts."""
    since_roll_up: int = 0


class Budgets:
    def __init__(self, shared: SharedState) -> None:
        self._shared = shared
        self._update = shared.update
        self._today = 0
        self._days: dict[int, dict[str, float]] = {}
        self._purses: dict[str, _Purse] = {}
        self._reserved: Counter[str] = Counter()

    def reserve(self, key: ApiKey, least_usd: float, most_usd: float, now_ms: int, replicas: int) -> Verdict:
        """Sets `most_usd` aside if it is free, or if `least_usd` is and no other call is in flight.

        So the end of a budget is spent one call at a time. Each reservation must be settled.
        """
        if key.budget_usd is not None:
            purse = self._purse(key, now_ms)
            left = nano_usd(key.budget_usd) - purse.spent
            share = (left + purse.since_roll_up) // replicas - purse.since_roll_up
            least = max(nano_usd(least_usd), most_usd > 0)
            if least > max(left, 0):
                return "spent"
            reserved = self._reserved[key.name]
            needed = nano_usd(most_usd) if reserved else least
            if needed > max(share - reserved, 0) and (reserved or purse.since_roll_up):
                return "wait"
        self._reserved[key.name] += nano_usd(most_usd)
        return "reserved"

    def settle(self, key: ApiKey, reserved_usd: float, cost_usd: float, now_ms: int) -> None:
        self._reserved[key.name] -= nano_usd(reserved_usd)
        if key.budget_usd is not None:
            purse = self._purse(key, now_ms)
            purse.spent += nano_usd(cost_usd)
            purse.since_roll_up += nano_usd(cost_usd)

    def spent_usd(self, key: ApiKey, now_ms: int) -> float:
        return self._purse(key, now_ms).spent / NANO

    def renews_ms(self, key: ApiKey, now_ms: int) -> int:
        return self._purse(key, now_ms).days.stop * DAY_MS

    def _purse(self, key: ApiKey, now_ms: int) -> _Purse:
        today = now_ms // DAY_MS
        if self._shared.update is not self._update or today != self._today:
            self._read_roll_up(today)
        days, purse = _period(key, today), self._purses.get(key.name)
        if purse is None or purse.days != days:
            purse = self._purses[key.name] = _Purse(days)
            self._count(key.name, purse)
        return purse

    def _read_roll_up(self, today: int) -> None:
        """Days before yesterday hardly change, so they are read again only once a day."""
        settled = today - 1 if today == self._today else 0
        self._update, self._today = self._shared.update, today
        self._days = {day: spend for day, spend in self._days.items() if day < settled}
        self._purses = {name: purse for name, purse in self._purses.items() if today in purse.days}
        for name, purse in self._purses.items():
            self._count(name, purse)

    def _count(self, key_name: str, purse: _Purse) -> None:
        for day in purse.days:
            if day not in self._days:
                self._days[day] = spend_by_key(self._shared.day(day))
        rolled_up = sum(nano_usd(self._days[day].get(key_name, 0)) for day in purse.days)
        if rolled_up != purse.rolled_up:
            purse.rolled_up, purse.spent, purse.since_roll_up = rolled_up, max(purse.spent, rolled_up), 0


def _period(key: ApiKey, today: int) -> range:
    if key.budget_period == "day":
        return range(today, today + 1)
    first = (_EPOCH + timedelta(today)).replace(day=1)
    return range((first - _EPOCH).days, ((first + timedelta(31)).replace(day=1) - _EPOCH).days)
