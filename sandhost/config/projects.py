"""Finds projects: the folders that have a `.sandhost/`, and the clone that a worktree belongs to."""

import os
import stat
from collections.abc import Iterable
from pathlib import Path

from sandhost.errors import BadInput
from sandhost.home import Home
from sandhost.util.files import read_text
from sandhost.util.repository import own_head, up_to_root

MOST_POLICIES = 16
SANDHOST_FOLDER = ".sandhost"
PROJECT_FOLDER = f"{SANDHOST_FOLDER}/policies"
PROJECT_CONFIG = f"{SANDHOST_FOLDER}/config.toml"
PROJECT_LOCK = f"{SANDHOST_FOLDER}/sandhost.lock"

_LONGEST_PATH = 8192


def is_project_name(name: str) -> bool:
    """They are named `NAME@ROOT`, which no file's name can be."""
    return "@/" in name


def find_projects(home: Home, folders: Iterable[str]) -> list[str]:
    """The roots of those at or above each folder, as far as its repository's root. Outside one, only at the folder."""
    roots: list[str] = []
    for folder in folders:
        if not (os.path.isabs(folder) and os.path.isdir(folder)):
            continue
        path = up_to_root(folder) or [os.path.realpath(folder)]
        roots += (root for root in reversed(path) if has_sandhost_folder(root))
    return [root for root in dict.fromkeys(roots) if Path(root, PROJECT_FOLDER) != home.policies.resolve()]


def has_sandhost_folder(root: str) -> bool:
    return os.path.lexists(f"{root}/{SANDHOST_FOLDER}")


def is_own_regular_file(path: Path) -> bool:
    """And reached through no link."""
    try:
        found = path.lstat()
    except OSError:
        return False
    return stat.S_ISREG(found.st_mode) and found.st_uid == os.geteuid() and path.resolve() == path


def main_folder(folder: str) -> str:
    """The real path of `folder`; in a linked worktree, that of its twin in the clone's first."""
    steps = up_to_root(folder)
    if not (steps and (head := own_head(steps[-1]))):
        return os.path.realpath(folder)
    git = Path(os.path.realpath(os.path.dirname(head)))
    # Any folder can claim to be a worktree. It is one only if the clone says so too.
    try:
        named = git / read_text(git / "gitdir", _LONGEST_PATH).strip()
        is_linked = git.parent.name == "worktrees" and os.path.realpath(named.parent) == steps[-1]
    except (BadInput, ValueError):
        is_linked = False
    if not is_linked:
        return steps[0]
    clone = git.parents[2] if git.parents[1].name == ".git" else git.parents[1]
    return str(clone / Path(steps[0]).relative_to(steps[-1]))
