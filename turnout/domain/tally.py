"""Arithmetic on `Counts`. They are integers, so any order of adding gives the same totals."""

from collections.abc import Iterable, Iterator
from itertools import zip_longest

Counts = dict[str, list[int]]
"""Rows of integers that add up, each under a key from `row_key`."""

_SEPARATOR = "\x1f"  # no label holds a control character


def row_key(kind: str, *labels: str) -> str:
    return _SEPARATOR.join((kind, *labels))


def rows(counts: Counts, kind: str) -> Iterator[tuple[list[str], list[int]]]:
    """The labels and the values of each row of one kind."""
    prefix = kind + _SEPARATOR
    for key, values in counts.items():
        if key == kind or key.startswith(prefix):
            yield key.split(_SEPARATOR)[1:], values


def add(total: Counts, part: Counts, sign: int = 1) -> None:
    """Adds in place. Rows are replaced, never changed, so a shallow copy of `total` stays as it was."""
    for key, values in part.items():
        row = [old + sign * new for old, new in zip_longest(total.get(key, ()), values, fillvalue=0)]
        if any(row):
            total[key] = row
        else:
            total.pop(key, None)


def difference(new: Counts, old: Counts) -> Counts:
    """What to add to `old` to make `new`. It is quick where most rows are the same."""
    change = {key: row for key, row in new.items() if old.get(key) != row}
    add(change, {key: row for key, row in old.items() if new.get(key) != row}, -1)
    return change


def summed(parts: Iterable[Counts]) -> Counts:
    total: Counts = {}
    for part in parts:
        add(total, part)
    return total
