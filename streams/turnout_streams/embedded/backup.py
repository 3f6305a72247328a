"""Copies a `data_dir` that may be in use into a folder that a gateway can start from."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

from turnout.domain.errors import TurnoutError
from turnout_streams.embedded.critic_files import record_files
from turnout_streams.embedded.data_dir import SECRET_FILE
from turnout_streams.embedded.database import FILE_NAME, Database


def back_up(data_dir: Path, out: Path) -> list[Path]:
    """Gives the files written. `out` appears whole or not at all, and the raw log is left behind."""
    if not (data_dir / FILE_NAME).exists():
        raise TurnoutError(f"{data_dir} holds no {FILE_NAME}, so there is nothing to back up; check data_dir")
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise TurnoutError(f"{out} exists already; name a new or an empty folder")
    out.parent.mkdir(parents=True, exist_ok=True)
    # An empty folder may be a mounted volume, which cannot be renamed over. The database then moves in last.
    with TemporaryDirectory(prefix=".backup-", dir=out if out.exists() else out.parent) as scratch:
        draft = Path(scratch) / "draft"
        draft.mkdir(mode=0o700)
        _copy(data_dir, draft)
        if out.exists():
            for path in sorted(draft.iterdir(), key=lambda path: path.name == FILE_NAME):
                path.rename(out / path.name)
        else:
            draft.rename(out)
    return sorted(path for path in out.rglob("*") if path.is_file())


def _copy(data_dir: Path, draft: Path) -> None:
    for path in (*data_dir.glob(SECRET_FILE), *record_files(data_dir)):
        copy = draft / path.relative_to(data_dir)
        copy.parent.mkdir(exist_ok=True)
        shutil.copy(path, copy)
    try:
        with closing(Database(data_dir, read_only=True)) as database:
            database.copy_to(draft)
    except sqlite3.Error as error:
        raise TurnoutError(f"{data_dir / FILE_NAME} could not be copied: {error}") from error
    (draft / FILE_NAME).chmod(0o600)
