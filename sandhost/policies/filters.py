"""A policy's `match`: which events are worth a call. Each field becomes a regular expression, run by RE2."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import re2

from sandhost.errors import BadInput
from sandhost.library.path import glob_regex
from sandhost.model.catalogue import Hook, find_hook
from sandhost.util.text import quoted, unknown
from sandhost.views.subject import Subject
from sandhost.views.tool_reader import KINDS

# By field: the expression that one of its values must match.
Filter = dict[str, str]

_FIELDS = {"kind": "tool", "tool": "tool", "path": "tool", "command": "tool", "text": "text"}
_GLOBS = ("kind", "tool", "path")
_LONGEST_FILTER = 16_384
# A glob's `~` becomes this, and so does the home folder of an event's path.
_HOME = "/~"

# The host runs a pattern only where that is sure to be quick. A worker runs the rest, within the policy's limits.
_LONGEST_IN_HOST = 2000
_MOST_STEPS = 2_000_000
_MOST_REMEMBERED = 256
_SMALL = re2.Options()
_SMALL.log_errors, _SMALL.max_mem = False, 1 << 16


def read_filters(declared: object, hooks: Iterable[str]) -> dict[str, Filter]:
    """By hook. Raises `BadInput`."""
    if not isinstance(declared, dict):
        raise BadInput('"match" must give a filter for each hook, by its name')
    filters = {}
    for name, fields in declared.items():
        hook = find_hook(str(name))
        if hook.name not in hooks:
            raise BadInput(f'"match" has a filter for "{name}", which is not among the hooks')
        if not isinstance(fields, dict):
            raise BadInput(f'"match" for "{name}" must give fields: {", ".join(_FIELDS)}')
        try:
            filters[hook.name] = {field: _pattern(hook, str(field), value) for field, value in fields.items()}
        except BadInput as error:
            raise BadInput(f'"match" for "{name}": {error}') from None
    return {hook: fields for hook, fields in filters.items() if fields}


def _pattern(hook: Hook, field: str, value: Any) -> str:
    if field not in _FIELDS:
        raise BadInput(unknown("field", field, _FIELDS))
    if _FIELDS[field] != hook.view:
        raise BadInput(f'this hook has no "{field}" to match')
    texts = value if isinstance(value, list) and field in _GLOBS else [value]
    if not texts or not all(isinstance(text, str) for text in texts):
        raise BadInput(f'"{field}" must be a string' + " or a list of strings" * (field in _GLOBS))
    if sum(map(len, texts)) > _LONGEST_FILTER:
        raise BadInput(f'"{field}" is longer than {_LONGEST_FILTER} characters')
    if field == "path":
        return glob_regex(tuple(texts), _HOME)
    if field not in _GLOBS:
        return str(texts[0])
    for text in texts if field == "kind" else ():
        if text not in KINDS and not re.search("[*?{[]", text):
            raise BadInput(f"{unknown('kind', text, KINDS)} (the kinds are {', '.join(map(quoted, KINDS))})")
    # As a path of one part, in which a slash is a letter like any other.
    return glob_regex(tuple(_as_path(text) for text in texts), None)


def _as_path(name: str) -> str:
    return "/" + name.replace("/", "\x01")


def values_of(subject: Subject, field: str, parts: Sequence[str | None]) -> list[str]:
    if subject.tool is None:
        return [subject.text]
    view = subject.tool.view
    if field == "command":
        return [part for part in parts if part]
    if field != "path":
        return [_as_path(view["kind" if field == "kind" else "name"])]
    home = (subject.home or "").rstrip("/")
    inside = (_HOME + path[len(home) :] for path in view["paths"] if home and f"{path}/".startswith(f"{home}/"))
    return [*view["paths"], *inside]


class _Field:
    """One field of several policies' filters, all tried in one pass. Policies are bits of a mask."""

    def __init__(self, name: str, patterns: Mapping[int, str]) -> None:
        self.name = name
        # Those whose pattern is in the set, and those whose pattern is too costly for that.
        self._cheap = self.costly = 0
        self._bits: list[int] = []
        self._set = re2.Set.SearchSet()
        self._remembered: dict[str, int] | None = {} if name in ("kind", "tool") else None
        steps = 1
        for bit, pattern in patterns.items():
            if size := _program_size(pattern):
                self._set.Add(pattern.encode())
                self._bits.append(bit)
                self._cheap, steps = self._cheap | bit, steps + size
            else:
                self.costly |= bit
        # RE2 reports no match when it runs out of memory, which one that always matches gives away.
        self._set.Add(b"")
        self._bits.append(0)
        try:
            self._set.Compile()
        except re2.error:
            steps = _MOST_STEPS + 1
        self._longest = _MOST_STEPS // steps

    def failing(self, values: list[str]) -> int | None:
        """The policies that none of the values matches. None if the host cannot tell."""
        if self._remembered and (failing := self._remembered.get(values[0])) is not None:
            return failing
        failing, room = self._cheap, self._longest
        for value in values:
            room -= len(value) + 8
            if room < 0 or not (found := self._set.Match(value.encode(errors="replace"))):
                return None
            for index in found:
                failing &= ~self._bits[index]
        if self._remembered is not None and len(self._remembered) < _MOST_REMEMBERED and len(values[0]) < 100:
            self._remembered[values[0]] = failing
        return failing


def _program_size(pattern: str) -> int | None:
    try:
        is_quick_to_parse = len(pattern) <= _LONGEST_IN_HOST and r"\p" not in pattern.lower()
        return int(re2.compile(pattern.encode(), _SMALL).programsize) if is_quick_to_parse else None
    except re2.error:
        return None


class FilterSet:
    """The filters of all the policies on one hook."""

    def __init__(self, filters: Sequence[Filter]) -> None:
        by_field = {
            field: {1 << index: each[field] for index, each in enumerate(filters) if field in each} for field in _FIELDS
        }
        self._fields = [_Field(name, patterns) for name, patterns in by_field.items() if patterns]
        self._is_exact = not any(field.costly for field in self._fields)

    def failing(self, subject: Subject) -> tuple[int, bool]:
        """The mask of the filters that the event surely fails, and whether it surely matches all the others."""
        mask, is_exact = 0, self._is_exact and len(subject.parts) == 1
        for field in self._fields:
            if (failing := field.failing(values_of(subject, field.name, subject.parts))) is None:
                is_exact = False
            else:
                mask |= failing
        return mask, is_exact
