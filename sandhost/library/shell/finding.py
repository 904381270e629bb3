"""`find`, `fd` and `git ls-files`: the files they would find, as globs, and the commands they would run on them."""

import re
from dataclasses import dataclass, field
from itertools import dropwhile, pairwise
from typing import NamedTuple

from sandhost.library import globs
from sandhost.library.shell import options
from sandhost.library.shell.model import Command, Flags, Word
from sandhost.library.shell.syntax import ParseError

_RUNS = ("-exec", "-execdir", "-ok", "-okdir")
_TAKES_A_VALUE = frozenset(
    "-type -xtype -mtime -mmin -atime -amin -ctime -cmin -newer -newermt -size -user -group -perm -maxdepth -mindepth"
    " -regextype -printf -links -inum -uid -gid -lname -samefile -fprint -fls".split()
)
# Nothing is lost with a link or an empty file.
_HOLD_NOTHING = (("-type", "l"), ("-xtype", "l"), ("-size", "0"))
_OTHERS = "-o --others"
# A depth of 1 is in the globs themselves.
_DEPTHS = tuple("23456789")
_ANYTHING = ["**/*"]
_MOST_PATTERNS = 64


@dataclass
class Search:
    # What it prints.
    found: list[str] = field(default_factory=list)
    # Each command, with `{}` still in it, and the files it would get.
    actions: list[tuple[list[Word], list[str]]] = field(default_factory=list)


class Listing(NamedTuple):
    """What is known of the files that a command lists, beyond their globs."""

    exclude: list[str]
    # Only files in these states are listed, if there are any.
    git: list[str]
    # What it leaves out is in none of the folders that it lists.
    shallow: bool = False
    # It lists nothing but folders.
    folders: bool = False


class _Expression:
    """Follows which names can still match. A test that it does not know narrows nothing."""

    def __init__(self, words: list[Word], roots: list[str]) -> None:
        self._words = words[::-1]
        self._roots = roots
        self.search = Search()
        self.prints = True
        self._is_shallow = ("-maxdepth", "1") in pairwise(word.text for word in words)

    def paths(self, patterns: list[str]) -> list[str]:
        if self._is_shallow:
            names = [pattern.removeprefix("**/") for pattern in patterns]
            # Unlike a shell's, its wildcards match a leading dot.
            patterns = names + [f".{name}" for name in names if name.startswith("*")]
        if len(patterns) * len(self._roots) > _MOST_PATTERNS:
            raise ParseError("its find has too many patterns")
        return [each if each[0] == "/" else f"{root.rstrip('/')}/{each}" for root in self._roots for each in patterns]

    def _next(self) -> Word:
        return self._words.pop() if self._words else Word(";")

    def either(self, given: list[str]) -> list[str]:
        matched: list[str] = []
        current = given
        while self._words and (test := self._next().text) != ")":
            if test in ("-o", "-or", ","):
                matched, current = matched + current, given
            else:
                current = self._test(test, current)
        return list(dict.fromkeys(matched + current))

    def _test(self, test: str, current: list[str]) -> list[str]:
        if test == "(":
            return self.either(current)
        if test in ("!", "-not"):
            self._test(self._next().text, current)
        elif test in ("-name", "-iname", "-path", "-ipath", "-wholename"):
            pattern = self._next().text or "*"
            narrower = f"**/{pattern}" if "name" in test[:6] else pattern.removeprefix("./").replace("*/", "**/", 1)
            return [narrower] if current == _ANYTHING else current
        elif test in ("-regex", "-iregex"):
            # It matches the whole path, and by default a backslash comes before the marks of a group.
            regex = re.sub(r"\\([(|)])", r"\1", self._next().text)
            found = globs.from_regex(f"^{regex}$") if regex.startswith(".*") else None
            return [f"**/{glob.removeprefix('*/')}" for glob in found] if found and current == _ANYTHING else current
        elif test == "-empty" or (test in _TAKES_A_VALUE and (test, self._next().text) in _HOLD_NOTHING):
            return []
        elif test.startswith("-print") or test == "-ls":
            self.prints = False
            self.search.found += self.paths(current)
        elif test == "-delete" or test in _RUNS:
            self.prints = False
            self.search.actions.append((self._command(test), self.paths(current)))
        return current

    def _command(self, test: str) -> list[Word]:
        if test == "-delete":
            return [Word("rm"), Word("{}")]
        words: list[Word] = []
        while (word := self._next()).text != ";" and not (word.text == "+" and words and words[-1].text == "{}"):
            words.append(word)
        return words


def _roots_and_tests(command: Command) -> tuple[list[str], list[Word]]:
    words = list(dropwhile(lambda word: word.text in ("-H", "-L", "-P", "-E", "-x", "-s", "--"), command.words[1:]))
    start = next((index for index, word in enumerate(words) if word.text[:1] in ("-", "(", "!")), len(words))
    return [word.text for word in words[:start]] or ["."], words[start:]


def read_find(command: Command) -> Search:
    roots, tests = _roots_and_tests(command)
    expression = _Expression(tests, roots)
    matched = expression.either(_ANYTHING)
    if expression.prints:
        expression.search.found = expression.paths(matched)
    return expression.search


def _fd_names(pattern: str, flags: Flags) -> list[str]:
    if extensions := flags.all("-e --extension"):
        return [f"*.{extension.lstrip('.')}" for extension in extensions]
    if "-g" in flags or "--glob" in flags:
        return globs.alternatives(pattern or "*")
    literal = pattern.strip("^$").replace("\\.", ".")
    if literal.replace(".", "").replace("_", "").isalnum():
        return ["*" * literal.startswith(".") + literal]
    return globs.from_regex(pattern) or ["*"]


def read_fd(command: Command) -> Search:
    words = command.words[1:]
    end = next((i for i, word in enumerate(words) if word.text in ("-x", "-X", "--exec", "--exec-batch")), len(words))
    flags = Flags()
    pattern, *roots = [word.text for word in options.split(words[:end], "fd", flags)] or [""]
    names = _fd_names(pattern, flags)[:_MOST_PATTERNS]
    found = [f"{root.rstrip('/')}/**/{name}" for root in roots or ["."] for name in names]
    if run := words[end + 1 :]:
        return Search([], [(run if any("{" in word.text for word in run) else [*run, Word("{}")], found)])
    return Search(found)


def listing_of(command: Command) -> Listing | None:
    if command.program == "git ls-files":
        others = ["ignored"] if command.has("-i --ignored") else ["untracked"]
        others += [] if command.has("--exclude-standard") else ["ignored"]
        tracked = ["staged", "unstaged"] if command.has("-c --cached -m --modified") or not command.has(_OTHERS) else []
        return Listing([], tracked + (others if command.has(_OTHERS) else []))
    return _listing_of_find(command) if command.program == "find" else None


def _listing_of_find(command: Command) -> Listing | None:
    roots, words = _roots_and_tests(command)
    tests, exclude = [word.text for word in words], []

    def placed(test: str, pattern: str) -> str:
        return pattern.removeprefix("*/") if test == "-name" or pattern.startswith("*") else command.path(pattern)

    while tests[:1] in (["-name"], ["-path"]) and tests[2:4] == ["-prune", "-o"]:
        exclude.append(placed(*tests[:2]))
        del tests[:4]
    actions = [index for index, text in enumerate(tests) if text in (*_RUNS, "-delete", "-print", "-print0")]
    if {"-o", "-or", ",", "("} & {*tests} or not all(word.known for word in words):
        return None
    tests = tests[: min(actions, default=None)]
    depth = dict(pairwise(tests)).get("-maxdepth", "")
    if depth in _DEPTHS:
        exclude += [command.path(root) + "/*" * (int(depth) + 1) for root in roots]
    is_shallow, only_folders = depth == "1" and not exclude and "-path" not in tests, False
    for before, test, pattern in zip(["", *tests], tests, tests[1:], strict=False):
        if before not in ("!", "-not"):
            only_folders = only_folders or (test, pattern) == ("-type", "d")
        elif test == "-name" and is_shallow:
            exclude += [command.path(f"{root}/{pattern}") for root in roots]
        # A pattern also leaves out what is below its matches, which `find` does not. So it must be that of a file.
        elif test in ("-name", "-path") and ("." in pattern.rpartition("/")[2] or pattern.endswith("/*")):
            exclude.append(placed(test, pattern))
    return Listing(exclude[:_MOST_PATTERNS], [], is_shallow, only_folders) if exclude or only_folders else None
