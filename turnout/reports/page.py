"""A report's layout, as Markdown or for a terminal. Every string is text: none is ever read as markup."""

import html
import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

_CONTROLS = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")
_MARKUP = re.compile(r"[\\`*\[\]|~#]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.", re.IGNORECASE)
_FIGURE = re.compile(r"-?\$?[\d,.]+(%| ms| s)?|-")


class Heading(NamedTuple):
    text: str
    level: int = 2


class Table(NamedTuple):
    columns: Sequence[str]
    rows: Sequence[Sequence[str]]


class Bullets(NamedTuple):
    items: Sequence[str]


Block = Heading | Table | Bullets | str


def markdown(page: Iterable[Block]) -> str:
    return _rendered(
        page, lambda text: html.escape(_MARKUP.sub(r"\\\g<0>", printable(text)), quote=False), "|"
    )


def plain_text(page: Iterable[Block]) -> str:
    return _rendered(page, printable, "")


def printable(text: str) -> str:
    """Without the characters that steer a terminal, break a line or reverse the text."""
    return _CONTROLS.sub(" ", text)


def dollars(usd: float) -> str:
    """To the cent, and finer where cents would hide the amount."""
    places = 2 if usd == 0 or abs(usd) >= 1 else 4 if abs(usd) >= 0.001 else 6
    return f"{'-' if usd < 0 else ''}${abs(usd):,.{places}f}"


def percent(share: float | None) -> str:
    return "-" if share is None else f"{share:.1%}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def _rendered(page: Iterable[Block], escape: Callable[[str], str], bar: str) -> str:
    parts = []
    for block in page:
        match block:
            case Heading(text, level):
                parts.append(f"{'#' * level} {escape(text)}" if bar else escape(text).upper())
            case Bullets(items):
                parts.append("\n".join(f"- {escape(item)}" for item in items))
            case Table(columns, rows):
                parts.append(_table([[escape(cell) for cell in row] for row in (columns, *rows)], bar))
            case str():
                parts.append(escape(block))
    return "\n\n".join(filter(None, parts)) + "\n"


def _table(cells: list[list[str]], bar: str) -> str:
    columns = []
    for name, *values in zip(*cells, strict=True):
        width = max(3, *map(_width, (name, *values)))
        figures = bool(values) and all(_FIGURE.fullmatch(value) for value in values)
        rule = "-" * (width - 1) + (":" if figures and bar else "-")
        padding = [(cell, " " * (width - _width(cell))) for cell in (name, rule, *values)]
        columns.append([pad + cell if figures else cell + pad for cell, pad in padding])
    lines = zip(*columns, strict=True)
    return "\n".join(f"| {' | '.join(line)} |" if bar else "  ".join(line).rstrip() for line in lines)


def _width(text: str) -> int:
    return sum(2 if unicodedata.east_asian_width(char) in "WF" else 1 for char in text)
