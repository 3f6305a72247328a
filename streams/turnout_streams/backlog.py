"""The bounded queue between a gateway's requests and the event log."""

import os
import threading
from collections import deque
from collections.abc import Sequence

from msgspec.structs import replace

from turnout.domain.events import Gap, RequestEvent, ResponseEvent, Stay, Task
from turnout.domain.ids import NO_SESSION, NONCE_BYTES, Keyring, trace_parts

MAX_BACKLOG_EVENTS = 50_000

Outgoing = RequestEvent | ResponseEvent | Stay | Task | Gap


class Backlog:
    """When it is full, new events are dropped and counted, and a `Gap` later tells the ledger of them."""

    def __init__(self, keyring: Keyring, limit: int = MAX_BACKLOG_EVENTS) -> None:
        self.dropped_events = 0
        self._keyring = keyring
        self._limit = limit
        self._events: deque[Outgoing] = deque()
        self._gaps: dict[str, Gap] = {}
        """By application."""
        self._lock = threading.Lock()

    def __len__(self) -> int:
        return len(self._events) + len(self._gaps)

    def add(self, event: RequestEvent | ResponseEvent | Stay | Task) -> None:
        if len(self._events) < self._limit:
            self._events.append(event)
            return
        with self._lock:
            self.dropped_events += 1
            if not isinstance(event, Stay | Task):
                gap = self._gaps.get(event.application) or self._new_gap(event)
                cost_usd = event.cost_usd if isinstance(event, ResponseEvent) else 0.0
                self._gaps[event.application] = replace(
                    gap, events=gap.events + 1, cost_usd=gap.cost_usd + cost_usd
                )

    def take(self, most: int) -> list[Outgoing]:
        """The oldest events. Only one thread takes."""
        taken = [self._events.popleft() for _ in range(min(most, len(self._events)))]
        with self._lock:
            if not self._events:
                taken += self._gaps.values()
                self._gaps.clear()
        return taken

    def give_back(self, events: Sequence[Outgoing]) -> None:
        """Puts what could not be written at the front again."""
        self._events.extendleft(reversed(events))

    def _new_gap(self, first: RequestEvent | ResponseEvent) -> Gap:
        trace_id = self._keyring.new_trace_id(
            trace_parts(first.id).time_ms, NO_SESSION, os.urandom(NONCE_BYTES)
        )
        return Gap(id=trace_id, application=first.application, events=0, cost_usd=0.0)
