"""Notices changed files by their metadata, which works through links, renames and folders that do not exist yet."""

import os
from pathlib import Path

from sandhost.config.roster import Roster
from sandhost.errors import BadInput

Snapshot = list[tuple[object, ...]]


def _stamp(path: Path | str) -> tuple[object, ...]:
    try:
        found = os.stat(path)
    except OSError as error:
        return (path, error.errno)
    return (path, found.st_ino, found.st_size, found.st_mtime_ns, found.st_ctime_ns)


def snapshot(roster: Roster) -> Snapshot:
    try:
        files = roster.files()
        folders = dict.fromkeys(f"{os.path.dirname(file) or '.'}/lib" for file in files)
        modules = [f"{top}/{name}" for folder in folders for top, _, names in os.walk(folder) for name in sorted(names)]
        config = [roster.config_file] if roster.config_file else []
        return [*map(_stamp, config + files), *map(_stamp, modules)]
    except BadInput as error:
        return [(str(error),)]
