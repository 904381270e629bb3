"""Paths as text. Nothing here touches a disk, so links are not followed."""

import posixpath
import re
from collections.abc import Sequence
from functools import lru_cache
from typing import Any
from urllib.parse import unquote

from sandhost.library.regex import compiled

_GLOB_TOKEN = re.compile(r"/\*\*$|\*\*/|\*+|\?|\[[!^]?[^\]/]+\]|\{[^{}]*,[^{}]*\}|.", re.DOTALL)
_WILDCARDS = {"/**": "(?:/.*)?", "**/": "(?:.*/)?", "?": "[^/]"}


def resolve(path: str, cwd: str) -> str:
    return posixpath.normpath("/" + posixpath.join(cwd, path).lstrip("/"))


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
        return f"(?:{'|'.join(_GLOB_TOKEN.sub(_translate, choice) for choice in text[1:-1].split(','))})"
    negated = text[1] in "!^"
    members = "".join(char if char == "-" or char.isalnum() else re.escape(char) for char in text[1 + negated : -1])
    return f"[{'^/' * negated}{members}]"


@lru_cache(256)
def _matcher(patterns: tuple[str, ...], home: str | None) -> Any:
    def regex(pattern: str) -> str:
        start = "" if pattern.startswith("/") else "(?:.*/)?"
        if pattern == "~" or pattern.startswith("~/"):
            start, pattern = (
                re.escape(home.rstrip("/")) if home else "(?:/~|/root|/home/[^/]+|/Users/[^/]+)",
                pattern[1:],
            )
        return start + _GLOB_TOKEN.sub(_translate, pattern.removeprefix("./").rstrip("/"))

    # macOS ignores case in file names.
    return compiled(f"(?is)^(?:{'|'.join(map(regex, patterns))})$")


def glob(patterns: str | Sequence[str], path: str, home: str | None = None) -> bool:
    """Whether any pattern matches. One that starts with neither `/` nor `~` matches at any depth."""
    patterns = (patterns,) if isinstance(patterns, str) else tuple(patterns)
    return bool(patterns) and _matcher(patterns, home).search(path.encode()) is not None
