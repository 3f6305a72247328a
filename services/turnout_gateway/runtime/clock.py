"""A gateway's time, which tests and the demo may run faster than the wall's."""

from datetime import date

from turnout.domain.times import DAY_MS, date_of
from turnout.pipeline.transport import Clock


class GatewayClock:
    def __init__(self, now_sec: Clock) -> None:
        self.now_sec = now_sec

    def now_ms(self) -> int:
        return int(self.now_sec() * 1000)

    def now_us(self) -> int:
        return int(self.now_sec() * 1e6)

    def today(self) -> date:
        """In UTC."""
        return date_of(self.now_ms() // DAY_MS)
