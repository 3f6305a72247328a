"""The pipeline's last stage: it sums the partitions' tallies, and has each application learn from its own."""

import msgspec
from msgspec.structs import replace

from turnout.config.load import Config
from turnout.domain.events import Tally
from turnout.domain.ids import scoped, unscoped
from turnout.domain.tally import difference
from turnout.domain.times import DAY_MS
from turnout.pipeline import version_1
from turnout.pipeline.application_publisher import ApplicationPublisher, PublisherState, state_after
from turnout.pipeline.store import Store, under
from turnout.policy.records import TALLY_DAYS, PolicyRecord
from turnout.rules.in_force import rules_in_force
from turnout.state.control import Control
from turnout.state.shared import SharedState

_STATE = "publisher"


class Publisher:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._first_day = int(store.get("first-day") or 0)
        self._applications: dict[str, ApplicationPublisher] = {}
        for key, value in store.scan(_STATE, f"{_STATE}~"):
            name, state = (
                unscoped(key)[1],
                version_1.current_state(msgspec.json.decode(value, type=PublisherState)),
            )
            self._applications[name] = ApplicationPublisher(name, state)
        for _, value in under(store, "tally"):
            tally = _read_tally(value)
            self._of(tally.application).count(tally)

    def add(self, tally: Tally) -> None:
        """Tallies may come in any order and any number of times."""
        key = f"tally/{tally.hour:08d}/{scoped(str(tally.partition), tally.application)}"
        stored, tally = self._store.get(key), version_1.current_tally(tally)
        old = _read_tally(stored) if stored else None
        if tally.hour // 24 < self._first_day or (old and old.offset > tally.offset):
            return
        self._store.put(key, msgspec.msgpack.encode(tally))
        if old:
            learning = difference(tally.learning, old.learning)
            tally = replace(tally, learning=learning, accounts=difference(tally.accounts, old.accounts))
        self._of(tally.application).count(tally)

    def update(self, config: Config, control: Control, now_ms: int) -> list[PolicyRecord]:
        """One update of every application. One that has left the config only keeps its books."""
        records = [record for each in self._applications.values() for record in each.day_records(now_ms)]
        self._forget_before(now_ms // DAY_MS - TALLY_DAYS)
        for name in sorted(self._applications.keys() - config.applications.keys()):
            records += self._applications[name].retired(control.of(name), now_ms)
        rules = rules_in_force(config, control.rules)
        for name, application in reversed([*config.applications.items()]):  # `default` ends the round
            records += self._of(name).update(application, control.of(name), rules, now_ms)
        for name, each in self._applications.items():
            self._store.put(scoped(_STATE, name), msgspec.json.encode(each.state))
        return records

    def succeed(self, published: SharedState, now_ms: int) -> None:
        """Makes an empty publisher go on from the records of another."""
        for name, log in published.logs().items():
            state = state_after(filter(None, map(log.version, log.versions())), log.days(), log.update.count)
            self._applications[name] = ApplicationPublisher(name, state)
            self._store.put(scoped(_STATE, name), msgspec.json.encode(state))
        self._forget_before(now_ms // DAY_MS - TALLY_DAYS)

    def _of(self, name: str) -> ApplicationPublisher:
        if name not in self._applications:
            self._applications[name] = ApplicationPublisher(name, PublisherState())
        return self._applications[name]

    def _forget_before(self, first_day: int) -> None:
        """Whole days go at once, so that a late tally can never replace a day's totals with a part."""
        if first_day <= self._first_day:
            return
        self._first_day = first_day
        self._store.put("first-day", b"%d" % first_day)
        for key in [key for key, _ in self._store.scan("tally/", f"tally/{first_day * 24:08d}")]:
            self._store.delete(key)
        for each in self._applications.values():
            each.forget_before(first_day)


def _read_tally(stored: bytes) -> Tally:
    return version_1.current_tally(msgspec.msgpack.decode(stored, type=Tally))
