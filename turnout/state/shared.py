"""All that a gateway knows: the policy, control and sessions logs, folded the same on both transports."""

from functools import reduce

import msgspec
from cachetools import LRUCache
from msgspec.structs import replace

from turnout.config.application import Remembered
from turnout.domain.events import DayTotals, Escalation, Stay
from turnout.domain.ids import DEFAULT_APPLICATION
from turnout.domain.times import HOUR_MS
from turnout.policy import version_1
from turnout.policy.records import Update, key_parts
from turnout.policy.snapshot import Snapshot
from turnout.state.control import Control, fold, read_commands
from turnout.state.policy_log import PolicyLog
from turnout.state.spending import Spending

MAX_CONVERSATIONS = 100_000
"""Beyond this many, the conversations and escalations that were used least recently are forgotten."""
STAY_MS = 6 * HOUR_MS

_read_stay = msgspec.msgpack.Decoder(Stay).decode
_read_session = msgspec.json.Decoder(Escalation | Stay).decode


class SharedState:
    """For a record that is not Turnout's, a `read_` method raises and changes nothing."""

    def __init__(self) -> None:
        self.control = Control()
        self.is_current = True
        """False while the logs are still being read, so that commands may be missing."""
        self.spending = Spending()
        self._logs: dict[str, PolicyLog] = {}
        self._stays: LRUCache[str, bytes] = LRUCache(MAX_CONVERSATIONS)  # packed, for their number
        self._escalations: LRUCache[str, int] = LRUCache(MAX_CONVERSATIONS)

    def log(self, application: str) -> PolicyLog:
        """Ask only for an application that is in the config or in `logs`."""
        return self._logs.get(application) or self._logs.setdefault(application, PolicyLog(application))

    def logs(self) -> dict[str, PolicyLog]:
        """By application, whether or not it is still in the config."""
        return dict(self._logs)

    def snapshot(self, application: str) -> Snapshot:
        """The policy in force."""
        held, log = self.control.of(application).held, self.log(application)
        return log.held(held) if isinstance(held, int) else held or log.newest

    @property
    def update(self) -> Update:
        """The latest of the deployment's updates, each of which covers every application."""
        return self.log(DEFAULT_APPLICATION).update

    @property
    def remembered(self) -> Remembered:
        """Until a gateway has recorded `default`'s baseline, it is the one that learning last went by."""
        recorded, learned = self.control.remembered, self.log(DEFAULT_APPLICATION).learned
        return recorded if recorded.baseline else replace(recorded, baseline=learned.estimates.baseline)

    def stay(self, conversation: str, now_ms: int) -> Stay | None:
        stay = self._stay(conversation)
        return stay if stay and now_ms - stay.time_ms <= STAY_MS else None

    def is_escalated(self, session: str, now_ms: int) -> bool:
        return self._escalations.get(session, 0) > now_ms

    def read_policy(self, key: str, value: bytes | None) -> None:
        kind, application, number = key_parts(key)
        if value is None:
            if number is not None and kind in ("version", "day") and application in self._logs:
                self._logs[application].drop(kind, number)
        elif kind == "version":
            value = version_1.current(value)
            snapshot = msgspec.json.decode(value, type=Snapshot)
            self.log(application).keep(snapshot, value)
        elif kind == "day":
            totals = msgspec.json.decode(value, type=DayTotals)
            self.spending.take(totals)
            self.log(application).keep(totals, value)
        elif kind == "update":
            update = msgspec.json.decode(version_1.current(value, "unpublished"), type=Update)
            self.log(application).update = update

    def read_control(self, value: bytes) -> None:
        self.control = reduce(fold, read_commands(value), self.control)

    def read_session(self, value: bytes) -> None:
        self.remember(_read_session(value))

    def remember(self, event: Escalation | Stay) -> None:
        if isinstance(event, Stay):
            known = self._stay(event.conversation)
            if known is None or known.time_ms <= event.time_ms:
                self._stays[event.conversation] = msgspec.msgpack.encode(event)
        elif event.until_ms:
            self._escalations[event.session] = event.until_ms
        else:
            self._escalations.pop(event.session, None)

    def _stay(self, conversation: str) -> Stay | None:
        packed = self._stays.get(conversation)
        return _read_stay(packed) if packed else None
