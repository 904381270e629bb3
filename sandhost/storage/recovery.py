"""Makes a new database from what can still be read of a damaged or deleted one."""

import contextlib
import fcntl
import os
import shutil
import sqlite3
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from sandhost.storage.schema import JSON_COLUMNS, USER_MIGRATIONS, migrate

_PARTS = ("", "-wal", "-shm")
_LAST_ROWID = (1 << 63) - 1
_HEADER_PAGES = slice(28, 32)


class Damaged(Exception):
    """Damage that SQLite does not notice."""


def is_damage(error: Exception) -> bool:
    code = getattr(error, "sqlite_errorcode", 0) & 0xFF
    is_bad_row = isinstance(error, Damaged) or str(error).startswith(("malformed JSON", "Could not decode"))
    return is_bad_row or code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


def set_aside_files(path: Path) -> list[Path]:
    return sorted(file for file in path.parent.glob(f"{path.name}.damaged-*") if not file.name.endswith(_PARTS[1:]))


@contextlib.contextmanager
def exclusively(path: Path) -> Iterator[None]:
    """Several hosts may find the same damage. The lock is on a file that needs no room on the disk."""
    descriptor = os.open(path.with_name(".store.lock"), os.O_CREAT | os.O_RDONLY, 0o600)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)


def create(path: Path, source: sqlite3.Connection | None = None) -> None:
    """Puts a whole database at `path`, where there is none, with what can be read of `source`."""
    with _draft(path, source) as draft:
        # They belong to a file that is gone, and another process may still have them open.
        for part in _PARTS[1:]:
            Path(f"{path}{part}").unlink(missing_ok=True)
        draft.replace(path)


def replace_damaged(path: Path) -> Path:
    """Sets the database aside whole, and puts what can be read of it in its place. Returns where it went."""
    stem = f"{path}.damaged-{time.strftime('%Y%m%d-%H%M%S')}"
    aside = next(name for count in range(1 << 20) if not os.path.lexists(name := stem + f".{count}" * bool(count)))
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".salvage") as folder:
        # Opening the original could change it.
        copy = Path(folder, "copy")
        for part in _PARTS[:2]:
            with contextlib.suppress(FileNotFoundError):
                shutil.copyfile(f"{path}{part}", f"{copy}{part}")
        with contextlib.closing(_open_damaged(copy)) as source, _draft(path, source) as draft:
            for part in _PARTS[1:]:
                with contextlib.suppress(FileNotFoundError):
                    os.rename(f"{path}{part}", aside + part)
            os.rename(path, aside)
            draft.replace(path)
    return Path(aside)


def _open_damaged(copy: Path) -> sqlite3.Connection:
    database = _connect(copy)
    with contextlib.suppress(sqlite3.Error):
        if copy.stat().st_size and database.execute("SELECT 1 FROM sqlite_schema").fetchall():
            return database
    database.close()
    # The first page holds only the header and the schema, which are the same in a new database.
    with _draft(copy, None) as new, open(copy, "r+b") as file:
        data = new.read_bytes()
        page = bytearray(data[: int.from_bytes(data[16:18])])
        page[_HEADER_PAGES] = bytes(4)  # so that the file's length counts
        file.write(page)
    return _connect(copy)


def _connect(copy: Path) -> sqlite3.Connection:
    database = sqlite3.connect(copy)
    # With this, SQLite reads a file that is shorter than its header says.
    database.execute("PRAGMA writable_schema = ON")
    return database


@contextlib.contextmanager
def _draft(beside: Path, source: sqlite3.Connection | None) -> Iterator[Path]:
    # It is private to the user, and SQLite gives its other files the same mode.
    descriptor, name = tempfile.mkstemp(dir=beside.parent, prefix=f".{beside.name}.")
    os.close(descriptor)
    try:
        with contextlib.closing(sqlite3.connect(name, isolation_level=None)) as target:
            target.execute("PRAGMA journal_mode = MEMORY")
            migrate(target, USER_MIGRATIONS)
            if source:
                _copy(source, target)
        yield Path(name)
    finally:
        Path(name).unlink(missing_ok=True)


def _copy(source: sqlite3.Connection, target: sqlite3.Connection) -> None:
    source.text_factory = lambda data: data.decode(errors="replace")
    target.execute("BEGIN")
    for table, column in JSON_COLUMNS.items():
        columns = [name for _, name, *_ in target.execute(f"PRAGMA table_info({table})")]
        insert = f"INSERT OR IGNORE INTO {table} ({', '.join(columns)}) VALUES ({', '.join('?' * len(columns))})"
        target.executemany(insert, _readable_rows(source, table, columns))
        target.execute(f"DELETE FROM {table} WHERE typeof({column}) != 'text' OR NOT json_valid({column})")
    if not _is_masked(source):
        target.execute("INSERT INTO remasking SELECT 0 FROM decisions LIMIT 1")
    target.execute("COMMIT")


def _is_masked(source: sqlite3.Connection) -> bool:
    """Whether its records are known to have been masked again since the upgrade."""
    try:
        return not source.execute("SELECT 1 FROM remasking").fetchall()
    except sqlite3.DatabaseError:
        return False


def _readable_rows(source: sqlite3.Connection, table: str, columns: list[str]) -> Iterator[list[Any]]:
    """A scan ends at a bad page. It goes on from the first row after that which can be sought."""
    select = f"SELECT rowid, {', '.join(columns)} FROM {table} WHERE rowid > ? ORDER BY rowid LIMIT ?"

    def rows(after: int, most: int) -> list[Any] | None:
        try:
            return source.execute(select, (after, most)).fetchall()
        except sqlite3.DatabaseError:
            return None

    after = -1
    while True:
        # Python reads one row ahead, so the last before a bad page can be had only alone.
        found = rows(after, 256) or rows(after, 1)
        if found is None:
            bad, step = after, 1
            while rows(good := min(after + step, _LAST_ROWID), 1) is None and good < _LAST_ROWID:
                bad, step = good, 2 * step
            while good - bad > 1:
                middle = (good + bad) // 2
                bad, good = (middle, good) if rows(middle, 1) is None else (bad, middle)
            found = rows(good, 1)
        if not found or found[-1][0] <= after:
            return
        after = found[-1][0]
        yield from (row[1:] for row in found)
