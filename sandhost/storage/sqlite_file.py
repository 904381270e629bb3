"""One connection to a SQLite file, opened on first use and again after a failure."""

import os
import sqlite3
import time
from collections.abc import Callable, Sequence
from functools import lru_cache
from pathlib import Path
from typing import TypeVar

from sandhost.errors import NewerStore, StoreBusy, StoreError
from sandhost.storage.database import Rows, Statement, Values, Write
from sandhost.storage.recovery import Damaged, is_damage
from sandhost.storage.schema import Migrations, migrate

FAILURES = (sqlite3.Error, OSError, UnicodeError, Damaged)

Result = TypeVar("Result")
Work = Callable[[sqlite3.Connection], Result]

_OPENING_SECONDS = 2


@lru_cache(256)
def numbered(statement: str) -> str:
    return statement.replace("$", "?")


def _is_busy(error: Exception) -> bool:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF == sqlite3.SQLITE_BUSY


class SqliteFile:
    def __init__(self, path: Path | None, migrations: Migrations, patience: float = 0) -> None:
        """With no path, the data lasts as long as this object. It blocks `patience` seconds for a lock."""
        self.path = path
        self._migrations = migrations
        self._patience = patience
        self._connection: sqlite3.Connection | None = None
        # Why it last failed, until a write works.
        self.problem: str | None = None

    def run(self, statement: str, values: Values = ()) -> Rows:
        return self._use(lambda connection: connection.execute(numbered(statement), values).fetchall())

    def read(self, statement: str, values: Values = ()) -> Rows:
        return self.read_each(statement, [values])

    def read_each(self, statement: str, values: Sequence[Values]) -> Rows:
        statement = numbered(statement)
        return self._read(lambda connection: [row for each in values for row in connection.execute(statement, each)])

    def write_each(self, statement: str, values: Sequence[Values]) -> int:
        return self.write_all([(statement, values)])

    def write_all(self, writes: Sequence[Write]) -> int:
        """In one transaction. Returns the id of the last row that was inserted."""

        def write(connection: sqlite3.Connection) -> int:
            with connection:
                connection.execute("BEGIN IMMEDIATE")
                for statement, values in writes:
                    connection.executemany(numbered(statement), values)
                return int(connection.execute("SELECT last_insert_rowid()").fetchone()[0])

        last = self._use(write)
        self.problem = None
        return last

    def transact(self, statements: Sequence[Statement]) -> bool:
        """As a `Database` does."""

        def write(connection: sqlite3.Connection) -> bool:
            with connection:
                connection.execute("BEGIN IMMEDIATE")
                for statement, values in statements:
                    if not connection.execute(numbered(statement), values).fetchall() and "RETURNING" in statement:
                        connection.rollback()
                        return False
            return True

        return self._use(write)

    def another(self, patience: float) -> "SqliteFile":
        """For another thread."""
        return SqliteFile(self.path, self._migrations, patience)

    def close(self) -> None:
        if self._connection:
            self._connection.close()
            self._connection = None

    def _read(self, work: Work[Result]) -> Result:
        return self._use(work)

    def _use(self, work: Work[Result]) -> Result:
        try:
            return self._attempt(work)
        except NewerStore as error:
            self.problem = self._describe(error)
            raise NewerStore(self.problem) from None
        except FAILURES as error:
            if _is_busy(error):
                raise StoreBusy(f"the store {self.path} is locked by another program") from None
            self._failed()
            self.problem = self._describe(error)
            raise StoreError(self.problem) from None

    def _describe(self, error: Exception) -> str:
        return f"the store {self.path} {'is damaged' if is_damage(error) else 'does not work'}: {error}"

    def _attempt(self, work: Work[Result]) -> Result:
        self._connection = self._connection or self._connect()
        return work(self._connection)

    def _failed(self) -> None:
        if self.path:
            self.close()

    def _open(self) -> sqlite3.Connection:
        if self.path and not self.path.exists():
            self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            # SQLite gives its other files the mode of this one.
            os.close(os.open(self.path, os.O_CREAT, 0o600))
        return sqlite3.connect(self.path or ":memory:")

    def _connect(self) -> sqlite3.Connection:
        connection = self._open()
        try:
            connection.isolation_level = None
            connection.execute(f"PRAGMA busy_timeout = {1000 * _OPENING_SECONDS}")
            _use_write_ahead_log(connection)
            # A commit survives the death of the host without waiting for the disk.
            connection.execute("PRAGMA synchronous = NORMAL")
            migrate(connection, self._migrations)
            connection.execute(f"PRAGMA busy_timeout = {round(1000 * self._patience)}")
        except BaseException:
            connection.close()
            raise
        return connection


def _use_write_ahead_log(connection: sqlite3.Connection) -> None:
    # SQLite's busy timeout does not cover this switch, which two new hosts may make at once.
    deadline = time.monotonic() + _OPENING_SECONDS
    while True:
        try:
            connection.execute("PRAGMA journal_mode = WAL")
            return
        except sqlite3.OperationalError as error:
            if not _is_busy(error) or time.monotonic() > deadline:
                raise
            time.sleep(0.01)
