"""Every answer that has been paid for, written down as it arrives, so that no run asks for it again."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

import msgspec
from filelock import FileLock, Timeout

from turnout.domain.errors import TurnoutError
from turnout.domain.events import SCHEMA_VERSION, Event, Usage


class Said(Event, frozen=True, kw_only=True):
    key: str
    """A hash of the request and the model."""
    model: str
    text: str
    usage: Usage


class Journal:
    def __init__(self, path: Path, file: BinaryIO) -> None:
        self.path = path
        self.answers: dict[str, Said] = {}
        self._file = file
        file.seek(0)
        for line in file:
            with suppress(ValueError):  # a crash may have cut a line short
                said = msgspec.json.decode(line, type=Said)
                if said.schema_version > SCHEMA_VERSION:
                    raise TurnoutError(f"{path} has format {said.schema_version}: upgrade Turnout to read it")
                self.answers[said.key] = said

    def add(self, said: Said) -> None:
        self._file.write(b"\n" + msgspec.json.encode(said))
        self._file.flush()
        os.fsync(self._file.fileno())
        self.answers[said.key] = said


@contextmanager
def journal_for(out: Path) -> Iterator[Journal]:
    path = out.with_name(f"{out.name}.answers")
    path.touch(mode=0o600)
    try:
        with FileLock(out.with_name(f".{out.name}.lock"), timeout=0), path.open("a+b") as file:
            yield Journal(path, file)
    except Timeout:
        raise TurnoutError(f"another calibration is writing {out}") from None
    finally:
        if path.stat().st_size == 0:
            path.unlink()
