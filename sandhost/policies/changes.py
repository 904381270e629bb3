"""Notices changed files by their metadata, which works through links, renames and folders that do not exist yet."""

import asyncio
import contextlib
import os
import time
from collections.abc import Callable, Iterable
from functools import partial
from itertools import islice
from pathlib import Path
from typing import TypeVar

from sandhost.config.entry import PolicyFinder
from sandhost.config.folder import is_policy_file
from sandhost.errors import BadInput
from sandhost.model.languages import LANGUAGES
from sandhost.util.files import has_writer, stamp

Snapshot = list[tuple[object, object]]

_Value = TypeVar("_Value")

# A repository chooses what its `lib/` holds, and must not be able to stall the host.
_MOST_MODULES = 2000
_SUFFIXES = tuple(LANGUAGES)
# How long an editor may pause between two writes, and between emptying or deleting a file and writing it.
_WRITING_SECONDS = 0.5
_EMPTY_SECONDS = 1.0
# How long a writer that keeps the file open is waited for.
_OPEN_SECONDS = 3.0
# How long to try, where files keep changing and there is no last good version to go by.
PATIENCE_SECONDS = 3
_POLL_SECONDS = 0.005
# Of the clock that stamps files.
_TICK_SECONDS = 0.01


class StillSaving(Exception):
    pass


def snapshot(finder: PolicyFinder) -> Snapshot:
    config = [finder.config_file] if finder.config_file else []
    try:
        files = finder.files()
    except BadInput as error:
        return [(str(error), None), *((path, stamp(path)) for path in config)]
    folders = dict.fromkeys(f"{os.path.dirname(file) or '.'}/lib" for file in files if is_policy_file(file.name or "."))
    walked = (step for folder in filter(os.path.isdir, folders) for step in islice(os.walk(folder), _MOST_MODULES))
    names = islice((f"{top}/{name}" for top, _, names in walked for name in sorted(names)), _MOST_MODULES)
    modules = (name for name in names if name.endswith(_SUFFIXES))
    paths: list[Path | str] = [*config, *files, *modules]
    return [(path, stamp(path)) for path in paths]


def seconds_until_saved(path: Path) -> float:
    """How long the file must still be left alone, to be sure that it is not in the middle of being saved."""
    folder_changed = next(filter(None, map(stamp, Path(os.path.realpath(path)).parents)))[3]
    if found := stamp(path):
        _, size, written, changed = found
        # A rename comes after the last write, and moves the ctime and the folder's but not the mtime. The ctime alone
        # proves nothing: it is also ahead for a moment in the middle of a write.
        is_renamed = written != changed and folder_changed >= changed - _TICK_SECONDS * 1e9
        pause = _EMPTY_SECONDS if not size else _TICK_SECONDS if is_renamed else _WRITING_SECONDS
    else:
        changed, pause = folder_changed, _EMPTY_SECONDS
    return min(pause, changed / 1e9 + pause - time.time())


def _is_being_written(path: Path) -> bool:
    if (found := stamp(path)) is None:
        return False
    _, size, _, changed = found
    # Truncating sets the size first, and the times only when the disk has caught up.
    return (not size or time.time() < changed / 1e9 + _OPEN_SECONDS) and has_writer(path)


async def read_when_saved(paths: Iterable[Path], read: Callable[[], _Value]) -> _Value:
    """Calls `read` once the files have been left alone. Raises `StillSaving` if one changes meanwhile.

    A file that is half written, or deleted to be made again, can be valid and still lack a guard.
    """
    stamps = {path: stamp(path) for path in paths}

    def check() -> None:
        if any(stamp(path) != before for path, before in stamps.items()):
            raise StillSaving

    started, pause = time.monotonic(), max(map(seconds_until_saved, stamps), default=0)
    while time.monotonic() - started < (_OPEN_SECONDS if any(map(_is_being_written, stamps)) else pause):
        await asyncio.sleep(_POLL_SECONDS)
        check()
    value = read()
    check()
    return value


async def saved_text(path: Path, read: Callable[[Path], str | None], last_good: str | None) -> str | None:
    """What `read` gives once the file has been saved; or `last_good`, if it changes again meanwhile."""
    with contextlib.suppress(BadInput):
        if read(path) == last_good:
            return last_good
    deadline, longest = time.monotonic() + PATIENCE_SECONDS, ""
    while time.monotonic() < deadline:
        try:
            return await read_when_saved([path], partial(read, path))
        except StillSaving:
            if last_good is not None:
                return last_good
            with contextlib.suppress(BadInput):
                longest = max(longest, read(path) or "", key=len)
    # The first version ever seen is saved again and again. What is half written is shorter than the whole.
    return longest
