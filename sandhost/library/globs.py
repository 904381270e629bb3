"""Globs taken apart: their alternatives, and their names one at a time."""

import re
from collections.abc import Iterator
from fnmatch import fnmatchcase
from itertools import islice

from sandhost.library.path import translate
from sandhost.library.regex import compiled

_MOST_ALTERNATIVES = 256
_LONGEST_EXPANDED = 4096
_BRACES = re.compile(r"\{([^{}]*,[^{}]*)\}")
_WILDCARD = re.compile(r"[*?]|\[[^\]]+\]")
_REGEX_TOKEN = re.compile(r"\.[*+]|\\w[*+]|\[\^/\][*+]|\\.|\[[^\]]+\]|\(\?:|\)\?|.", re.DOTALL)
_REGEX_MARKS = {"(": "{", "(?:": "{", "|": ",", ")": "}", ")?": ",}", ".": "?", "\\d": "[0-9]", "\\w": "?"}


def _expand(glob: str, depth: int) -> Iterator[str]:
    if depth > 16 or not (found := _BRACES.search(glob)):
        yield glob
        return
    for choice in found[1].split(","):
        yield from _expand(glob[: found.start()] + choice + glob[found.end() :], depth + 1)


def alternatives(glob: str) -> list[str]:
    """`a.{b,c}` as `a.b` and `a.c`. Where that makes too many, the glob itself stands for the rest."""
    if "{" not in glob or len(glob) > _LONGEST_EXPANDED:
        return [glob]
    found = list(islice(_expand(glob, 0), _MOST_ALTERNATIVES))
    return list(dict.fromkeys(found)) + [glob] * (len(found) == _MOST_ALTERNATIVES)


def has_wildcard(glob: str) -> bool:
    return _WILDCARD.search(glob) is not None


def name_matches(glob: str, name: str, dot_files: bool = True) -> bool:
    """Without `dot_files`, a wildcard does not match a leading dot, as in a shell."""
    if not has_wildcard(glob):
        return glob.lower() == name.lower()
    if not dot_files and name.startswith(".") and not glob.startswith("."):
        return False
    return fnmatchcase(name.lower(), glob.lower().replace("[^", "[!"))


def escaped(path: str) -> str:
    """A glob for just this path."""
    return re.sub(r"[*?[{]", r"[\g<0>]", path)


def names_file(glob: str, path: str) -> bool:
    """Whether an absolute glob matches the whole path. Unlike in `path.glob`, case counts, as this decides a grant."""
    return compiled(f"(?s)^{translate(glob)}$").search(path.encode()) is not None


def example(glob: str) -> str:
    """A short name that the glob matches."""
    filled = re.sub(r"^\*+(?=\.|$)|(?<=\.)\*+$", "a", glob)
    return _WILDCARD.sub(lambda found: {"*": "", "?": "a"}.get(found[0], found[0][1:2]), filled)


def from_regex(regex: str) -> list[str] | None:
    """Globs for the names in which a regular expression finds something, if it is that simple."""
    glob = ""
    for token in _REGEX_TOKEN.findall(regex):
        if token in _REGEX_MARKS:
            glob += _REGEX_MARKS[token]
        elif token in ("*", "+", "?", "{", ",") or (token[0] == "\\" and token[1:].isalnum()):
            return None
        else:
            glob += "*" if token[1:] and token[-1] in "*+" else token.removeprefix("\\")
    glob = re.sub(r"\{([^{},]*)\}", r"\1", glob)
    globs = [f"*{each}*".replace("*^", "").replace("$*", "") for each in alternatives(f"{{{glob},{glob}}}")]
    return None if any("{" in each for each in globs) else [re.sub(r"\*+", "*", each) for each in globs]
