"""Reads the learning rows of format version 1, which were filed under a letter and fixed-width hashes."""

from turnout.domain import learning_rows as rows
from turnout.domain.ids import group_tag
from turnout.domain.tally import SEPARATOR, Counts, add, key_of, row

_RENAMED = {
    "rules-total": rows.AllFirings,
    "rules-rule": rows.Firings,
    "rules-length": rows.Lengths,
    "rules-match": rows.Matches,
    "requests": rows.Requests,
    "block": rows.Block,
}
_OF_A_MODEL = {"B": rows.Sides, "W": rows.Surprise, "A": rows.Served}
_SOURCES = {"L": rows.LIVE, "J": rows.JUDGED}


def learning_counts(old: Counts) -> Counts:
    """Raises `LookupError` for a row that version 1 never wrote."""
    counts: Counts = {}
    for key, values in old.items():
        kind, *labels = key.split(SEPARATOR)
        if kind == "traffic":
            add(counts, row(rows.Arrivals(sum(values)), *labels))
            for band, requests in enumerate(values):
                add(counts, row(rows.Sizes(requests), group_tag(tuple(labels)), str(band)))
        else:
            add(counts, {_key(kind, labels): values})
    return counts


def _key(kind: str, labels: list[str]) -> str:
    if kind in _RENAMED:
        return key_of(_RENAMED[kind], *labels)
    if kind == "signal":
        return key_of(rows.Implicit, *labels) if labels else key_of(rows.Results)
    letter, between, model = kind[0], kind[1:-4], kind[-4:]
    if letter in _SOURCES:
        return key_of(rows.Cell, _SOURCES[letter], between, model)
    if letter == "S":
        return key_of(rows.Spread, _SOURCES[between], model)
    return key_of(rows.Overlap, between, model) if letter == "P" else key_of(_OF_A_MODEL[letter], model)
