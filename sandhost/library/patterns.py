"""A setting's path patterns, read as a `.gitignore` at the project's root. docs/guards.md has the rules."""

import posixpath
import re
from collections.abc import Sequence
from functools import lru_cache
from itertools import groupby
from typing import Any, NamedTuple

from sandhost.library import globs
from sandhost.library.path import ANY_DEPTH, home_regex, path_matcher, translate

# In a setting that loosens, `/bin` or `/var/**` is taken for the project's own.
_SYSTEM_FOLDERS = (
    "bin boot dev etc home lib lib64 media mnt opt private proc root run sbin srv sys usr var"
    " Applications Library System Users Volumes"
).split()
_ESCAPED = re.compile(r"\\(.)")


class Options(NamedTuple):
    root: str | None = None
    home: str | None = None
    # What the patterns cover is let through, so in doubt they cover less.
    loosens: bool = False
    # The path is deleted or moved, with all that it holds.
    whole: bool = False


class Rule(NamedTuple):
    """One reading of a pattern."""

    takes_back: bool
    # Where `names` start: a folder, "" for the top, "~" for a home that is not known, or None for any depth.
    base: str | None
    names: tuple[str, ...]

    def regex(self) -> str:
        start = {None: ANY_DEPTH, "~": home_regex(None)}.get(self.base) or re.escape(self.base or "")
        glob = "".join(f"/{name}" for name in self.names)
        return start + translate(glob[self.base is None :]) + "(?:/.*)?"

    def matches(self, path: str) -> bool:
        return path_matcher([self.regex()]).search(path.encode()) is not None

    def at(self, base: str) -> "Rule":
        return self._replace(base=base.rstrip("/"))

    @property
    def from_top(self) -> tuple[str, ...]:
        return (*(self.base or "").split("/")[1:], *self.names)


def _is_too_wide(rule: Rule, glob: str, options: Options) -> bool:
    """Whether `/x`, as an absolute path, would free a system folder, or the project or the home by accident."""
    if set(rule.names[1:]) - {"*", "**"} and not globs.has_wildcard(rule.names[0]):
        return False
    tops = _SYSTEM_FOLDERS
    if not glob.endswith("*"):
        tops = [*tops, *(folder.split("/")[1] for folder in (options.root, options.home) if folder and "/" in folder)]
    return not rule.names or any(globs.name_matches(rule.names[0], top) for top in tops)


def _readings(glob: str, takes_back: bool, options: Options) -> list[Rule]:
    names = posixpath.normpath(glob.lstrip("/")).split("/")
    while names[1:] and names[-1] == "**":
        names.pop()
    rule, root = Rule(takes_back, None, tuple(name for name in names if name != ".")), options.root
    is_confined = options.loosens and not takes_back
    if glob == "~" or glob.startswith("~/"):
        return [rule._replace(names=rule.names[1:]).at(options.home or "~")]
    if names[0] == "..":
        ups = names.count("..")
        base = posixpath.normpath(f"{root}{'/..' * ups}")
        return [rule._replace(names=rule.names[ups:]).at(base)] if root and not is_confined else []
    at_root = [rule.at(root)] if root else []
    if glob.startswith("/"):
        return at_root if is_confined and _is_too_wide(rule, glob, options) else [*at_root, rule.at("/")]
    if glob.startswith("./") or not rule.names:
        return at_root
    # Git anchors a pattern with a slash in it, so that is where its folders are expected.
    below_root = [each._replace(names=("**", *rule.names)) for each in at_root] + at_root * (len(rule.names) > 1)
    return below_root if is_confined else [*below_root, rule]


@lru_cache(64)
def rules_of(patterns: tuple[str, ...], options: Options) -> list[Rule]:
    rules = []
    for pattern in map(str.strip, patterns):
        glob = _ESCAPED.sub(lambda found: f"[{found[1]}]" if found[1] in "*?[{" else found[1], pattern.lstrip("!"))
        for alternative in filter(None, globs.alternatives(glob)):
            rules += _readings(alternative, pattern.startswith("!"), options)
    return rules


@lru_cache(64)
def _matchers(patterns: tuple[str, ...], options: Options, in_project: bool) -> list[tuple[bool, Any]]:
    """Last first. Inside the project, a name does not count by the folders above its root."""
    rules = rules_of(patterns, options)
    if in_project:
        rules = [rule for rule in rules if rule.base is not None or not rule.matches(options.root or "")]
    runs = groupby(reversed(rules), lambda rule: rule.takes_back)
    return [(takes_back, path_matcher([rule.regex() for rule in run])) for takes_back, run in runs]


def _holds(path: str, rule: Rule) -> bool:
    """Whether the folder, or one that a glob stands for, is on the way to what an anchored rule names."""
    names, wanted = path.removesuffix("/**/*").rstrip("/").split("/")[1:], rule.from_top
    if len(names) > len(wanted) - (not globs.has_wildcard(path)):
        return False
    for name, glob in zip(names, wanted, strict=False):
        # A name with an extension is a file, which holds nothing.
        fits = globs.name_matches(glob, name) and (not globs.has_wildcard(glob) or "." not in name[1:])
        if "**" in (name, glob) or not (fits or globs.name_matches(name, glob, dot_files=False)):
            return False
    return True


def covered(patterns: Sequence[str], paths: Sequence[str], given: dict[str, Any] | None = None) -> list[str]:
    """Those of the absolute `paths` that the patterns cover."""
    if isinstance(patterns, str) or isinstance(paths, str):
        raise TypeError
    key, options = tuple(patterns or ()), Options(**given or {})
    place = options._replace(whole=False)
    # What a folder holds can only make the answer stricter.
    held = [rule for rule in rules_of(key, place) if rule.base is not None] if options.whole else []
    held = [rule for rule in held if rule.takes_back == options.loosens]
    inside = options.root and options.root.rstrip("/") + "/"

    def is_covered(path: str) -> bool:
        if held and any(_holds(path, rule) for rule in held):
            return not options.loosens
        text = path.encode()
        matchers = _matchers(key, place, bool(inside and f"{path}/".startswith(inside)))
        return next((not takes_back for takes_back, matcher in matchers if matcher.search(text)), False)

    return [path for path in paths if is_covered(path)]
