"""The user's own store, which must outlive what happens to files on a laptop."""

import contextlib
import sqlite3
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeVar

from sandhost.errors import NewerStore, StoreError
from sandhost.files import stamp
from sandhost.store import recovery
from sandhost.store.schema import JSON_COLUMNS
from sandhost.store.store import FAILURES, SAVE_STATE, StateKey, Store

_Result = TypeVar("_Result")

_MOST_UNSAVED = 20_000


class LocalStore(Store):
    """It replaces a damaged file, writes a deleted one again, and keeps state in memory while it cannot write."""

    def __init__(self, path: Path, mends: bool = True) -> None:
        """Without `mends`, it is only read: a missing file counts as empty, and damage is an error."""
        self._mends = mends
        super().__init__(path)
        self._file = path
        self._seen: tuple[int, int, int, int] | None = None
        self._unsaved: dict[StateKey, str] = {}

    def _attempt(self, work: Callable[[sqlite3.Connection], _Result]) -> _Result:
        try:
            self._follow_file()
            return super()._attempt(work)
        except FAILURES as error:
            if not (self._mends and recovery.is_damage(error)):
                raise
            self.replace_damaged(str(error))
        self._follow_file()
        return super()._attempt(work)

    def _follow_file(self) -> None:
        """An open connection goes on using a file that has been deleted, replaced or overwritten."""
        before, now = self._seen, stamp(self._file)
        if self._database and now == before:
            return
        if now is None and not self._mends:
            self.close()
            raise FileNotFoundError
        if now is None:
            self._create()
            now = stamp(self._file)
        if not (before and now and before[0] == now[0]):
            self.close()
        self._seen = now
        if now and not now[1]:
            raise recovery.Damaged("the file is empty")
        if self._database:
            self._database.execute("PRAGMA shrink_memory")  # so that the next read is from the disk

    def _create(self) -> None:
        # Whoever deletes the whole folder wants it all gone.
        source = self._database if self._file.parent.exists() else None
        self._file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with recovery.exclusively(self._file):
            if self._file.exists():
                return
            recovery.create(self._file, source)
        if source:
            self.notices.append(
                f"{self._file} was deleted while in use, and has been written again. To erase it, close your agents"
                " and run `sandhost stop` first"
            )

    def replace_damaged(self, cause: str) -> None:
        with recovery.exclusively(self._file):
            now = stamp(self._file)
            # Unless another host has just done it.
            if now and (self._seen is None or now[0] == self._seen[0]):
                aside = recovery.replace_damaged(self._file)
                self.notices.append(
                    f"{self._file} was damaged ({cause}). It has been set aside as {aside.name}, and work goes on"
                    " with all that could be read of it"
                )
        self.close()

    def _failed(self) -> None:
        # The connection may be all that is left of a deleted file.
        if stamp(self._file):
            self.close()

    def _read(self, work: Callable[[sqlite3.Connection], _Result]) -> _Result:
        try:
            return self._use(work)
        except NewerStore:
            raise
        except StoreError as error:
            # On a full disk there is no room for the file that connections share, and one that is alone needs none.
            with contextlib.suppress(*FAILURES, StoreError):
                if self._database:
                    return work(self._database)
                if not stamp(self._file) and (not self._mends or self._file.parent.is_dir()):
                    with contextlib.closing(Store(None)) as empty:
                        return empty._use(work)
                with _open(self._file, "rw") as alone:
                    alone.execute("PRAGMA locking_mode = EXCLUSIVE")
                    return work(alone)
            raise error from None

    def state(self, key: StateKey) -> str:
        return self._unsaved.get(key) or super().state(key)

    def save_state(self, key: StateKey, data: str) -> None:
        if not all(map(_is_unicode, key)):
            return  # it lasts as long as the session
        if len(self._unsaved) >= _MOST_UNSAVED:
            del self._unsaved[next(iter(self._unsaved))]
        self._unsaved[key] = data
        with contextlib.suppress(StoreError):
            self.execute_many()

    def execute_many(self, *writes: tuple[str, Sequence[Sequence[Any]]]) -> None:
        now = time.time()
        super().execute_many((SAVE_STATE, [(*key, data, now) for key, data in self._unsaved.items()]), *writes)
        self._unsaved.clear()


def _is_unicode(text: str) -> bool:
    return text.isascii() or text == text.encode(errors="replace").decode()


def _open(path: Path, mode: str) -> contextlib.closing[sqlite3.Connection]:
    return contextlib.closing(sqlite3.connect(f"{path.absolute().as_uri()}?mode={mode}", uri=True, timeout=0.1))


def find_damage(path: Path) -> str | None:
    """Reads the whole database, and changes nothing."""
    if not (found := stamp(path)):
        return None
    if not found[1]:
        return "the file is empty"
    try:
        with _open(path, "ro") as database:
            (report,) = database.execute("PRAGMA integrity_check(1)").fetchone()
            for table, column in JSON_COLUMNS.items() if report == "ok" else ():
                if database.execute(f"SELECT 1 FROM {table} WHERE NOT json_valid({column})").fetchone():
                    return f"a row of {table} is not JSON"
    except FAILURES as error:
        return str(error) if recovery.is_damage(error) else None
    return None if report == "ok" else " ".join(report.split())
