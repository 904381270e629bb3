"""Notices changed files by their metadata, which works through links, renames and folders that do not exist yet."""

import os
from itertools import islice
from pathlib import Path

from sandhost.config.roster import Roster
from sandhost.errors import BadInput

Snapshot = list[tuple[object, ...]]

# A repository chooses what its `lib/` holds, and must not be able to stall the host.
_MOST_MODULES = 2000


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
        walked = (step for folder in filter(os.path.isdir, folders) for step in islice(os.walk(folder), _MOST_MODULES))
        modules = islice((f"{top}/{name}" for top, _, names in walked for name in sorted(names)), _MOST_MODULES)
        config = [roster.config_file] if roster.config_file else []
        return [*map(_stamp, config + files), *map(_stamp, modules)]
    except BadInput as error:
        return [(str(error),)]
