"""The sums over all hours, kept up to date at the cost of the hours that changed."""

from collections.abc import Mapping
from typing import NamedTuple

from turnout.domain.decay import decay
from turnout.domain.learning_rows import (
    Arrivals,
    Block,
    Cell,
    Implicit,
    Overlap,
    Requests,
    Results,
    Served,
    Sides,
    Sizes,
    Spread,
)
from turnout.domain.tally import Counts, add, difference, only
from turnout.domain.times import HOUR_MS
from turnout.learning.drift import Break

FULL_WEIGHT = 1000
_OF_A_MODEL = (Cell, Spread, Overlap)
_DECAYED = (*_OF_A_MODEL, Arrivals, Sizes, Sides, Results, Implicit)
_PLAIN = (Served, Block, Requests)


class _Entry(NamedTuple):
    counts: Counts
    weight: int
    breaks: tuple[Break, ...]


class History:
    """The sums are in integers, so they never depend on what was summed before."""

    def __init__(self) -> None:
        self.decayed: Counts = {}
        """Each hour counts `FULL_WEIGHT` times its decay. What a model did before its break is left out."""
        self.plain: Counts = {}
        self._entries: dict[int, _Entry] = {}

    def follow(self, hours: Mapping[int, Counts], breaks: Mapping[str, Break], now_ms: int) -> None:
        for hour in self._entries.keys() - hours.keys():
            self._post(hour, self._entries.pop(hour), -1)
        for hour, counts in hours.items():
            weight = round(FULL_WEIGHT * decay((now_ms // HOUR_MS - hour) * HOUR_MS))
            later = tuple(each for each in breaks.values() if each.time_ms // HOUR_MS >= hour)
            old = self._entries.get(hour)
            entry = self._entries[hour] = _Entry(counts, weight, later)
            alike = old is not None and (old.weight, old.breaks) == (weight, later)
            if old and alike and old.counts is counts:
                continue
            if old and alike and not later:
                entry = entry._replace(counts=difference(counts, old.counts))
            elif old:
                self._post(hour, old, -1)
            self._post(hour, entry, 1)

    def _post(self, hour: int, entry: _Entry, sign: int) -> None:
        rows = only(entry.counts, *_DECAYED)
        for each in entry.breaks:
            before = each.before if each.time_ms // HOUR_MS == hour else rows_of(rows, each.tag)
            add(rows, before, -1)
        add(self.decayed, rows, sign * entry.weight)
        add(self.plain, only(entry.counts, *_PLAIN), sign)


def rows_of(counts: Counts, tag: str) -> Counts:
    """The rows that say how good a model is. Their last label is its tag."""
    return {key: values for key, values in only(counts, *_OF_A_MODEL).items() if key.endswith(tag)}
