"""What the two kinds of lane do with their records. Both only carry things to and from the core."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import product
from typing import Protocol

import msgspec

from turnout.config.load import Config
from turnout.domain.errors import Refused
from turnout.domain.events import Outcome, Tally, TraceEvent
from turnout.domain.ids import DEFAULT_APPLICATION, Keyring, scoped, trace_parts
from turnout.domain.times import HOUR_MS
from turnout.pipeline.driver import Driver, Rejected, SetAside
from turnout.pipeline.partition import Effect, Partition
from turnout.pipeline.publisher import Publisher
from turnout.pipeline.store import Store
from turnout.state.control import Control
from turnout_streams.kafka.intake import Input, dead_letter, rekeyed, tally_of, trace_events
from turnout_streams.kafka.topics import Message, message_for, partition_of

MAX_UPDATE_DELAY_MS = 3000
"""Partitions publish their tallies on the interval's beat, and the learner follows up to this much later."""


@dataclass
class Surroundings:
    """What all of a worker's lanes know. The functions give the values in force."""

    partitions: int
    keyring: Keyring
    config: Callable[[], Config]
    control: Callable[[], Control]
    watermark_ms: Callable[[], int]

    @property
    def interval_ms(self) -> int:
        return max(1, round(self.config().settings.rule_engine.rule_update_interval_sec * 1000))


class Stage(Protocol):
    def take(self, record: Input, now_ms: int) -> list[Message]: ...

    def tick(self, now_ms: int, *, caught_up: bool, last: bool) -> list[Message]:
        """Does what is due. `last` is the tick before the lane is handed over."""


class Rebuild(msgspec.Struct, kw_only=True):
    """What `turnout rebuild` leaves in a join lane's otherwise empty state."""

    time_ms: int = 0
    first_hour: int = 0
    """Earlier hours are not wholly retained, so their tallies stand."""
    old_hours: list[int] | None = None
    """The hours whose tallies must be replaced, until they have been."""
    old_applications: tuple[str, ...] = (DEFAULT_APPLICATION,)


class Join:
    """Intake, join and fusion for one partition."""

    def __init__(self, number: int, store: Store, set_aside: SetAside, surroundings: Surroundings) -> None:
        self._number = number
        self._store = store
        self._around = surroundings
        self._feedback = surroundings.config().settings.feedback
        self._driver = Driver(set_aside, partition=Partition(number, store, self._feedback))
        self._rebuild = msgspec.json.decode(store.get("rebuild") or b"{}", type=Rebuild)
        self._last_arrival_us = int(store.get("last-arrival") or 0)
        self._beat = -1

    def take(self, record: Input, now_ms: int) -> list[Message]:
        passed_on: list[Message] = []
        results = self._driver.take(
            (record.topic, record.offset), self._own_events(record, passed_on), now_ms
        )
        return [*passed_on, *_messages(record, results, self._around.partitions)]

    def tick(self, now_ms: int, *, caught_up: bool, last: bool) -> list[Message]:
        watermark_ms = self._around.watermark_ms()
        effects = self._driver.advance(now_ms, watermark_ms)
        messages = [message_for(effect, self._around.partitions) for effect in effects]
        beat = now_ms // self._around.interval_ms
        # Half-rebuilt totals would teach the learner wrongly, and hand spent budgets back.
        rebuilding = self._rebuild.old_hours is not None and watermark_ms <= self._rebuild.time_ms
        if (beat != self._beat or last) and not rebuilding:
            self._beat = beat
            for tally in self._tallies(now_ms):
                key = f"{tally.hour}/{scoped(str(tally.partition), tally.application)}".encode()
                messages.append(Message("tallies", 0, key, msgspec.json.encode(tally)))
        return messages

    def outcome(self, trace_id: str) -> Outcome | None:
        return self._driver.outcome(trace_id)

    def _own_events(self, record: Input, passed_on: list[Message]) -> Iterator[TraceEvent]:
        """Those that this partition joins. What becomes of the others is added to `passed_on`."""
        # Records of one batch share a millisecond, and the later of two must be the latest signal.
        arrival_us = max(record.time_ms * 1000, self._last_arrival_us + 1)
        events = trace_events(record, self._around.keyring, arrival_us, self._feedback.join_window_sec)
        if record.topic == "feedback" and events:
            self._last_arrival_us = arrival_us + len(events) - 1
            self._store.put("last-arrival", b"%d" % self._last_arrival_us)
        for event in events:
            if partition_of(event.id, self._around.partitions) != self._number:
                passed_on.append(rekeyed(event, self._around.partitions))
            elif trace_parts(event.id).time_ms // HOUR_MS >= self._rebuild.first_hour:
                yield event
            elif record.time_ms > self._rebuild.time_ms:
                refused = Refused("too late: the trace is older than the last rebuild", code="too_late")
                passed_on.append(dead_letter(record, refused))

    def _tallies(self, now_ms: int) -> list[Tally]:
        tallies = self._driver.tallies(now_ms)
        if self._rebuild.old_hours is not None:
            old = {*product(self._rebuild.old_hours, self._rebuild.old_applications)}
            for hour, name in sorted(old - {(tally.hour, tally.application) for tally in tallies}):
                empty = Tally(
                    application=name,
                    partition=self._number,
                    hour=hour,
                    offset=now_ms,
                    learning={},
                    accounts={},
                )
                tallies.append(empty)
            self._rebuild.old_hours = None
            self._store.put("rebuild", msgspec.json.encode(self._rebuild))
        return tallies


class Learn:
    """Sums the tallies, and runs the bandit update on the beat, or at once after a warm start."""

    def __init__(self, store: Store, set_aside: SetAside, surroundings: Surroundings) -> None:
        self._store = store
        self._around = surroundings
        self._driver = Driver(set_aside, publisher=Publisher(store))

    def take(self, record: Input, now_ms: int) -> list[Message]:
        partitions = self._around.partitions
        tallies = (tally_of(each, partitions) for each in [record])
        return _messages(
            record, self._driver.take((record.topic, record.offset), tallies, now_ms), partitions
        )

    def tick(self, now_ms: int, *, caught_up: bool, last: bool) -> list[Message]:
        control, interval_ms = self._around.control(), self._around.interval_ms
        beat = (now_ms - min(MAX_UPDATE_DELAY_MS, interval_ms // 2)) // interval_ms
        starts = sorted(
            start.id for each in control.steerings.values() for start in each.warm_starts.values()
        )
        occasion = msgspec.json.encode([beat, starts])
        if last or not caught_up or occasion == self._store.get("occasion"):
            return []
        self._store.put("occasion", occasion)
        records = self._driver.update(self._around.config(), control, now_ms)
        return [Message("policy", 0, key.encode(), value) for key, value in records]


def _messages(record: Input, results: list[Effect | Rejected], partitions: int) -> list[Message]:
    return [
        dead_letter(record, each.refused) if isinstance(each, Rejected) else message_for(each, partitions)
        for each in results
    ]
