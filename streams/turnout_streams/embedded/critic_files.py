"""How the critic's process reads a `data_dir` and leaves its record there, with or without a gateway."""

import os
import secrets
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path

import msgspec

from turnout.domain.events import Outcome
from turnout.state.critic_runs import CriticRun
from turnout_streams.embedded.database import FILE_NAME, Database

RECORD_FILE = "critic.json"


def retained_outcomes(data_dir: Path, most: int) -> Iterator[Outcome]:
    """The newest `most` rated outcomes, oldest first."""
    if (data_dir / FILE_NAME).exists():
        with closing(Database(data_dir, read_only=True)) as database:
            stored = database["outcomes"].last_values(most)
        yield from map(msgspec.json.Decoder(Outcome).decode, stored)


def write_record(data_dir: Path, run: CriticRun) -> None:
    """Whole or not at all."""
    draft = data_dir / f"{RECORD_FILE}.{secrets.token_hex(4)}.new"
    try:
        with draft.open("wb") as file:
            file.write(msgspec.json.encode(run))
            file.flush()
            os.fsync(file.fileno())
        draft.replace(data_dir / RECORD_FILE)
    finally:
        draft.unlink(missing_ok=True)


def read_record(data_dir: Path) -> CriticRun | None:
    """None also for a damaged file, which must not stop a gateway: the next run replaces it."""
    with suppress(OSError, ValueError):
        return msgspec.json.decode((data_dir / RECORD_FILE).read_bytes(), type=CriticRun)
    return None
