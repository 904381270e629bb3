"""Who owns the hooks and the code that they run, and who can change and read them."""

import contextlib
import os
import stat
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path
from typing import NamedTuple

from sandhost.errors import BadInput
from sandhost.resources import BUNDLED_POLICIES, PACKAGE, STDLIB_LUA

# How Linux shows an owner from outside a user namespace, whom nobody inside can become.
_UNMAPPED = 65534
_MOST_LINKS = 40


class Weakness(NamedTuple):
    path: Path | str
    how: str

    def __str__(self) -> str:
        return f"{self.path} {self.how}"


def programs() -> list[Path]:
    """The files and folders that this copy of sandhost takes code from."""
    libraries = [sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")]
    venv = [Path(sys.prefix, "pyvenv.cfg")] if sys.prefix != sys.base_prefix else []
    return list(
        dict.fromkeys([Path(sys.executable), *venv, *map(Path, libraries), PACKAGE, STDLIB_LUA, BUNDLED_POLICIES])
    )


@cache
def _roots() -> tuple[int, ...]:
    ids = Path("/proc/self/uid_map")
    return (0, _UNMAPPED) if ids.exists() and ids.read_text().split() != ["0", "0", "4294967295"] else (0,)


def _way_to(path: Path, links: int = _MOST_LINKS) -> Iterator[Path]:
    """Each folder and link that decides where `path` leads, and its end."""
    for step in (*reversed(path.parents), path):
        if os.path.lexists(step):
            yield step
        if os.path.islink(step) and links:
            yield from _way_to(step.parent.resolve() / os.readlink(step), links - 1)


def _within(folder: Path | str) -> Iterator[Weakness | None]:
    for entry in os.scandir(folder):
        # Another Python may be writing bytecode here, under a temporary name.
        with contextlib.suppress(FileNotFoundError):
            yield why_changeable([Path(entry)]) if entry.is_symlink() else _weakness(entry.path)
        # Those that this Python uses are listed by themselves.
        if entry.is_dir(follow_symlinks=False) and entry.name != "site-packages":
            yield from _within(entry.path)


def _weakness(path: Path | str, is_passed_through: bool = False) -> Weakness | None:
    found = os.lstat(path)
    if found.st_uid not in _roots():
        return Weakness(path, f"belongs to user {found.st_uid}")
    # In a sticky folder, such as /tmp, others can add files but not replace root's.
    if stat.S_ISLNK(found.st_mode) or (is_passed_through and found.st_mode & stat.S_ISVTX):
        return None
    if found.st_mode & stat.S_IWOTH:
        return Weakness(path, "can be written by anyone")
    if found.st_mode & stat.S_IWGRP and found.st_gid not in _roots():
        return Weakness(path, f"can be written by group {found.st_gid}")
    return None


def why_changeable(paths: Iterable[Path], with_contents: bool = False) -> Weakness | None:
    """How an ordinary user could change one of these."""
    for path in paths:
        end = path.resolve()
        for step in _way_to(path):
            if weakness := _weakness(step, is_passed_through=step.resolve() != end):
                return weakness
        if with_contents and path.is_dir() and (weakness := next(filter(None, _within(path)), None)):
            return weakness
    return None


def closed_to_others(paths: Iterable[Path]) -> Path | None:
    """The first file or folder that keeps an ordinary user from reading one of these."""
    for step in (step for path in paths for step in _way_to(path)):
        if step.exists() and not step.stat().st_mode & (stat.S_IXOTH if step.is_dir() else stat.S_IROTH):
            return step
    return None


@contextlib.contextmanager
def readable_by_all(path: Path) -> Iterator[None]:
    """Around a write of hooks that are not one user's. What is new can then be read by anyone, whatever the umask."""
    before = path.stat() if path.exists() else None
    missing = [step for step in (path, *path.parents) if not step.exists()]
    yield
    for step in filter(Path.exists, missing):
        step.chmod(0o755 if step.is_dir() else 0o644)
    if before and path.exists() and path.stat().st_gid != before.st_gid:
        os.chown(path, -1, before.st_gid)


def check_no_sudo() -> None:
    """sudo may keep HOME. The person's settings would then become root's, and their agent could not read them."""
    owner = Path.home().stat().st_uid if Path.home().exists() else 0
    if os.geteuid() == 0 and owner != 0 and os.environ.get("SUDO_UID") == str(owner):
        raise BadInput(f"run this without sudo, or the files in {Path.home()} would become root's; nothing was changed")
