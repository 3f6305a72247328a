"""Keeps tallies small enough for one message, by merging the least of their rows."""

from collections import defaultdict
from collections.abc import Callable
from typing import Any

import msgspec

from turnout.domain.account_rows import OTHER, Answers, Loss, Shadow, Spend, Traffic
from turnout.domain.cells import UNSEEN, UNSEEN_PART
from turnout.domain.ids import kind_tag
from turnout.domain.learning_rows import Contrast, Decided, Demand, Pairs
from turnout.domain.tally import SEPARATOR, Counts, add, key_of, only, read

MAX_ACCOUNTS_BYTES = 690_000
"""As JSON, so that a day's totals fit in one Kafka message."""
MAX_LEARNING_BYTES = 2_000_000
_MERGES: tuple[tuple[type[Any], int, Callable[..., tuple[str, ...]]], ...] = (
    (Traffic, 80_000, lambda *labels: (OTHER, "fixed", "", "", "0", labels[-1])),
    (Answers, 100_000, lambda _, model, arm: (OTHER, model, arm)),
    (Shadow, 50_000, lambda _, model: (OTHER, model)),
    (Loss, 30_000, lambda _, cause: (OTHER, cause)),
    (Spend, 0, lambda key_name, _: (key_name, OTHER)),
)
"""In the order in which detail is given up: a kind, the bytes that it may always keep, and coarser labels."""


def within_size(counts: Counts) -> Counts:
    """A copy within `MAX_ACCOUNTS_BYTES`. Every sum stays exact, and so does each key's and model's spend."""
    counts = dict(counts)
    excess = len(msgspec.json.encode(counts)) - MAX_ACCOUNTS_BYTES
    for kind, reserved_bytes, coarser in _MERGES:
        if excess <= 0:
            break
        smallest_first = sorted((values, labels) for labels, values in read(counts, kind))
        spare = sum(_size(counts, key_of(kind, *labels)) for _, labels in smallest_first) - reserved_bytes
        for _, labels in smallest_first:
            if excess <= 0 or spare <= 0:
                break
            key, merged = key_of(kind, *labels), key_of(kind, *coarser(*labels))
            if key != merged:
                freed = _size(counts, key) + _size(counts, merged)
                add(counts, {merged: counts.pop(key)})
                freed -= _size(counts, merged)
                excess, spare = excess - freed, spare - freed
    return counts


def learning_within_size(counts: Counts) -> Counts:
    """A copy within `MAX_LEARNING_BYTES`. The least busy cells stay in the bill, and are compared no more."""
    counts, cells = dict(counts), defaultdict[tuple[str, ...], Counts](dict)
    excess = len(msgspec.json.encode(counts)) - MAX_LEARNING_BYTES
    for key, values in only(counts, Decided, Contrast, Pairs, Demand).items() if excess > 0 else ():
        cells[tuple(key.split(SEPARATOR)[1:-1])][key] = values
    for rows in sorted(cells.values(), key=lambda rows: (_episodes(rows), min(rows))):
        if excess <= 0:
            break
        excess -= sum(_size(counts, key) for key in rows)
        add(counts, rows, -1)
        for (baseline, *_), decided in read(rows, Decided):
            merged = key_of(Decided, baseline, kind_tag(UNSEEN), UNSEEN_PART, "")
            excess -= _size(counts, merged)
            add(counts, {merged: list(decided)})
            excess += _size(counts, merged)
    return counts


def _episodes(rows: Counts) -> int:
    return sum(values[0] for values in only(rows, Decided, Demand).values())


def _size(counts: Counts, key: str) -> int:
    return len(msgspec.json.encode({key: counts[key]})) - 1 if key in counts else 0
