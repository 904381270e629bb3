"""The files that Gemini may take a tool's path to mean. Its hooks get the path as the model wrote it."""

import asyncio
import contextlib
import os
import posixpath
import time
from collections import deque
from urllib.parse import unquote

from sandhost.library.agents import LAYOUTS
from sandhost.library.path import contains, normalise
from sandhost.util.jsonio import Json, as_object, as_text

# Gemini gives up after 50 folders, but does not count those that git ignores.
_MOST_ENTRIES = 100_000
_MOST_FILES = 100
_SECONDS = 1
# Gemini decodes a path each time that it resolves it.
_DECODINGS = 3


async def other_paths(call: Json, cwd: str | None, home: str | None, on_disk: bool, finished: bool) -> list[str]:
    """Besides the path as written. Once the call has `finished`, nothing is guessed."""
    given = as_object(call["rawInput"])
    written = as_text(given.get("file_path") or given.get("dir_path"))
    if not written or call["kind"] not in ("read", "edit", "search"):
        return []
    paths = _spellings(written)
    endings = [path for path in paths if not path.startswith("/")]
    if call["name"] == "replace" and given.get("old_string") != "" and endings and cwd:
        found: list[str] = []
        is_sure = False
        if on_disk:
            with contextlib.suppress(TimeoutError):
                is_sure = await asyncio.wait_for(asyncio.to_thread(_search, cwd, endings, found), 2 * _SECONDS)
        paths += found
        if not (is_sure or finished):
            paths += [file for file in _settings_files(cwd, home) if _ends_with(file, endings)]
    return [path for path in paths if path != written]


def _spellings(path: str) -> list[str]:
    paths = [path.replace("\0", "")]
    if paths[0].startswith("@"):
        paths.append(paths[0][1:].lstrip("/\\"))
    for _ in range(_DECODINGS):
        paths = list(dict.fromkeys([*paths, *map(unquote, paths)]))
    return paths


def _ends_with(file: str, endings: list[str]) -> bool:
    """As Gemini compares them: the whole of the file's name, but any tail of a folder's."""
    name = posixpath.basename(file)
    return any(posixpath.basename(ending) == name and file.endswith(ending.replace("\\", "/")) for ending in endings)


def _search(cwd: str, endings: list[str], found: list[str]) -> bool:
    """`replace` looks through the workspace for a file that is not where it was said to be.

    Returns whether `found` is sure to hold Gemini's choice.
    """
    if os.path.exists(os.path.join(cwd, endings[0])):
        return True
    names = set(map(posixpath.basename, endings))
    folders, entries, deadline = deque([cwd]), 0, time.monotonic() + _SECONDS
    while folders:
        with contextlib.suppress(OSError, ValueError), os.scandir(folders.popleft()) as listing:
            for entry in listing:
                if (entries := entries + 1) > _MOST_ENTRIES or len(found) > _MOST_FILES or time.monotonic() > deadline:
                    return False
                if entry.is_dir(follow_symlinks=False):
                    folders.append(entry.path)
                elif entry.name in names and _ends_with(entry.path, endings):
                    found.append(os.fsencode(entry.path).decode(errors="replace"))
    return bool(found)


def _settings_files(cwd: str, home: str | None) -> list[str]:
    paths = (normalise(path, cwd, home) for layout in LAYOUTS.values() for path in layout.paths)
    return [path for path in paths if contains(cwd, path) and "/~/" not in path]
