"""What following a line yields, and the shell's state along the way."""

import posixpath
import re
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Literal, NamedTuple

from sandhost.library.path import contains, resolve
from sandhost.library.shell.syntax import Node

# Stands in a text for each piece that cannot be known. As a character, it survives being parsed again by `sh -c`.
UNKNOWN = "\ufffc"
SOMEWHERE = f"/{UNKNOWN}"
# The home folder, where that is not known.
SOME_HOME = "/~"
LONGEST_PATH = 4096
_MOST_VALUES = 256
_THROUGH_A_LINK = re.compile(r"(?:^|/)(?:\.\.(?:/|$)|\.$)|/$")

Access = Literal["read", "use", "write", "empty", "edit", "attributes", "move", "delete"]
# What the output of a substitution becomes: one variable's value, or a list of assignments.
Capture = Literal["value", "variables"]


class Word(NamedTuple):
    """An expanded word, or what flows through a pipe."""

    text: str
    # The programs whose unknown output is in it.
    origins: frozenset[str] = frozenset()

    @property
    def known(self) -> bool:
        return UNKNOWN not in self.text

    def but(self, text: str) -> "Word":
        return Word(text, self.origins)


NOTHING = Word("")
MYSTERY = Word(UNKNOWN)


def join(words: "list[Word]", separator: str = " ") -> Word:
    if len(words) == 1:
        return words[0]
    return Word(separator.join([word.text for word in words]), NOTHING.origins.union(*[word.origins for word in words]))


class File(NamedTuple):
    path: str
    access: Access
    recursive: bool = False
    # Not normalised, where a link could make that differ from `path`.
    exact: str | None = None


class Code(NamedTuple):
    language: str
    source: Word


class Flags(dict[str, str | bool]):
    """By flag, its last value. `given` has every value, in order."""

    given: tuple[tuple[str, str], ...] = ()

    def add(self, flag: str, value: str | bool) -> None:
        self[flag] = value
        if isinstance(value, str) and len(self.given) < _MOST_VALUES:
            self.given += ((flag, value),)

    def all(self, flags: str) -> list[str]:
        names = flags.split()
        return [value for flag, value in self.given if flag in names]


@lru_cache(1024)
def _names(flags: str) -> frozenset[str]:
    return frozenset(flags.split())


@dataclass(slots=True)
class Command:
    words: list[Word]
    name: str
    cwd: str
    via: tuple[str, ...]
    remote: bool
    stdin: Word | None
    pipeline: tuple[int, int] | None
    env: dict[str, str]
    root: str | None = None
    # The name with its subcommands, as far as they change what the options mean: "git push".
    program: str = ""
    flags: Flags = field(default_factory=Flags)
    operands: list[Word] = field(default_factory=list)
    redirects: list[tuple[str, str]] = field(default_factory=list)
    files: list[File] = field(default_factory=list)
    code: Code | None = None
    # The paths that its code may change, going by the names and texts in it.
    guesses: list[str] = field(default_factory=list)
    # A `cd` after which the line goes on, whether or not it fails.
    is_unchecked: bool = False
    captured: Capture | None = None

    def has(self, flags: str) -> bool:
        return not _names(flags).isdisjoint(self.flags) if self.flags else False

    def value(self, flags: str) -> str | None:
        for flag in flags.split() if self.flags else ():
            if isinstance(value := self.flags.get(flag), str):
                return value
        return None

    @property
    def arguments(self) -> list[Word]:
        """The operands after the subcommands."""
        return self.operands[self.program.count(" ") :]

    @property
    def top(self) -> str:
        """The top of its repository. Outside the project, the working folder stands for that."""
        return self.root if self.root and contains(self.root, self.cwd) else self.cwd

    def path(self, text: str) -> str:
        return absolute(text, self.cwd)

    def exact(self, text: str) -> str:
        """As the system gets it. A last slash, or `..`, leads through a link."""
        path = self.path(text)
        return self.through_links(text, path) or path

    def through_links(self, text: str, path: str) -> str | None:
        """The exact form of `text`, where that could lead elsewhere than its normalised `path`."""
        return posixpath.join(self.cwd, text) if UNKNOWN not in path and _THROUGH_A_LINK.search(text) else None


def absolute(text: str, cwd: str) -> str:
    if text.startswith(UNKNOWN) or len(text) > LONGEST_PATH:
        text = "/" + text if len(text) <= LONGEST_PATH else SOMEWHERE
    path = resolve(text, cwd)
    # `..` after an unknown piece leads to an unknown place.
    return SOMEWHERE if UNKNOWN not in path and UNKNOWN in (text if text.startswith("/") else cwd + text) else path


@dataclass(slots=True)
class Shell:
    cwd: str
    home: str
    # The project's root.
    root: str | None = None
    variables: dict[str, list[Word]] = field(default_factory=dict)
    functions: dict[str, Node] = field(default_factory=dict)
    aliases: dict[str, str] = field(default_factory=dict)
    # `$0`, `$1` and so on; None where they are not known.
    arguments: list[Word] | None = None
    folder_stack: tuple[str, ...] = ()
    # What the commands here run inside of, outermost first.
    via: tuple[str, ...] = ()
    remote: bool = False
    # In a throwaway container: by folder inside it, the folder outside.
    mounts: dict[str, str] | None = None
    pipeline: tuple[int, int] | None = None

    def fork(self, *via: str) -> "Shell":
        return Shell(
            self.cwd,
            self.home,
            self.root,
            self.variables.copy(),
            self.functions.copy(),
            self.aliases,
            self.arguments,
            self.folder_stack,
            self.via + via,
            self.remote,
            self.mounts,
            self.pipeline,
        )

    def take_in(self, other: "Shell") -> None:
        """Becomes what is sure to hold whether or not the commands that made `other` ran."""
        if other.cwd != self.cwd:
            self.cwd = SOMEWHERE
        for name, value in other.variables.items():
            if value != self.variables.get(name, value):
                self.variables[name] = [MYSTERY]
            else:
                self.variables[name] = value
        self.functions |= other.functions
