"""All that a gateway knows: the policy, control and sessions logs, folded the same on both transports."""

import zlib

import msgspec
from cachetools import LRUCache

from turnout.domain.events import DayTotals, Escalation, Stay
from turnout.domain.times import HOUR_MS
from turnout.policy.records import Update
from turnout.policy.snapshot import Snapshot
from turnout.state.commands import Command
from turnout.state.control import Control, fold

MAX_CONVERSATIONS = 100_000
"""Beyond this many, the conversations and escalations that were used least recently are forgotten."""
STAY_MS = 6 * HOUR_MS

_read_command = msgspec.json.Decoder(Command).decode
_read_stay = msgspec.msgpack.Decoder(Stay).decode
_read_session = msgspec.json.Decoder(Escalation | Stay).decode


class SharedState:
    """For a record that is not Turnout's, a `read_` method raises `ValueError` and changes nothing."""

    def __init__(self) -> None:
        self.control = Control()
        self.update = Update()
        self._newest = Snapshot()
        self._held: Snapshot | None = None
        self._versions: dict[int, bytes] = {}
        self._days: dict[int, bytes] = {}
        self._stays: LRUCache[str, bytes] = LRUCache(MAX_CONVERSATIONS)  # packed, for their number
        self._escalations: LRUCache[str, int] = LRUCache(MAX_CONVERSATIONS)

    @property
    def snapshot(self) -> Snapshot:
        """The policy in force."""
        return self._held or self._newest

    @property
    def learned(self) -> Snapshot:
        """The latest estimates, which go on while the policy is frozen."""
        return self.update.unpublished or self._newest

    def versions(self) -> list[int]:
        return sorted(self._versions)

    def version(self, number: int) -> Snapshot | None:
        packed = self._versions.get(number)
        return msgspec.json.decode(zlib.decompress(packed), type=Snapshot) if packed else None

    def days(self) -> list[int]:
        return sorted(self._days)

    def day(self, number: int) -> DayTotals | None:
        packed = self._days.get(number)
        return msgspec.json.decode(zlib.decompress(packed), type=DayTotals) if packed else None

    def stay(self, conversation: str, now_ms: int) -> Stay | None:
        stay = self._stay(conversation)
        return stay if stay and now_ms - stay.time_ms <= STAY_MS else None

    def is_escalated(self, session: str, now_ms: int) -> bool:
        return self._escalations.get(session, 0) > now_ms

    def read_policy(self, key: str, value: bytes | None) -> None:
        kind, _, number = key.partition("/")
        if value is None:
            if number.isdecimal() and kind in ("version", "day"):
                (self._versions if kind == "version" else self._days).pop(int(number), None)
        elif kind == "version":
            snapshot = msgspec.json.decode(value, type=Snapshot)
            self._versions[snapshot.version] = zlib.compress(value, 1)
            if snapshot.version >= self._newest.version:
                self._newest = snapshot
        elif kind == "day":
            self._days[msgspec.json.decode(value, type=DayTotals).day] = zlib.compress(value, 1)
        elif kind == "update":
            self.update = msgspec.json.decode(value, type=Update)

    def read_control(self, value: bytes) -> None:
        control = fold(self.control, _read_command(value))
        if control.held is not self.control.held:
            self._held = None if control.held is None else msgspec.convert(control.held, Snapshot)
        self.control = control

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
