"""The day's cap on shadow and judge spend, from the deployment's roll-ups and this gateway's own calls."""

from turnout.domain.account_rows import shadow_spend_usd
from turnout.domain.times import DAY_MS
from turnout.state.shared import SharedState


class DailyCap:
    def __init__(self, shared: SharedState) -> None:
        self._shared = shared
        self._read_at = (-1, -1)
        self._rolled_up_usd = 0.0
        self._spent_usd = 0.0
        """The roll-up lags behind this gateway's calls, so this is the larger of the two counts."""
        self._since_roll_up_usd = 0.0
        self._reserved_usd = 0.0

    def reserve(self, cost_usd: float, cap_usd: float, replicas: int, now_ms: int) -> bool:
        """Between roll-ups a replica may use its share of what is left. A reservation must be settled."""
        self._read_roll_up(now_ms // DAY_MS)
        share_usd = (cap_usd - self._spent_usd + self._since_roll_up_usd) / replicas
        if self._since_roll_up_usd + self._reserved_usd + cost_usd > share_usd:
            return False
        self._reserved_usd += cost_usd
        return True

    def settle(self, reserved_usd: float, cost_usd: float) -> None:
        self._reserved_usd = max(0.0, self._reserved_usd - reserved_usd)
        self._spent_usd += cost_usd
        self._since_roll_up_usd += cost_usd

    def _read_roll_up(self, today: int) -> None:
        if self._read_at == (today, self._shared.update.count):
            return
        if self._read_at[0] != today:
            self._rolled_up_usd = self._spent_usd = self._since_roll_up_usd = 0.0
        self._read_at = today, self._shared.update.count
        totals = self._shared.day(today)
        rolled_up_usd = shadow_spend_usd(totals.accounts) if totals else 0.0
        if rolled_up_usd != self._rolled_up_usd:
            self._rolled_up_usd, self._since_roll_up_usd = rolled_up_usd, 0.0
            self._spent_usd = max(self._spent_usd, rolled_up_usd)
