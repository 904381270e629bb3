"""Puts kept files back. It follows no link, and loses nothing that it replaces."""

import contextlib
import itertools
import math
import os
import secrets
import stat
import time
from collections.abc import Iterator
from typing import Literal, NamedTuple

from sandhost.disk.copies import Copies, Copy, KeptFile, digest_of, parts_of
from sandhost.disk.messages import Uncommitted
from sandhost.errors import CallFailed

# A file or a link is replaced, once it has been kept. Anything else that is in the way is renamed.
Action = Literal["create", "replace", "rename"]

# Folders need only be searched, where the system can say so.
_FOLDER = getattr(os, "O_PATH", os.O_RDONLY) | os.O_DIRECTORY | os.O_NOFOLLOW
_ASIDE = b".before-undo"


class Step(NamedTuple):
    action: Action
    path: bytes
    file: KeptFile


def plan(copies: Copies, copy: Copy, into: bytes | None = None) -> list[Step]:
    """What is not as it was kept. With `into`, the files go below that real folder instead."""
    files, steps = copies.files(copy), []
    top = os.path.commonpath([os.path.dirname(file.path) for file in files])
    # Nothing below a folder that is to be made can be there already, whatever a link in its place leads to.
    made: set[bytes] = set()
    for file in files:
        path = file.path if into is None else os.path.join(into, os.path.relpath(file.path, top))
        action = "create" if os.path.dirname(path) in made else _action(copies, copy, file, path)
        if action and stat.S_ISDIR(file.mode):
            made.add(path)
        steps += [Step(action, path, file)] if action else []
    return steps


def _action(copies: Copies, copy: Copy, file: KeptFile, path: bytes) -> Action | None:
    try:
        if os.path.realpath(folder := os.path.dirname(path)) != folder:
            return "create"  # which will be refused
        mode = os.lstat(path).st_mode
    except OSError:
        return "create"
    if stat.S_ISDIR(mode) and stat.S_ISDIR(file.mode):
        return None
    if not (stat.S_ISREG(mode) or stat.S_ISLNK(mode)):
        return "rename"
    try:
        is_same = mode == file.mode and list(map(digest_of, parts_of(path, mode))) == copies.digests(copy, file)
    except OSError:
        return "rename"  # it cannot be read, and so cannot be kept
    return None if is_same else "replace"


def keep_replaced(copies: Copies, copy: Copy, steps: list[Step]) -> int | None:
    """Returns the id of the new copy, if anything is replaced. Raises `CallFailed` or `StoreError`."""
    files = copies.measure([Uncommitted(step.path, True) for step in steps if step.action == "replace"], math.inf)
    replaced = Copy(None, time.time(), copy.project, "", "", f"sandhost undo {copy.id}")
    return copies.keep(replaced, files) if files else None


def restore(copies: Copies, copy: Copy, steps: list[Step]) -> Iterator[tuple[Step, str]]:
    """Yields each step that fails, and why."""
    folders = []
    for step in steps:
        try:
            with _folder_of(step.path) as (folder, name):
                _put_back(copies, copy, step, folder, name)
            folders += [step] if stat.S_ISDIR(step.file.mode) else []
        except (OSError, CallFailed) as error:
            yield step, getattr(error, "strerror", None) or str(error)
    # Last, as a folder may be read-only.
    for step in reversed(folders):
        with contextlib.suppress(OSError, CallFailed), _folder_of(step.path) as (folder, name):
            made = os.open(name, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=folder)
            os.fchmod(made, stat.S_IMODE(step.file.mode))
            os.close(made)


@contextlib.contextmanager
def _folder_of(path: bytes) -> Iterator[tuple[int, bytes]]:
    """Opens one name at a time, and makes those that are missing."""
    *names, last = path.lstrip(b"/").split(b"/")
    folder = os.open("/", _FOLDER)
    try:
        for count, name in enumerate(names, 1):
            try:
                mode = os.lstat(name, dir_fd=folder).st_mode
            except FileNotFoundError:
                os.mkdir(name, dir_fd=folder)
                mode = stat.S_IFDIR
            if not stat.S_ISDIR(mode):
                place = os.fsdecode(b"/".join([b"", *names[:count]]))
                raise CallFailed(f"{place} is now a {'link' if stat.S_ISLNK(mode) else 'file'}")
            outer, folder = folder, os.open(name, _FOLDER, dir_fd=folder)
            os.close(outer)
        yield folder, last
    finally:
        os.close(folder)


def _exists(name: bytes, folder: int) -> bool:
    return os.access(name, os.F_OK, dir_fd=folder, follow_symlinks=False)


def _put_back(copies: Copies, copy: Copy, step: Step, folder: int, name: bytes) -> None:
    mode, draft = step.file.mode, f".sandhost-{secrets.token_hex(8)}".encode()
    try:
        if stat.S_ISLNK(mode):
            os.symlink(b"".join(copies.content(copy, step.file)), draft, dir_fd=folder)
        elif stat.S_ISREG(mode):
            with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=folder), "wb") as file:
                file.writelines(copies.content(copy, step.file))
                file.flush()
                os.fchmod(file.fileno(), stat.S_IMODE(mode))
        # Something may also have turned up since the plan was shown.
        if step.action != "replace" and _exists(name, folder):
            # Cut between characters: macOS refuses a name that is not UTF-8.
            start = name[:200].decode(errors="ignore").encode() if len(name) > 200 else name
            names = (start + _ASIDE + (b"-%d" % count) * (count > 1) for count in itertools.count(1))
            os.rename(
                name, next(each for each in names if not _exists(each, folder)), src_dir_fd=folder, dst_dir_fd=folder
            )
        if not stat.S_ISDIR(mode):
            os.rename(draft, name, src_dir_fd=folder, dst_dir_fd=folder)
            return
        if step.action == "replace":
            os.unlink(name, dir_fd=folder)
        os.mkdir(name, 0o700, dir_fd=folder)
    finally:
        with contextlib.suppress(FileNotFoundError):
            os.unlink(draft, dir_fd=folder)
