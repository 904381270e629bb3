"""Which guarded files a glob is aimed at. With no disk to look at, it is tried against examples of their patterns."""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

from sandhost.library import globs
from sandhost.library.path import normalise
from sandhost.library.patterns import Options, Rule, rules_of

# A glob that matches one of these is a way to search a project, whatever else it matches.
_ORDINARY = (
    *"main.py index.js server.js service.ts config.yml settings.py test_a.py a.test.js README.md Makefile".split(),
    *(f"a.{ending}" for ending in "json yaml yml toml ini cfg conf xml txt md csv sql sh log py js ts html".split()),
)
_WORD_SEARCH = re.compile(r"\*([a-z]+)\*")
_DEEPEST = 64
_LONGEST = 4096

_Names = tuple[str, ...]


@lru_cache(256)
def _is_specific(glob: str) -> bool:
    return not globs.has_wildcard(glob) or not any(globs.name_matches(glob, name) for name in _ORDINARY)


def _grazes(glob: str, name: str) -> bool:
    """`*store*` looks for a word, and is in `a.keystore` only by chance. `*env*` does name `.env`."""
    word = _WORD_SEARCH.fullmatch(glob.lower())
    stem = name.lower().removeprefix("a.").lstrip(".").partition(".")[0].rpartition("_")[2]
    return word is not None and stem not in (word[1], f"{word[1]}s")


@lru_cache(4096)
def _common_name(glob: str, wanted: str, searches: bool) -> str | None:
    """A name that both match."""
    for name in (globs.example(wanted), globs.example(glob)):
        if globs.name_matches(glob, name, searches) and globs.name_matches(wanted, name) and not _grazes(glob, name):
            return name
    return None


def _follow(glob: _Names, wanted: _Names, searches: bool, is_aimed: bool) -> _Names | None:
    """A path that `glob` matches, at or below `wanted`. After `**`, only a specific name takes aim again."""
    if not wanted:
        return glob if is_aimed else None
    if not glob:
        return None
    if wanted[0] == "**":
        return _follow(glob, wanted[1:], searches, False) or _after(
            glob[:1], _follow(glob[1:], wanted, searches, False)
        )
    if glob[0] == "**":
        for skipped in range(len(wanted)):
            if (rest := _follow(glob[1:], wanted[skipped:], True, False)) is not None:
                return (*map(globs.example, wanted[:skipped]), *rest)
        return None
    if (name := _common_name(glob[0], wanted[0], searches)) is None:
        return None
    names_it = wanted[0] != "*" and (_is_specific(glob[0]) or glob[0] == wanted[0])
    return _after((name,), _follow(glob[1:], wanted[1:], searches, is_aimed or names_it))


def _after(start: _Names, rest: _Names | None) -> _Names | None:
    return None if rest is None else (*start, *rest)


@lru_cache(256)
def _rules_with(name: str, patterns: tuple[str, ...], options: Options) -> list[Rule]:
    return [
        rule for rule in rules_of(patterns, options) if any(_common_name(name, each, True) for each in rule.from_top)
    ]


def _aimed_at(glob: _Names, patterns: tuple[str, ...], options: Options) -> list[_Names | None]:
    found = []
    wild = [index for index, name in enumerate(glob) if globs.has_wildcard(name) and name != "**"]
    # Only a wildcard, or a name that `**` leads to, can stand for something that the glob does not spell out.
    open_names = [name for index, name in enumerate(glob) if index in wild or (name != "**" and "**" in glob[:index])]
    for rule in dict.fromkeys(rule for name in open_names for rule in _rules_with(name, patterns, options)):
        if rule.base is None:
            for start in {index - back for index in wild for back in range(len(rule.names)) if index >= back}:
                if glob[start] != "**":
                    found.append(_after(glob[:start], _follow(glob[start:], rule.names, "**" in glob[:start], False)))
        elif rule.names[:1] != ("**",):
            found.append(_follow(glob, rule.from_top, False, False))
    return found


def candidates(glob: str, patterns: Sequence[str], given: dict[str, Any] | None = None) -> list[str]:
    """Paths that the absolute `glob` stands for: itself, its alternatives, and what it aims at among `patterns`."""
    found, options = [glob], Options(**given or {})
    for alternative in map(normalise, globs.alternatives(glob)):
        found.append(alternative)
        names = tuple(alternative.replace("/**/**", "/**").split("/")[1:])
        is_followed = len(names) <= _DEEPEST and len(alternative) <= _LONGEST and names.count("**") <= 3
        if globs.has_wildcard(alternative) and is_followed:
            found += ("/" + "/".join(path) for path in _aimed_at(names, tuple(patterns), options) if path)
    return list(dict.fromkeys(found))
