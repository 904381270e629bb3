"""SQLite, opened on first use and again after a failure, so that a host outlives a broken store."""

import hashlib
import os
import sqlite3
import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from sandhost import jsonio
from sandhost.errors import BadInput, NewerStore, StoreError
from sandhost.store.recovery import Damaged, is_damage
from sandhost.store.schema import MIGRATIONS, Migrations, migrate

StateKey = tuple[str, str, str]  # policy, agent, session

_Result = TypeVar("_Result")

FAILURES = (sqlite3.Error, OSError, UnicodeError, Damaged)
SAVE_STATE = (
    "INSERT INTO state VALUES (?, ?, ?, ?, ?) ON CONFLICT (policy, agent, session)"
    " DO UPDATE SET data = excluded.data, updated = excluded.updated"
)

_BUSY_SECONDS = 2


class Version(NamedTuple):
    source: str
    config: jsonio.Json
    # By name: the source of each module that it requires.
    modules: dict[str, str]

    @property
    def digest(self) -> str:
        """With no modules, the SHA-256 of the source."""
        parts = [self.source, *(part for module in self.modules.items() for part in module)]
        return hashlib.sha256("\0".join(parts).encode()).hexdigest()


def _connect(path: Path | None, migrations: Migrations) -> sqlite3.Connection:
    if path:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        if not path.exists():
            # SQLite gives its other files the mode of this one.
            os.close(os.open(path, os.O_CREAT, 0o600))
    database = sqlite3.connect(path or ":memory:", timeout=_BUSY_SECONDS, isolation_level=None)
    try:
        _use_write_ahead_log(database)
        # A commit survives the death of the host without waiting for the disk.
        database.execute("PRAGMA synchronous = NORMAL")
        migrate(database, migrations)
    except BaseException:
        database.close()
        raise
    return database


class Store:
    def __init__(self, path: Path | None, migrations: Migrations = MIGRATIONS) -> None:
        """With no path, the data lasts as long as this object."""
        self._migrations = migrations
        self._path = path
        self._database: sqlite3.Connection | None = None
        # Why the last write failed, and what the person has yet to be told.
        self.problem: str | None = None
        self.notices: list[str] = []

    def execute(self, statement: str, values: Sequence[Any] = ()) -> list[Any]:
        return self._use(lambda database: database.execute(statement, values).fetchall())

    def execute_many(self, *writes: tuple[str, Sequence[Sequence[Any]]]) -> None:
        """Each statement with each of its rows, in one transaction."""

        def write(database: sqlite3.Connection) -> None:
            with database:
                database.execute("BEGIN IMMEDIATE")
                for statement, rows in writes:
                    database.executemany(statement, rows)

        self._use(write)
        self.problem = None

    def query(self, statement: str, values: Sequence[Any] = ()) -> list[Any]:
        return self._read(lambda database: database.execute(statement, values).fetchall())

    def _read(self, work: Callable[[sqlite3.Connection], _Result]) -> _Result:
        return self._use(work)

    def _use(self, work: Callable[[sqlite3.Connection], _Result]) -> _Result:
        try:
            return self._attempt(work)
        except NewerStore as error:
            self.problem = f"the store {self._path} does not work: {error}, or run `sandhost repair --force`"
            raise NewerStore(self.problem) from None
        except UnicodeEncodeError:
            raise StoreError("a name that is not Unicode cannot be stored") from None
        except FAILURES as error:
            self._failed()
            cure = "; `sandhost repair` mends it" * (is_damage(error) and self._migrations is MIGRATIONS)
            self.problem = f"the store {self._path} does not work: {error}{cure}"
            raise StoreError(self.problem) from None

    def _attempt(self, work: Callable[[sqlite3.Connection], _Result]) -> _Result:
        self._database = self._database or _connect(self._path, self._migrations)
        return work(self._database)

    def _failed(self) -> None:
        if self._path:
            self.close()

    def close(self) -> None:
        if self._database:
            self._database.close()
            self._database = None

    def _json(self, statement: str, values: Sequence[Any]) -> str | None:
        """The one value that `statement` selects."""

        def read(database: sqlite3.Connection) -> str | None:
            if (row := database.execute(statement, values).fetchone()) is None:
                return None
            try:
                jsonio.decode(row[0])
            except (BadInput, TypeError):
                raise Damaged("a row is not JSON") from None
            return bytes(row[0]).decode()

        return self._read(read)

    def state(self, key: StateKey) -> str:
        statement = "SELECT CAST(data AS BLOB) FROM state WHERE policy = ? AND agent = ? AND session = ?"
        return self._json(statement, key) or "{}"

    def save_state(self, key: StateKey, data: str) -> None:
        self.execute(SAVE_STATE, (*key, data, time.time()))

    def forget_state(self, policy: str) -> None:
        self.execute("DELETE FROM state WHERE policy = ?", (policy,))

    def last_good(self, path: Path) -> Version | None:
        text = self._json("SELECT CAST(version AS BLOB) FROM last_good WHERE path = ?", (_key(path),))
        return Version(**jsonio.decode(text.encode())) if text else None

    def last_good_paths(self) -> list[Path]:
        return [Path(path) for (path,) in self.query("SELECT path FROM last_good")]

    def save_last_good(self, path: Path, version: Version) -> None:
        if self.last_good(path) != version:
            self.execute(
                "INSERT INTO last_good (path, version) VALUES (?, ?)"
                " ON CONFLICT (path) DO UPDATE SET version = excluded.version",
                (_key(path), jsonio.encode(version._asdict()).decode()),
            )

    def forget_last_good(self, paths: Iterable[Path]) -> None:
        for path in paths:
            self.execute("DELETE FROM last_good WHERE path = ?", (_key(path),))


def _key(path: Path) -> str:
    return os.fsencode(path.absolute()).decode(errors="replace")


def _use_write_ahead_log(database: sqlite3.Connection) -> None:
    # SQLite's busy timeout does not cover this switch, which two new hosts may make at once.
    deadline = time.monotonic() + _BUSY_SECONDS
    while True:
        try:
            database.execute("PRAGMA journal_mode = WAL")
            return
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                raise
            time.sleep(0.01)
