"""The last version of each file that loaded, to fall back on."""

import contextlib
import hashlib
import os
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from sandhost.errors import StoreError
from sandhost.storage.sqlite_file import SqliteFile
from sandhost.util import jsonio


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


class LastGood:
    """By a file's path, or by a plain name for what is in no file. With no store, nothing is kept."""

    def __init__(self, file: SqliteFile | None = None) -> None:
        self._file = file

    def paths(self) -> list[Path]:
        """Raises `StoreError`."""
        rows = self._file.read("SELECT path FROM last_good WHERE path LIKE '/%'") if self._file else ()
        return [Path(path) for (path,) in rows]

    def get(self, name: Path | str) -> Version | None:
        statement = "SELECT json(version) FROM last_good WHERE path = $1"
        with contextlib.suppress(StoreError):
            for (text,) in self._file.read(statement, (_key(name),)) if self._file else ():
                return Version(**jsonio.decode(text.encode()))
        return None

    def save(self, name: Path | str, version: Version) -> bool:
        """False if it must be tried again."""
        statement = "INSERT INTO last_good VALUES ($1, $2) ON CONFLICT (path) DO UPDATE SET version = excluded.version"
        try:
            if self._file and self.get(name) != version:
                self._file.run(statement, (_key(name), jsonio.encode(version._asdict()).decode()))
        except StoreError:
            return False
        return True

    def forget(self, paths: Iterable[Path]) -> None:
        with contextlib.suppress(StoreError):
            for path in paths if self._file else ():
                assert self._file
                self._file.run("DELETE FROM last_good WHERE path = $1", (_key(path),))


def _key(name: Path | str) -> str:
    return name if isinstance(name, str) else os.fsencode(name.absolute()).decode(errors="replace")
