"""Locks by number, among the processes of one machine. Each is a byte of an empty file, and ends with its process."""

import contextlib
import fcntl
import os
import threading
from pathlib import Path

_OFFSETS = (1 << 62) - 1


class _File:
    def __init__(self, path: Path) -> None:
        self.descriptor = os.open(path, os.O_CREAT | os.O_RDWR, 0o600)
        self.users = 0
        self.held: set[int] = set()


# The kernel tells processes apart, and not the hosts in one. It also drops all of a process's locks on a file when
# that closes any descriptor for it. So a process opens each file once, and keeps its own list.
_files: dict[tuple[int, str], _File] = {}
_guard = threading.Lock()


class FileLocks:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._name = (os.getpid(), os.path.realpath(path))
        self._file: _File | None = None
        self._held: set[int] = set()

    def try_lock(self, key: int) -> bool:
        with _guard:
            try:
                file = self._file or self._open()
                if key in file.held:
                    return False
                fcntl.lockf(file.descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB, 1, key & _OFFSETS)
            except (BlockingIOError, PermissionError):
                return self._file is None
            except OSError:
                return True  # where not even an empty file can be made, no process can save its state either
            file.held.add(key)
            self._held.add(key)
            return True

    def unlock(self, key: int) -> None:
        with _guard:
            if self._file and key in self._held:
                self._held.remove(key)
                self._file.held.remove(key)
                with contextlib.suppress(OSError):
                    fcntl.lockf(self._file.descriptor, fcntl.LOCK_UN, 1, key & _OFFSETS)

    def _open(self) -> _File:
        file = self._file = _files[self._name] = _files.get(self._name) or _File(self._path)
        file.users += 1
        return file

    def close(self) -> None:
        for key in list(self._held):
            self.unlock(key)
        with _guard:
            if file := self._file:
                self._file, file.users = None, file.users - 1
                if not file.users:
                    os.close(_files.pop(self._name).descriptor)
