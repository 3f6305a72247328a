"""Graded outcomes: the file that `replay` and `warm-start` read."""

import gzip
import hashlib
import io
import zlib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import msgspec
from msgspec import Meta

from turnout.domain.errors import ConfigError
from turnout.domain.events import Usage
from turnout.domain.names import likely_mend

MAX_LINE_CHARS = 16 * 1024 * 1024
_GZIP_MAGIC = b"\x1f\x8b"

Tokens = Annotated[int, Meta(ge=0, le=100_000_000)]


class Grade(msgspec.Struct, frozen=True, kw_only=True):
    quality: Annotated[float, Meta(ge=0, le=1)]
    input_tokens: Tokens
    output_tokens: Tokens

    @property
    def usage(self) -> Usage:
        return Usage(input_tokens=self.input_tokens, output_tokens=self.output_tokens)


class GradedRow(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    id: str | int
    prompt: str
    intent: str | None = None
    system: str = ""
    outcomes: Annotated[dict[str, Grade], Meta(min_length=1)]


def read_rows(path: Path, needed: Sequence[str] = ()) -> list[GradedRow]:
    try:
        with path.open("rb") as file:
            return list(parse_rows(file, str(path), needed))
    except OSError as error:
        raise ConfigError(f"{path}: {error.strerror}") from None


def parse_rows(file: io.BufferedReader, name: str, needed: Sequence[str] = ()) -> Iterator[GradedRow]:
    """JSON Lines, plain or gzipped. Every row must grade the `needed` models, or `ConfigError` is raised."""
    decode = msgspec.json.Decoder(GradedRow, strict=False).decode
    row = None
    for number, line in _lines(file, name):
        try:
            row = decode(line)
        except (msgspec.DecodeError, RecursionError) as error:
            raise ConfigError(f"{name}, line {number}: {_problem(line, error)}") from None
        if missing := [model for model in needed if model not in row.outcomes]:
            mend = likely_mend(missing[0], row.outcomes)
            raise ConfigError(f"{name}, line {number}: outcomes: lacks the model {missing[0]!r}; {mend}")
        yield row
    if row is None:
        raise ConfigError(f"{name}: has no rows")


def _lines(file: io.BufferedReader, name: str) -> Iterator[tuple[int, str]]:
    number = 0
    stream = gzip.GzipFile(fileobj=file) if file.peek(2).startswith(_GZIP_MAGIC) else file
    try:
        with io.TextIOWrapper(stream, encoding="utf-8-sig", errors="surrogateescape") as text:
            while line := text.readline(MAX_LINE_CHARS + 1):
                number += 1
                if len(line) > MAX_LINE_CHARS:
                    raise ConfigError(f"{name}, line {number}: longer than {MAX_LINE_CHARS} characters")
                line.encode()  # the reader decodes ahead, so only this finds the line of a bad byte
                if line.strip():
                    yield number, line
    except UnicodeError:
        raise ConfigError(f"{name}, line {number}: not readable as text; save it as UTF-8") from None
    except (EOFError, zlib.error, gzip.BadGzipFile):
        raise ConfigError(f"{name}, line {number + 1}: the gzip data is damaged or cut short") from None


def _problem(line: str, error: Exception) -> str:
    if not isinstance(error, msgspec.ValidationError):
        return f"not one whole JSON object ({error}); write each request on a line of its own"
    problem, _, place = str(error).partition(" - at `$.")
    if place.startswith("outcomes[...]"):  # the library does not say which key of a mapping
        model = "..."
        with suppress(msgspec.DecodeError, RecursionError):
            for name, grade in msgspec.json.decode(line, type=_Loose).outcomes.items():
                model = repr(name)
                msgspec.json.decode(grade, type=Grade, strict=False)
        place = place.replace("...", model, 1)
    return f"{place[:-1]}: {problem}" if place else problem


class _Loose(msgspec.Struct):
    outcomes: dict[str, msgspec.Raw]


def source_of(rows: Sequence[GradedRow]) -> str:
    """The same for the same grades, however the file was saved or ordered."""
    digests = sorted(hashlib.sha256(msgspec.json.encode(row, order="sorted")).digest() for row in rows)
    return hashlib.sha256(b"".join(digests)).hexdigest()[:32]
