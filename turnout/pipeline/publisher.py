"""The pipeline's last stage: it sums the partitions' tallies, learns, and writes the policy's records."""

from collections.abc import Iterable

import msgspec
from msgspec.structs import replace

from turnout.config.load import Config
from turnout.domain.events import DayTotals, Event, Tally
from turnout.domain.tally import Counts, add, difference
from turnout.domain.times import DAY_MS, HOUR_MS
from turnout.learning.learner import LearnerState, learn
from turnout.learning.rules import RuleLearning, evolve
from turnout.pipeline.bounded import within_size
from turnout.pipeline.store import Store, under
from turnout.policy.records import LEDGER_DAYS, TALLY_DAYS, PolicyRecord, Update
from turnout.policy.snapshot import Snapshot
from turnout.state.control import Control

EVERY_VERSION_MS, MAX_RECENT_VERSIONS = 2 * HOUR_MS, 2000
HOURLY_VERSION_MS = 7 * DAY_MS
MAX_EARLIER_CHANGES = 60


class _State(Event, frozen=True, kw_only=True):
    learner: LearnerState = msgspec.field(default_factory=LearnerState)
    rules: RuleLearning = msgspec.field(default_factory=RuleLearning)
    updates: int = 0
    versions: tuple[tuple[int, int], ...] = ()
    """The number and time of each kept version, oldest first."""
    hour_changes: tuple[tuple[int, str], ...] = ()
    days: tuple[int, ...] = ()


class Publisher:
    def __init__(self, store: Store) -> None:
        self._store = store
        stored = store.get("publisher")
        self._state = msgspec.json.decode(stored, type=_State) if stored else _State()
        self._first_day = int(store.get("first-day") or 0)
        self._hours: dict[int, Counts] = {}
        self._days: dict[int, Counts] = {}
        self._changed_days: set[int] = set()
        for _, value in under(store, "tally"):
            self._count(msgspec.msgpack.decode(value, type=Tally))

    def add(self, tally: Tally) -> None:
        """Tallies may come in any order and any number of times."""
        key = f"tally/{tally.hour:08d}/{tally.partition}"
        stored = self._store.get(key)
        old = msgspec.msgpack.decode(stored, type=Tally) if stored else None
        if tally.hour // 24 < self._first_day or (old and old.offset > tally.offset):
            return
        self._store.put(key, msgspec.msgpack.encode(tally))
        if old:
            learning = difference(tally.learning, old.learning)
            tally = replace(tally, learning=learning, accounts=difference(tally.accounts, old.accounts))
        self._count(tally)

    def update(self, config: Config, control: Control, now_ms: int) -> list[PolicyRecord]:
        """One bandit update, whose snapshot takes the next number."""
        records = self._day_records(now_ms)
        state = self._state
        learner, snapshot = learn(state.learner, self._hours, config, control, now_ms)
        rules, snapshot = evolve(state.rules, self._hours, config, control, snapshot, now_ms)
        last = state.versions[-1][0] if state.versions else 0
        snapshot = replace(snapshot, version=last + 1, time_ms=now_ms)
        update = Update(count=state.updates + 1, time_ms=now_ms)
        if control.mode == "frozen":
            update = replace(update, unpublished=snapshot)
        else:
            same_hour = state.versions and state.versions[-1][1] // HOUR_MS == now_ms // HOUR_MS
            snapshot = replace(snapshot, earlier_changes=state.hour_changes if same_hour else ())
            changes = (*snapshot.earlier_changes, *((snapshot.version, text) for text in snapshot.changes))
            state = replace(state, hour_changes=changes[-MAX_EARLIER_CHANGES:])
            kept = _kept((*state.versions, (snapshot.version, now_ms)), now_ms)
            records.append(PolicyRecord(f"version/{snapshot.version}", msgspec.json.encode(snapshot)))
            records += [
                PolicyRecord(f"version/{old}", None) for old, _ in sorted({*state.versions} - {*kept})
            ]
            state = replace(state, learner=learner, rules=rules, versions=kept)
        self._state = replace(state, updates=update.count)
        self._store.put("publisher", msgspec.json.encode(self._state))
        return [*records, PolicyRecord("update", msgspec.json.encode(update))]

    def succeed(self, versions: Iterable[Snapshot], days: Iterable[int], updates: int, now_ms: int) -> None:
        """Makes an empty publisher go on from another's records: it numbers after them, and retires them."""
        kept = tuple(sorted((snapshot.version, snapshot.time_ms) for snapshot in versions))
        self._state = _State(updates=updates, versions=kept, days=tuple(days))
        self._store.put("publisher", msgspec.json.encode(self._state))
        self._forget_before(now_ms // DAY_MS - TALLY_DAYS)

    def _count(self, tally: Tally) -> None:
        day = tally.hour // 24
        if day >= self._first_day:
            learning = dict(self._hours.get(tally.hour, {}))  # the learner knows a changed hour by identity
            add(learning, tally.learning)
            self._hours[tally.hour] = learning
            add(self._days.setdefault(day, {}), tally.accounts)
            self._changed_days.add(day)

    def _day_records(self, now_ms: int) -> list[PolicyRecord]:
        today = now_ms // DAY_MS
        totals = [
            DayTotals(day=day, time_ms=now_ms, accounts=within_size(self._days[day]))
            for day in self._changed_days
        ]
        records = [PolicyRecord(f"day/{total.day}", msgspec.json.encode(total)) for total in totals]
        days = sorted({*self._state.days, *self._changed_days})
        records += [PolicyRecord(f"day/{day}", None) for day in days if day < today - LEDGER_DAYS]
        self._state = replace(self._state, days=tuple(day for day in days if day >= today - LEDGER_DAYS))
        self._changed_days.clear()
        self._forget_before(today - TALLY_DAYS)
        return records

    def _forget_before(self, first_day: int) -> None:
        """Whole days go at once, so that a late tally can never replace a day's totals with a part."""
        if first_day <= self._first_day:
            return
        self._first_day = first_day
        self._store.put("first-day", b"%d" % first_day)
        for key in [key for key, _ in self._store.scan("tally/", f"tally/{first_day * 24:08d}")]:
            self._store.delete(key)
        self._hours = {hour: counts for hour, counts in self._hours.items() if hour // 24 >= first_day}
        self._days = {day: counts for day, counts in self._days.items() if day >= first_day}


def _kept(versions: tuple[tuple[int, int], ...], now_ms: int) -> tuple[tuple[int, int], ...]:
    """Every recent version, and the last of each hour for a week."""
    recent = {entry for entry in versions[-MAX_RECENT_VERSIONS:] if now_ms - entry[1] <= EVERY_VERSION_MS}
    hourly = {entry[1] // HOUR_MS: entry for entry in versions if now_ms - entry[1] <= HOURLY_VERSION_MS}
    return tuple(sorted(recent | {*hourly.values()}))
