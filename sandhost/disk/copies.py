"""The copies that `sandhost undo` puts back: one SQLite file, in which each piece of content is stored once."""

import contextlib
import hashlib
import math
import os
import shutil
import sqlite3
import stat
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from sandhost.config.schema import MIB, UndoSettings
from sandhost.disk.messages import Uncommitted
from sandhost.errors import CallFailed
from sandhost.storage.recovery import is_damage
from sandhost.storage.schema import Migrations
from sandhost.storage.sqlite_file import Result, SqliteFile, Work
from sandhost.util.files import stamp
from sandhost.util.text import byte_size, one_line

# Append only.
_MIGRATIONS: Migrations = [
    (
        """CREATE TABLE copies (
            id INTEGER PRIMARY KEY AUTOINCREMENT, time REAL NOT NULL, project BLOB NOT NULL, agent TEXT NOT NULL,
            session TEXT NOT NULL, command TEXT NOT NULL)""",
        # A file has its row only once all its parts are there. A link's content is its target.
        """CREATE TABLE files (
            copy INTEGER NOT NULL REFERENCES copies ON DELETE CASCADE, path BLOB NOT NULL, mode INTEGER NOT NULL,
            size INTEGER NOT NULL, is_persons INTEGER NOT NULL, base TEXT NOT NULL,
            PRIMARY KEY (copy, path)) WITHOUT ROWID""",
        """CREATE TABLE parts (
            copy INTEGER NOT NULL REFERENCES copies ON DELETE CASCADE, path BLOB NOT NULL, position INTEGER NOT NULL,
            digest BLOB NOT NULL, PRIMARY KEY (copy, path, position)) WITHOUT ROWID""",
        "CREATE TABLE contents (digest BLOB NOT NULL UNIQUE, data BLOB NOT NULL)",
        "CREATE INDEX copies_of_session ON copies (session)",
        "CREATE INDEX parts_by_digest ON parts (digest)",
        """CREATE TRIGGER drop_unused_content AFTER DELETE ON parts
            WHEN NOT EXISTS (SELECT 1 FROM parts WHERE digest = old.digest)
            BEGIN DELETE FROM contents WHERE digest = old.digest; END""",
    ),
]
PART_BYTES = 4 * MIB
# Other sessions can write between two batches.
_BATCH_BYTES = 16 * MIB
# The agent's own write needs room too.
_SPARE_BYTES = 8 * MIB


class Copy(NamedTuple):
    """What was kept for one tool call."""

    id: int | None
    time: float
    project: bytes
    agent: str
    session: str
    command: str


class KeptFile(NamedTuple):
    path: bytes
    mode: int
    size: int


def parts_of(path: bytes, mode: int) -> Iterator[bytes]:
    if stat.S_ISLNK(mode):
        yield os.readlink(path)
    elif stat.S_ISREG(mode):
        # It may have become a link or a pipe since it was looked at.
        with open(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
            yield from iter(lambda: file.read(PART_BYTES), b"")


def digest_of(part: bytes) -> bytes:
    return hashlib.sha256(part).digest()


class Copies(SqliteFile):
    """Its methods raise `StoreError`."""

    path: Path

    def __init__(self, path: Path) -> None:
        super().__init__(path, _MIGRATIONS, patience=3)
        self._inode: int | None = None

    def _connect(self) -> sqlite3.Connection:
        connection = super()._connect()
        # A copy must survive a power cut, as the file that it stands for may be gone by then.
        for setting in ("synchronous = FULL", "fullfsync = ON", "foreign_keys = ON", f"journal_size_limit = {8 * MIB}"):
            connection.execute(f"PRAGMA {setting}")
        # An expired copy may be of a file of secrets.
        connection.execute("PRAGMA secure_delete = ON")
        if not connection.execute("PRAGMA auto_vacuum").fetchone()[0]:
            connection.executescript("PRAGMA auto_vacuum = FULL; VACUUM")
        self._inode = os.stat(self.path).st_ino
        return connection

    def _attempt(self, work: Work[Result]) -> Result:
        if self._connection and (stamp(self.path) or [None])[0] != self._inode:
            self.close()  # it has been deleted
        return super()._attempt(work)

    def set_aside_if_damaged(self) -> bool:
        """So that new copies can be made. What is left of the old ones stays beside them."""
        try:
            is_whole = self._attempt(lambda db: db.execute("PRAGMA quick_check(1)").fetchone()) == ("ok",)
        except (sqlite3.Error, OSError) as error:
            is_whole = not is_damage(error)
        if not is_whole:
            self.close()
            aside = f"{self.path}.damaged-{time.strftime('%Y%m%d-%H%M%S')}"
            for part in ("-wal", "-shm", ""):
                with contextlib.suppress(FileNotFoundError):
                    os.rename(f"{self.path}{part}", aside + part)
        return not is_whole

    def _rows(self, statement: str, *values: object) -> list[tuple]:  # type: ignore[type-arg]
        return self._use(lambda db: db.execute(statement, values).fetchall()) if self.path.exists() else []

    def measure(self, files: Sequence[Uncommitted], most_bytes: float) -> dict[bytes, tuple[Uncommitted, int]]:
        """By path: each that is still there, and its mode. Raises `CallFailed` if they cannot all be kept."""
        present, size = {}, 0
        for file in files:
            with contextlib.suppress(FileNotFoundError):
                found = os.lstat(file.path)
                if file.path not in present and not stat.S_ISDIR(found.st_mode):
                    size += found.st_size
                # Put back by root, another user's setuid file would be root's.
                present[file.path] = file, found.st_mode & ~(0 if found.st_uid == os.getuid() else 0o6000)
        if size > most_bytes:
            raise CallFailed(
                f"{byte_size(size)} is more than the {byte_size(int(most_bytes))} that are kept for a call"
            )
        if size and shutil.disk_usage(next(filter(Path.exists, self.path.parents))).free < size + _SPARE_BYTES:
            raise CallFailed("the disk is full")
        return present if not all(stat.S_ISDIR(mode) for _, mode in present.values()) else {}

    def keep(self, copy: Copy, files: dict[bytes, tuple[Uncommitted, int]], deadline: float = math.inf) -> int:
        """Adds to `copy`, or with no id makes it. When this returns its id, all is on the disk."""
        batch = _Batch(copy)
        try:
            for path, (file, mode) in files.items():
                size = 0
                for position, part in enumerate(parts_of(path, mode)):
                    size += len(part)
                    batch.add_part(path, position, part)
                    if batch.size > _BATCH_BYTES:
                        self._use(batch.write)
                    if time.monotonic() > deadline:
                        raise CallFailed("there is too much to copy in time")
                batch.files.append((path, mode, size, file.is_persons, file.base))
            return self._use(batch.write)
        except BaseException as error:
            if copy.id is None and batch.copy.id is not None:
                self.forget(batch.copy.id)
            if isinstance(error, OSError):
                raise CallFailed(f"{one_line(os.fsdecode(error.filename or ''))}: {error.strerror}") from None
            raise

    def forget(self, number: int) -> None:
        self._rows("DELETE FROM copies WHERE id = ?", number)

    def expire(self, settings: UndoSettings, spared: int | None = None) -> None:
        """By age, and then by size. What an agent made goes before what was the person's."""
        oldest = time.time() - settings.keep_days * 86400
        if self._rows("SELECT 1 FROM (SELECT time FROM copies ORDER BY id LIMIT 1) WHERE time < ?", oldest):
            self._rows("DELETE FROM copies WHERE time < ? AND id IS NOT ?", oldest, spared)
        size = "SELECT 1 FROM pragma_page_count, pragma_page_size WHERE page_count * page_size > ?"
        if self._rows(size, settings.total_mib * MIB):
            has_persons = "EXISTS (SELECT 1 FROM files WHERE copy = id AND is_persons)"
            for (number,) in self._rows(f"SELECT id FROM copies WHERE id IS NOT ? ORDER BY {has_persons}, id", spared):
                self.forget(number)
                if not self._rows(size, settings.total_mib * MIB):
                    break

    def persons(self, agent: str, session: str) -> set[tuple[bytes, str]]:
        chosen = "session = ? AND agent = ? AND is_persons"
        return set(self._rows(f"SELECT path, base FROM copies JOIN files ON copy = id WHERE {chosen}", session, agent))

    def newest_first(self) -> list[Copy]:
        rows = self._rows("SELECT * FROM copies WHERE EXISTS (SELECT 1 FROM files WHERE copy = id) ORDER BY id DESC")
        return list(map(Copy._make, rows))

    def files(self, copy: Copy) -> list[KeptFile]:
        """Each folder comes before what it holds."""
        return list(
            map(KeptFile._make, self._rows("SELECT path, mode, size FROM files WHERE copy = ? ORDER BY path", copy.id))
        )

    def digests(self, copy: Copy, file: KeptFile) -> list[bytes]:
        rows = self._rows("SELECT digest FROM parts WHERE copy = ? AND path = ? ORDER BY position", copy.id, file.path)
        return [digest for (digest,) in rows]

    def content(self, copy: Copy, file: KeptFile) -> Iterator[bytes]:
        """Raises `CallFailed` in place of a part that is not as it was kept."""
        size = 0
        for digest in self.digests(copy, file):
            rows = self._rows("SELECT data FROM contents WHERE digest = ?", digest)
            if not rows or digest_of(rows[0][0]) != digest:
                break
            size += len(rows[0][0])
            yield rows[0][0]
        if size != file.size:
            raise CallFailed("its copy is damaged")


class _Batch:
    """What one transaction writes."""

    def __init__(self, copy: Copy) -> None:
        self.copy = copy
        self.files: list[tuple[bytes, int, int, bool, str]] = []
        self.size = 0
        self._parts: list[tuple[bytes, int, bytes]] = []
        self._contents: dict[bytes, bytes] = {}

    def add_part(self, path: bytes, position: int, part: bytes) -> None:
        self._parts.append((path, position, digest := digest_of(part)))
        self._contents[digest] = part
        self.size += len(part)

    def write(self, database: sqlite3.Connection) -> int:
        with database:
            database.execute("BEGIN IMMEDIATE")
            number = self.copy.id or database.execute("INSERT INTO copies VALUES (?,?,?,?,?,?)", self.copy).lastrowid
            assert number
            database.executemany("INSERT OR IGNORE INTO contents VALUES (?,?)", self._contents.items())
            database.executemany(f"INSERT OR IGNORE INTO parts VALUES ({number},?,?,?)", self._parts)
            database.executemany(f"INSERT OR IGNORE INTO files VALUES ({number},?,?,?,?,?)", self.files)
        self.copy, self.files, self.size, self._parts, self._contents = self.copy._replace(id=number), [], 0, [], {}
        return number
