"""The shell text that `make` or a package manager would run for a target."""

import json
import re
import shlex
from collections.abc import Iterable, Iterator

from sandhost.library.shell.model import UNKNOWN
from sandhost.util.jsontext import without_comments, without_trailing_commas

_CONTINUED = re.compile(r"\\\n[ \t]*")
_ASSIGNMENT = re.compile(r"(?:(?:export|override)\s+)*([\w.-]+)\s*([:?+!]{0,3})=\s*(.*)")
_RULE = re.compile(r"([^:=#\t][^:=#]*)::?([^;#]*)(?:;(.*))?")
_REFERENCE = re.compile(r"\$(?:\(([^()$]*)\)|\{([^{}$]*)\}|([^({]))")
_WILDCARD = re.compile(r"\$\(wildcard ([^()$]*)\)")
_JUST_HEADER = re.compile(r"@?([\w-]+)(?: [^:]*)?:(?!=)(.*)")
_JUST_FIELD = re.compile(r"\{\{ *(\w+) *\}\}|\{\{[^{}]*\}\}")
_DOLLAR = "\ue000"
_MOST_ROUNDS = 8
_LONGEST_LINE = 1 << 14
_MOST_TARGETS = 200


class _Makefile:
    """Both sides of a condition count, and what most functions or an included file give is unknown."""

    def __init__(self, text: str, given: dict[str, str]) -> None:
        self._variables = {"RM": "rm -f", "MAKE": "make", "CURDIR": ".", "PWD": ".", "HOME": "~"}
        self._given = given
        # By target: its prerequisites, and its lines.
        self.rules: dict[str, tuple[list[str], list[str]]] = {}
        current: list[str] = []
        for line in _CONTINUED.sub(" ", text.replace("\r\n", "\n")).split("\n"):
            if line.startswith("\t"):
                for target in current[:_MOST_TARGETS]:
                    self.rules[target][1].append(line)
            elif found := _ASSIGNMENT.fullmatch(line.partition("#")[0].strip()):
                self._assign(*found.groups())
            elif found := _RULE.match(line):
                current = self.expand(found[1]).split()[:_MOST_TARGETS]
                prerequisites = self.expand(found[2]).split()
                for target in current:
                    needs, lines = self.rules.setdefault(target, ([], []))
                    needs += prerequisites
                    lines += filter(None, [found[3]])

    def _assign(self, name: str, operator: str, value: str) -> None:
        if operator == "+":
            value = f"{self._variables.get(name, '')} {value}"
        if operator != "?" or name not in self._variables:
            self._variables[name] = UNKNOWN if operator == "!" else value[:_LONGEST_LINE]

    def expand(self, text: str, target: str = UNKNOWN) -> str:
        def value(found: re.Match[str]) -> str:
            name = found[found.lastindex or 0]
            own = {"$": _DOLLAR, "@": target}
            return own.get(name) or self._given.get(name) or self._variables.get(name, UNKNOWN)

        for _ in range(_MOST_ROUNDS):
            if "$" not in text or len(text) > _LONGEST_LINE:
                break
            text = _WILDCARD.sub(r"\1", text)
            text = _REFERENCE.sub(value, text, _MOST_TARGETS)
        return text[:_LONGEST_LINE].replace(_DOLLAR, "$")

    def lines(self, targets: Iterable[str], seen: set[str]) -> Iterator[str]:
        for target in targets:
            if target in self.rules and target not in seen and len(seen) < _MOST_TARGETS:
                seen.add(target)
                needs, lines = self.rules[target]
                yield from self.lines(needs, seen)
                yield from (self.expand(line, target).lstrip("\t @-+") for line in lines)

    @property
    def default(self) -> list[str]:
        first = (target for target in self.rules if not target.startswith(".") and "%" not in target)
        return [self._variables.get(".DEFAULT_GOAL") or next(first, "")]


def make_recipe(text: str, words: list[str]) -> list[str]:
    """Each line has a shell of its own. `words` are the targets and assignments that `make` was given."""
    makefile = _Makefile(text, dict(word.split("=", 1) for word in words if "=" in word))
    return list(makefile.lines([word for word in words if "=" not in word] or makefile.default, set()))


def from_justfile(text: str) -> str:
    """The Makefile that would do the same."""

    def translated(line: str) -> str:
        line = _JUST_FIELD.sub(lambda field: f"$({field[1] or 'unknown'})", line.replace("$", "$$"))
        if line[:1].isspace():
            return "\t" + line.lstrip()
        header = _JUST_HEADER.fullmatch(line)
        return f"{header[1]}:{header[2]}" if header else line.replace('"', "").replace("'", "")

    return "\n".join(map(translated, text.split("\n")))


def package_recipe(text: str, words: list[str]) -> list[str]:
    """`words` are the name of a script in `package.json` or `composer.json`, and its arguments."""
    try:
        # Bun takes comments and trailing commas.
        scripts = json.loads(without_trailing_commas(without_comments(text)))["scripts"]
        name, arguments = words[0], shlex.join(words[1:])
        own = scripts.get(name) or []
        lines = [
            scripts.get(f"pre{name}"),
            *(f"{line} {arguments}" for line in (own if isinstance(own, list) else [own])),
        ]
        lines += [scripts.get(f"post{name}"), scripts.get("prepare") if name == "install" else None]
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
        return []  # the package manager will not run it either
    return [line for line in lines if isinstance(line, str)]
