"""A partition's totals by hour and application: always the sum over its traces, so nothing counts twice."""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple, Self

import msgspec

from turnout.domain.events import Outcome, Tally
from turnout.domain.ids import scoped, trace_parts, unscoped
from turnout.domain.tally import Counts, add
from turnout.domain.times import HOUR_MS
from turnout.feedback.episode import step_of
from turnout.feedback.fusion import fuse
from turnout.feedback.trace import Step, Trace
from turnout.learning.audits_evidence import audit_evidence
from turnout.learning.evidence import evidence
from turnout.learning.rules_evidence import rule_evidence
from turnout.pipeline.accounts import accounts, unjoined
from turnout.pipeline.bounded import learning_within_size, within_size
from turnout.pipeline.store import Store, under

MAX_UNPOSTED = 2000
ROWS_VERSION = 2
"""Raise it when `evidence` or `accounts` changes its rows: the open hours are then counted again."""


class _Page(msgspec.Struct, kw_only=True):
    """A stored page with another `rows_version` only says that its traces must be counted again."""

    rows_version: int = 0
    offset: int = -1
    learning: Counts = {}
    accounts: Counts = {}


class _Place(NamedTuple):
    hour: int
    application: str

    @classmethod
    def of(cls, trace: Trace) -> Self:
        return cls(trace_parts(trace.id).time_ms // HOUR_MS, trace.application)

    @property
    def key(self) -> str:
        return f"hour/{scoped(str(self.hour), self.application)}"


class Books:
    def __init__(
        self, partition: int, store: Store, first_open_hour: int, traces_of: Callable[[int], Iterable[Trace]]
    ) -> None:
        self._partition = partition
        self._store = store
        self._hours: dict[int, dict[str, _Page]] = {}
        for key, value in under(store, "hour"):
            number, application = unscoped(key.removeprefix("hour/"))
            self._hours.setdefault(int(number), {})[application] = msgspec.msgpack.decode(value, type=_Page)
        open_hours = [hour for hour in self._hours if hour >= first_open_hour]
        for hour in open_hours:
            self._recount(self._hours[hour], traces_of(hour))
        # A crash may have lost the last tallies on their way out.
        self._unpublished = {_Place(hour, name) for hour in open_hours for name in self._hours[hour]}
        self._unposted: dict[str, tuple[Trace | None, Trace]] = {}

    def hours(self) -> list[int]:
        return sorted(self._hours)

    def is_published(self, hour: int) -> bool:
        return all(place.hour != hour for place in self._unpublished)

    def touch(self, trace: Trace) -> None:
        """Call before a trace is written, so that a saved page never lags behind its traces."""
        place = _Place.of(trace)
        self._unpublished.add(place)
        pages = self._hours.setdefault(place.hour, {})
        page = pages.get(place.application)
        if page is None or page.rows_version:
            page = pages.setdefault(place.application, _Page())
            page.rows_version = 0
            self._store.put(place.key, msgspec.msgpack.encode(_Page(offset=page.offset)))

    def change(self, old: Trace | None, new: Trace) -> None:
        """Posting waits a little, so that a request and its response are counted in one go."""
        posted, _ = self._unposted.get(new.id, (old, new))
        self._unposted[new.id] = posted, new
        if len(self._unposted) >= MAX_UNPOSTED:
            self._post_changes()

    def publish(self, offset: int) -> Iterator[Tally]:
        self._post_changes()
        for place in sorted(self._unpublished):
            page = self._page(place)
            page.rows_version, page.offset = ROWS_VERSION, max(offset, page.offset + 1)
            self._store.put(place.key, msgspec.msgpack.encode(page))
            yield Tally(
                application=place.application,
                partition=self._partition,
                hour=place.hour,
                offset=page.offset,
                learning=learning_within_size(page.learning),
                accounts=within_size(page.accounts),
            )
        self._unpublished.clear()

    def close(self, hour: int) -> None:
        """Call only for an hour that is published."""
        for application in self._hours.pop(hour):
            self._store.delete(_Place(hour, application).key)

    def _page(self, place: _Place) -> _Page:
        return self._hours[place.hour][place.application]

    def _recount(self, pages: dict[str, _Page], traces: Iterable[Trace]) -> None:
        stale = {
            name: _Page(offset=page.offset)
            for name, page in pages.items()
            if page.rows_version != ROWS_VERSION
        }
        for trace in traces if stale else ():
            if trace.application in stale:
                _post(stale[trace.application], trace, 1)
        pages |= stale

    def _post_changes(self) -> None:
        for old, new in self._unposted.values():
            if old is not None:
                _post(self._page(_Place.of(old)), old, -1)
            _post(self._page(_Place.of(new)), new, 1)
        self._unposted.clear()


def learning_rows(outcome: Outcome, later: Iterable[Step] = ()) -> Counts:
    """`later` are the other steps of the episode that it begins."""
    first = step_of(outcome)
    steps = [first, *later] if first else []
    alone = len(steps) == 1 and outcome.request.episode == outcome.id
    return evidence(outcome, steps) | rule_evidence(outcome, steps) | audit_evidence(outcome, alone=alone)


def _post(page: _Page, trace: Trace, sign: int) -> None:
    if outcome := fuse(trace):
        add(page.learning, learning_rows(outcome, trace.steps.values()), sign)
        add(page.accounts, accounts(outcome), sign)
    elif trace.response or trace.gap or trace.signals:
        add(page.accounts, unjoined(trace.response, trace.gap), sign)
