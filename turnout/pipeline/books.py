"""A partition's totals by hour. They are always the sum over its stored traces, so nothing counts twice."""

from collections.abc import Iterable, Iterator

import msgspec

from turnout.domain.events import Tally
from turnout.domain.ids import trace_parts
from turnout.domain.tally import Counts, add
from turnout.domain.times import HOUR_MS
from turnout.feedback.fusion import fuse
from turnout.feedback.trace import Trace
from turnout.learning.evidence import evidence
from turnout.learning.rules_evidence import rule_evidence
from turnout.pipeline.accounts import accounts, unjoined
from turnout.pipeline.bounded import within_size
from turnout.pipeline.store import Store, under

MAX_UNPOSTED = 2000
ROWS_VERSION = 1
"""Raise it when `evidence` or `accounts` changes its rows: the open hours are then counted again."""


class _Page(msgspec.Struct, kw_only=True):
    """One hour. A stored page with a `rows_version` of 0 only says that its traces must be counted again."""

    rows_version: int = 0
    offset: int = -1
    learning: Counts = {}
    accounts: Counts = {}


class Books:
    def __init__(self, partition: int, store: Store) -> None:
        self._partition = partition
        self._store = store
        self._pages = {
            int(key.removeprefix("hour/")): msgspec.msgpack.decode(value, type=_Page)
            for key, value in under(store, "hour")
        }
        self._unpublished = set(self._pages)  # a crash may have lost the last tallies on their way out
        self._unposted: dict[str, tuple[Trace | None, Trace]] = {}

    def hours(self) -> list[int]:
        return sorted(self._pages)

    def is_saved(self, hour: int) -> bool:
        return self._pages[hour].rows_version == ROWS_VERSION

    def is_published(self, hour: int) -> bool:
        return hour not in self._unpublished

    def recount(self, hour: int, traces: Iterable[Trace]) -> None:
        page = self._pages[hour] = _Page(offset=self._pages[hour].offset)
        for trace in traces:
            _post(page, trace, 1)

    def touch(self, trace_id: str) -> None:
        """Call before a trace is written, so that a saved page never lags behind its traces."""
        hour = trace_parts(trace_id).time_ms // HOUR_MS
        self._unpublished.add(hour)
        page = self._pages.get(hour)
        if page is None or page.rows_version:
            page = self._pages.setdefault(hour, _Page())
            page.rows_version = 0
            self._store.put(f"hour/{hour}", msgspec.msgpack.encode(_Page(offset=page.offset)))

    def change(self, old: Trace | None, new: Trace) -> None:
        """Posting waits a little, so that a request and its response are counted in one go."""
        posted, _ = self._unposted.get(new.id, (old, new))
        self._unposted[new.id] = posted, new
        if len(self._unposted) >= MAX_UNPOSTED:
            self._post_changes()

    def publish(self, offset: int) -> Iterator[Tally]:
        self._post_changes()
        for hour in sorted(self._unpublished):
            page = self._pages[hour]
            page.rows_version, page.offset = ROWS_VERSION, max(offset, page.offset + 1)
            self._store.put(f"hour/{hour}", msgspec.msgpack.encode(page))
            yield Tally(
                partition=self._partition,
                hour=hour,
                offset=page.offset,
                learning=dict(page.learning),
                accounts=within_size(page.accounts),
            )
        self._unpublished.clear()

    def close(self, hour: int) -> None:
        self._store.delete(f"hour/{hour}")
        self._unpublished.discard(hour)
        del self._pages[hour]

    def _post_changes(self) -> None:
        for trace_id, (old, new) in self._unposted.items():
            page = self._pages[trace_parts(trace_id).time_ms // HOUR_MS]
            if old is not None:
                _post(page, old, -1)
            _post(page, new, 1)
        self._unposted.clear()


def _post(page: _Page, trace: Trace, sign: int) -> None:
    if outcome := fuse(trace):
        add(page.learning, evidence(outcome), sign)
        add(page.learning, rule_evidence(outcome), sign)
        add(page.accounts, accounts(outcome), sign)
    else:
        add(page.accounts, unjoined(trace.response, trace.gap), sign)
