"""How the critic's process reads a `data_dir` and leaves its records there, with or without a gateway."""

import secrets
from collections.abc import Iterator
from contextlib import closing, suppress
from itertools import islice
from pathlib import Path

import msgspec
from boltons.fileutils import atomic_save

from turnout.domain.events import Outcome
from turnout.domain.ids import scoped
from turnout.state.control import read_commands
from turnout.state.critic_runs import CriticRun, Verdict
from turnout_streams.embedded.database import FILE_NAME, Database
from turnout_streams.outcomes import owner_of

FOLDER = "critic"
VERSION_1_FILE = "critic.json"
"""It held the run and `default`'s verdict together."""


def retained_outcomes(data_dir: Path, application: str, most: int) -> Iterator[Outcome]:
    """The application's newest `most` rated or audited outcomes, oldest first."""
    if (data_dir / FILE_NAME).exists():
        with (
            closing(Database(data_dir, read_only=True)) as database,
            closing(database["outcomes"].values_newest_first()) as newest,
        ):
            stored = list(islice((value for value in newest if owner_of(value) == application), most))
        yield from map(msgspec.json.Decoder(Outcome).decode, reversed(stored))


def write_record(data_dir: Path, record: CriticRun | Verdict) -> None:
    name = "run" if isinstance(record, CriticRun) else scoped("verdict", record.application)
    (data_dir / FOLDER).mkdir(exist_ok=True)
    draft = f"{secrets.token_hex(4)}.new"
    with atomic_save(str(data_dir / FOLDER / f"{name}.json"), part_file=draft) as file:
        assert file is not None
        file.write(msgspec.json.encode(record))


def record_files(data_dir: Path) -> list[Path]:
    """The oldest format first."""
    return [*data_dir.glob(VERSION_1_FILE), *sorted(data_dir.glob(f"{FOLDER}/*.json"))]


class CriticRecords:
    def __init__(self, data_dir: Path) -> None:
        self._data_dir = data_dir
        self._seen: dict[Path, tuple[int, int]] = {}

    def news(self) -> list[bytes]:
        """The commands written since the last call, but for a damaged one, which the next run replaces."""
        commands = []
        for path in record_files(self._data_dir):
            with suppress(OSError, ValueError, LookupError):
                stat = path.stat()
                if self._seen.get(path) != (written := (stat.st_ino, stat.st_mtime_ns)):
                    self._seen[path], raw = written, path.read_bytes()
                    if isinstance(read_commands(raw)[0], CriticRun | Verdict):
                        commands.append(raw)
        return commands
