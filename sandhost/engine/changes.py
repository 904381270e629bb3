"""Notices changed files by their metadata, which works through links, renames and folders that do not exist yet."""

import os
from pathlib import Path

from sandhost.config.roster import Roster
from sandhost.errors import BadInput

Snapshot = list[tuple[object, ...]]


def _stamp(path: Path) -> tuple[object, ...]:
    try:
        found = os.stat(path)
    except OSError as error:
        return (path, error.errno)
    return (path, found.st_ino, found.st_size, found.st_mtime_ns, found.st_ctime_ns)


def snapshot(roster: Roster) -> Snapshot:
    try:
        return [_stamp(path) for path in (roster.home.config, *roster.files())]
    except BadInput as error:
        return [(str(error),)]
