"""Paths as text. Nothing here touches a disk, so links are not followed."""

import posixpath
import re
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Any
from urllib.parse import unquote

from sandhost.library.regex import compiled

_GLOB_TOKEN = re.compile(r"/\*\*$|\*\*/|\*+|\?|\[[!^]?[^\]/]+\]|\{[^{}]*,[^{}]*\}|.", re.DOTALL)
_RANGE = re.compile(r"(.)(?:-(.))?", re.DOTALL)
ANY_DEPTH = "(?:.*/)?"
_WILDCARDS = {"/**": "(?:/.*)?", "**/": ANY_DEPTH, "?": "[^/]"}


def resolve(path: str, cwd: str) -> str:
    return posixpath.normpath("/" + (path if path.startswith("/") else f"{cwd}/{path}").lstrip("/"))


def normalise(path: str, cwd: str | None = None, home: str | None = None) -> str:
    if path.startswith("file://"):
        path = unquote(path.removeprefix("file://").removeprefix("localhost"))
    if home and (path == "~" or path.startswith("~/")):
        path = home + path[1:]
    return resolve(path, cwd or "/")


def contains(folder: str, path: str) -> bool:
    return (normalise(path, folder) + "/").startswith(normalise(folder).rstrip("/") + "/")


def _translate(token: re.Match[str]) -> str:
    text = token[0]
    if text in _WILDCARDS:
        return _WILDCARDS[text]
    if text[0] == "*":
        return "[^/]*"
    if len(text) == 1:
        return text if text.isalnum() or not text.isascii() else f"\\x{ord(text):02x}"
    if text[0] == "{":
        return f"(?:{'|'.join(map(translate, text[1:-1].split(',')))})"
    negated = text[1] in "!^"
    ranges = [(first, last or first) for first, last in _RANGE.findall(text[1 + negated : -1])]
    # A range that runs backwards has only its first member, as in git.
    members = "".join(f"\\x{{{ord(first):x}}}-\\x{{{ord(max(first, last)):x}}}" for first, last in ranges)
    return f"[{'^/' * negated}{members}]" if members else re.escape(text)


def translate(glob: str) -> str:
    """As a regular expression."""
    return _GLOB_TOKEN.sub(_translate, glob)


def home_regex(home: str | None) -> str:
    return re.escape(home.rstrip("/")) if home else "(?:/~|/root|/home/[^/]+|/Users/[^/]+)"


def _any_of(regexes: Iterable[str]) -> str:
    # macOS ignores case in file names.
    return f"(?is)^(?:{'|'.join(regexes)})$"


def path_matcher(regexes: Iterable[str]) -> Any:
    return compiled(_any_of(regexes))


def glob_regex(patterns: Iterable[str], home: str | None) -> str:
    """One regular expression for all the paths that `glob` accepts."""

    def regex(pattern: str) -> str:
        start = "" if pattern.startswith("/") else ANY_DEPTH
        if pattern == "~" or pattern.startswith("~/"):
            start, pattern = home_regex(home), pattern[1:]
        return start + translate(pattern.removeprefix("./").rstrip("/"))

    return _any_of(map(regex, patterns))


@lru_cache(256)
def _matcher(patterns: tuple[str, ...], home: str | None) -> Any:
    return compiled(glob_regex(patterns, home))


def glob(patterns: str | Sequence[str], path: str, home: str | None = None) -> bool:
    """Whether any pattern matches. One that starts with neither `/` nor `~` matches at any depth."""
    patterns = (patterns,) if isinstance(patterns, str) else tuple(patterns)
    return bool(patterns) and _matcher(patterns, home).search(path.encode()) is not None
