"""The user's own store, which must outlive what happens to files on a laptop."""

import contextlib
import sqlite3
from pathlib import Path

from sandhost.errors import NewerStore, StoreBusy, StoreError
from sandhost.storage import recovery
from sandhost.storage.schema import JSON_COLUMNS, USER_MIGRATIONS
from sandhost.storage.sqlite_file import FAILURES, Result, SqliteFile, Work
from sandhost.util.files import stamp


class UserFile(SqliteFile):
    """It replaces a damaged file, writes a deleted one again, and reads on a full disk."""

    path: Path

    def __init__(self, path: Path, patience: float = 0, mends: bool = True) -> None:
        """Without `mends`, a missing file reads as empty, and damage is an error."""
        super().__init__(path, USER_MIGRATIONS, patience)
        self._mends = mends
        self._seen: tuple[int, int, int, int] | None = None
        # What the person has yet to be told.
        self.notices: list[str] = []

    def another(self, patience: float) -> "UserFile":
        return UserFile(self.path, patience, mends=False)

    def _describe(self, error: Exception) -> str:
        if isinstance(error, NewerStore):
            return f"{super()._describe(error)}, or run `sandhost repair --force`"
        return super()._describe(error) + "; `sandhost repair` mends it" * recovery.is_damage(error)

    def _attempt(self, work: Work[Result]) -> Result:
        try:
            self._follow_file()
            return super()._attempt(work)
        except FAILURES as error:
            if not (self._mends and recovery.is_damage(error)):
                raise
            self.replace_damaged(str(error))
        self._follow_file()
        return super()._attempt(work)

    def _open(self) -> sqlite3.Connection:
        # Were it deleted just now, an empty one would take the place of what a host can still write again.
        return _existing(self.path, "rw")

    def _follow_file(self) -> None:
        """An open connection goes on using a file that has been deleted, replaced or overwritten."""
        before, now = self._seen, stamp(self.path)
        if self._connection and now == before:
            return
        if now is None and not self._mends:
            self.close()
            raise FileNotFoundError
        if now is None:
            self._create()
            now = stamp(self.path)
        if not (before and now and before[0] == now[0]):
            self.close()
        self._seen = now
        if now and not now[1]:
            raise recovery.Damaged("the file is empty")
        if self._connection:
            self._connection.execute("PRAGMA shrink_memory")  # so that the next read is from the disk

    def _create(self) -> None:
        # Whoever deletes the whole folder wants it all gone.
        source = self._connection if self.path.parent.exists() else None
        self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with recovery.exclusively(self.path):
            if self.path.exists():
                return
            recovery.create(self.path, source)
        if source:
            self.notices.append(
                f"{self.path} was deleted while in use, and has been written again. To erase it, close your agents"
                " and run `sandhost stop` first"
            )

    def replace_damaged(self, cause: str) -> None:
        with recovery.exclusively(self.path):
            now = stamp(self.path)
            # Unless another host has just done it.
            if now and (self._seen is None or now[0] == self._seen[0]):
                aside = recovery.replace_damaged(self.path)
                self.notices.append(
                    f"{self.path} was damaged ({cause}). It has been set aside as {aside.name}, and work goes on"
                    " with all that could be read of it"
                )
        self.close()

    def _failed(self) -> None:
        # The connection may be all that is left of a deleted file.
        if stamp(self.path):
            self.close()

    def _read(self, work: Work[Result]) -> Result:
        try:
            return self._use(work)
        except (NewerStore, StoreBusy):
            raise
        except StoreError as error:
            with contextlib.suppress(*FAILURES, StoreError):
                if self._connection:
                    return work(self._connection)
                if not stamp(self.path) and (not self._mends or self.path.parent.is_dir()):
                    with contextlib.closing(SqliteFile(None, USER_MIGRATIONS)) as empty:
                        return empty._use(work)
                # A full disk has no room for the file that connections share, and one that is alone needs none.
                with contextlib.closing(_existing(self.path, "rw")) as alone:
                    alone.execute("PRAGMA locking_mode = EXCLUSIVE")
                    return work(alone)
            raise error from None


def _existing(path: Path, mode: str) -> sqlite3.Connection:
    return sqlite3.connect(f"{path.absolute().as_uri()}?mode={mode}", uri=True, timeout=0.1)


def find_damage(path: Path) -> str | None:
    """Reads the whole database, and changes nothing."""
    if not (found := stamp(path)):
        return None
    if not found[1]:
        return "the file is empty"
    try:
        with contextlib.closing(_existing(path, "ro")) as database:
            (report,) = database.execute("PRAGMA integrity_check(1)").fetchone()
            for table, column in JSON_COLUMNS.items() if report == "ok" else ():
                if database.execute(f"SELECT 1 FROM {table} WHERE NOT json_valid({column})").fetchone():
                    return f"a row of {table} is not JSON"
    except FAILURES as error:
        return str(error) if recovery.is_damage(error) else None
    return None if report == "ok" else " ".join(report.split())
