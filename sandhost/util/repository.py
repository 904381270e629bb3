"""Finds a git repository's root and branch by reading its files. Running git could run the repository's code."""

import os
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path

from sandhost.errors import BadInput
from sandhost.util.files import read_text, stamp

_LONGEST_FILE = 8192
_BRANCH = "ref: refs/heads/"
# What HEAD holds where the refs are in a reftable.
_NO_BRANCH = ".invalid"


def _first_line(path: str) -> str:
    try:
        return read_text(Path(path), _LONGEST_FILE).partition("\n")[0].strip()
    except (BadInput, ValueError):
        return ""


def own_head(folder: str) -> str | None:
    """The HEAD file, if `folder` is the root of a repository, a worktree or a submodule."""
    git = f"{folder}/.git"
    if os.path.isfile(git) and (line := _first_line(git)).startswith("gitdir: "):
        return os.path.join(folder, line.removeprefix("gitdir: "), "HEAD")
    return f"{git}/HEAD" if os.path.isfile(f"{git}/HEAD") else None


def _upwards(folder: str) -> Iterator[str]:
    yield folder
    while (parent := os.path.dirname(folder)) != folder:
        yield (folder := parent)


def up_to_root(folder: str) -> list[str]:
    """The real path of `folder`, and those above it as far as its repository's root. Empty outside a repository."""
    if not os.path.isdir(folder):
        return []
    steps = []
    for step in _upwards(os.path.realpath(folder)):
        steps.append(step)
        if own_head(step):
            return steps
    return []


def project_root(folder: str, home: str | None) -> str:
    """The root of the repository that holds `folder`, or else `folder`.

    It is spelt as `folder` is, because the paths in tool calls are compared with it as text.
    """
    steps = up_to_root(folder)
    # Many people keep their home folder in git, and it is nobody's project.
    if not steps or steps[-1] in ("/", home and os.path.realpath(home)):
        return folder
    return next((step for step in _upwards(folder) if os.path.realpath(step) == steps[-1]), folder)


def head_file(folder: str) -> str | None:
    steps = up_to_root(folder)
    return own_head(steps[-1]) if steps else None


def branch(head: str) -> str | None:
    """The branch that a HEAD file names now."""
    return _branch(head, stamp(head))


@lru_cache(256)
def _branch(head: str, _: object) -> str | None:
    line = _first_line(head)
    name = line.removeprefix(_BRANCH)
    return name if line.startswith(_BRANCH) and name != _NO_BRANCH else None
