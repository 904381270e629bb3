"""The files that a path or a glob names, with links followed as the system follows them."""

import contextlib
import errno
import os
import re
from collections.abc import Callable, Iterator
from fnmatch import fnmatchcase
from unicodedata import normalize

from sandhost.library.globs import has_wildcard
from sandhost.util.paths import real_path

_CLASS = re.compile(r"\[[^\]]*\[:\w+:\][^\]]*\]")
# Nothing is there, or the way leads through a file or a loop of links, or the disk takes only names in UTF-8.
ABSENT = (errno.ENOENT, errno.ENOTDIR, errno.ELOOP, errno.EILSEQ)


def located(path: str, follow: bool) -> str:
    """Where `path` really is. Its last name stays unless a slash, a dot or `follow` leads through it."""
    folder, name = os.path.split(path)
    if follow or name in ("", ".", "..") or not os.path.islink(path):
        return real_path(path)
    return os.path.join(real_path(folder), name)


def entries(folder: str) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(folder) as found:
            return list(found)
    except OSError as error:
        if error.errno in ABSENT:
            return []
        raise


def name_matches(glob: str, name: str) -> bool:
    """Quotes are gone by now, so `[id].tsx` may be a glob or a name."""
    # On macOS an accent may be stored apart from its letter.
    if not name.isascii() and _matches(normalize("NFC", glob), normalize("NFC", name)):
        return True
    return _matches(glob, name)


def _matches(glob: str, name: str) -> bool:
    return name == glob or fnmatchcase(name, _CLASS.sub("?", glob).replace("[^", "[!"))


def _spellings(path: str) -> Iterator[str]:
    yield path
    # The shell's `$'\xff'` is a byte, which reaches here as the character of that number.
    if not path.isascii():
        with contextlib.suppress(UnicodeEncodeError):
            yield os.fsdecode(path.encode("latin-1"))


def expand(glob: str, hidden: bool, enters: Callable[[str], bool]) -> Iterator[str]:
    """As a shell does. After `**`, as for `find`, dot files and other cases match in each folder that it `enters`."""
    names = glob.split("/")
    fixed = next((index for index, name in enumerate(names) if has_wildcard(name)), len(names))
    for start in _spellings("/".join(names[:fixed])):
        yield from _below(start, names[fixed:], hidden, False, enters)


def _below(path: str, names: list[str], hidden: bool, is_deep: bool, enters: Callable[[str], bool]) -> Iterator[str]:
    if not names:
        if os.path.lexists(path):
            yield path
        return
    name, rest = names[0], names[1:]
    if name == "**" and rest:
        # `find` tests its starting point too.
        if len(rest) == 1 and not is_deep and os.path.isfile(path) and name_matches(rest[0], os.path.basename(path)):
            yield path
        waiting = [path]
        while waiting:
            found = entries((folder := waiting.pop()) or "/")
            waiting += (each.path for each in found if each.is_dir(follow_symlinks=False) and enters(each.path))
            if rest[0] in ("", ".", "..", "**"):
                yield from _below(folder, rest, True, True, enters)
            else:
                for each in found:
                    if name_matches(rest[0].lower(), each.name.lower()):
                        yield from _below(each.path, rest[1:], True, True, enters) if rest[1:] else (each.path,)
    elif has_wildcard(name):
        for each in entries(path or "/"):
            if (hidden or name[0] == "." or each.name[0] != ".") and name_matches(name, each.name):
                yield from _below(each.path, rest, hidden, is_deep, enters)
    else:
        yield from _below(f"{path}/{name}", rest, hidden, is_deep, enters)
