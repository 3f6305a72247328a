"""The SQLite file: its format, and its tables as ordered maps."""

import sqlite3
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Literal, TypeVar, get_args

from turnout.domain.errors import TurnoutError

FORMAT_VERSION = 2
FILE_NAME = "turnout.sqlite3"
ROWS_A_STATEMENT = 400
CACHED_BYTES = 4 * 1024 * 1024
LAST_KEY = "\U0010ffff"

TableName = Literal["partition", "publisher", "outcomes", "policy", "control", "sessions"]
Item = TypeVar("Item")


class Table:
    """A `Store` whose writes wait for `flush`.

    Every SQLite call gives up the interpreter's lock, and a busy event loop is slow to hand it back. So
    reads are fetched ahead and cached, and writes go in a few large statements.
    """

    def __init__(self, connection: sqlite3.Connection, name: TableName) -> None:
        self._connection = connection
        self._name = f'"{name}"'
        self._unwritten: dict[str, bytes | None] = {}
        self._recent: dict[str, bytes | None] = {}
        self._older: dict[str, bytes | None] = {}
        self._recent_bytes = 0

    def get(self, key: str) -> bytes | None:
        for known in (self._unwritten, self._recent, self._older):
            if key in known:
                return known[key]
        self.fetch([key])
        return self._recent[key]

    def put(self, key: str, value: bytes) -> None:
        self._unwritten[key] = value

    def delete(self, key: str) -> None:
        self._unwritten[key] = None

    def scan(self, start: str = "", stop: str = LAST_KEY) -> Iterator[tuple[str, bytes]]:
        self.flush()
        query = f"SELECT key, value FROM {self._name} WHERE key >= ? AND key < ? ORDER BY key"
        with closing(self._connection.execute(query, (start, stop))) as rows:
            yield from rows

    def values_newest_first(self) -> Generator[bytes, None, None]:
        self.flush()
        with closing(self._connection.execute(f"SELECT value FROM {self._name} ORDER BY key DESC")) as rows:
            yield from (value for (value,) in rows)

    def delete_before(self, stop: str) -> None:
        """For a table that is only written and scanned, since `get` may still find what this deletes."""
        self._connection.execute(f"DELETE FROM {self._name} WHERE key < ?", (stop,))

    def fetch(self, keys: Iterable[str]) -> None:
        for some in _batches([key for key in {*keys} if key not in self._recent and key not in self._older]):
            query = f"SELECT key, value FROM {self._name} WHERE key IN ({','.join('?' * len(some))})"
            self._cache(dict.fromkeys(some) | dict(self._connection.execute(query, some).fetchall()))

    def flush(self) -> None:
        for rows in _batches([row for row in self._unwritten.items() if row[1] is not None]):
            query = f"REPLACE INTO {self._name} VALUES {','.join(['(?,?)'] * len(rows))}"
            self._connection.execute(query, [field for row in rows for field in row])
        for keys in _batches([key for key, value in self._unwritten.items() if value is None]):
            self._connection.execute(
                f"DELETE FROM {self._name} WHERE key IN ({','.join('?' * len(keys))})", keys
            )
        if self._recent or self._older:  # a table that is only written needs no cache
            self._cache(self._unwritten)
        self._unwritten = {}

    def _cache(self, entries: dict[str, bytes | None]) -> None:
        if self._recent_bytes > CACHED_BYTES:
            self._older, self._recent, self._recent_bytes = self._recent, {}, 0
        self._recent.update(entries)
        self._recent_bytes += sum(150 + len(value or b"") for value in entries.values())


class Database:
    """Raises `TurnoutError` if the file is not one that this version can open."""

    def __init__(self, data_dir: Path, *, read_only: bool = False) -> None:
        path = data_dir / FILE_NAME
        try:
            uri = f"{path.resolve().as_uri()}?mode={'ro' if read_only else 'rwc'}"
            # Statements differ in their number of rows, so keeping them would only hold memory.
            self._connection = sqlite3.connect(
                uri, uri=True, isolation_level=None, check_same_thread=False, cached_statements=8
            )
            (version,) = self._connection.execute("PRAGMA user_version").fetchone()
            if version > FORMAT_VERSION:
                raise TurnoutError(f"{path} has format {version}: upgrade Turnout to open it")
            if not read_only:
                self._prepare(version)
        except sqlite3.Error as error:
            raise TurnoutError(f"{path} cannot be opened: {error}") from error
        self._tables: dict[TableName, Table] = {}

    def __getitem__(self, name: TableName) -> Table:
        if name not in self._tables:
            self._tables[name] = Table(self._connection, name)
        return self._tables[name]

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """All or nothing. After a failure, tables that were taken from this object must be taken again."""
        try:
            self._connection.execute("BEGIN IMMEDIATE")
            yield
            for table in self._tables.values():
                table.flush()
            self._connection.commit()
        except BaseException:
            self._tables.clear()
            self._connection.rollback()
            raise

    def copy_to(self, folder: Path) -> None:
        """As it is at one moment, whoever is writing meanwhile."""
        with closing(sqlite3.connect(folder / FILE_NAME)) as copy:
            self._connection.backup(copy)

    def close(self) -> None:
        self._connection.close()

    def _prepare(self, version: int) -> None:
        self._connection.execute("PRAGMA journal_mode = WAL")
        self._connection.execute("PRAGMA synchronous = FULL")
        self._connection.execute("PRAGMA journal_size_limit = 16777216")
        if version == 0:
            tables = "".join(
                f'CREATE TABLE "{name}" (key TEXT PRIMARY KEY, value BLOB NOT NULL);'
                for name in get_args(TableName)
            )
            self._connection.executescript(f"BEGIN; {tables} PRAGMA user_version = {FORMAT_VERSION}; COMMIT;")
        elif version < FORMAT_VERSION:  # the tables are the same, and each record says which format it has
            self._connection.execute(f"PRAGMA user_version = {FORMAT_VERSION}")


def _batches(items: Sequence[Item]) -> Iterator[Sequence[Item]]:
    return (items[start : start + ROWS_A_STATEMENT] for start in range(0, len(items), ROWS_A_STATEMENT))
