"""Folders and links that are not on the disk yet, as an earlier command of the same line will make them."""

import os

from sandhost.disk.folders import Folders
from sandhost.library.globs import has_wildcard
from sandhost.util.paths import real_path


def through_coming_folders(path: str) -> str:
    """`new/../a` leads nowhere now, and to `a` after `mkdir new`."""
    if "/.." not in path:
        return path
    names: list[str] = []
    missing = 0
    for index, name in enumerate(given := path.split("/")):
        if missing and name == "..":
            names.pop()
            missing -= 1
        elif not (missing and name in ("", ".")):
            if missing or not os.path.lexists("/".join([*names, name]) or "/"):
                if has_wildcard(name) or name in ("", ".", ".."):
                    return "/".join(names + given[index:])
                missing += 1
            names.append(name)
    return "/".join(names) + "/" * (given[-1] == "..")


def through_coming_link(folders: Folders, path: str, commit: str, follow: bool) -> str:
    """Where the path will lead, if its first missing name is a link in the commit."""
    above, missing = path.rstrip("/") or "/", [""] * path.endswith("/")
    while not os.path.lexists(above):
        above, name = os.path.split(above)
        missing.insert(0, name)
    if not missing or not missing[0] or not (missing[1:] or follow):
        return path
    folder = folders.at(real_path(above))
    target = folder.repository and folder.repository.link_in(commit, folder.relative(missing[0]))
    return os.path.join(folder.path, target, *missing[1:]) if target else path
