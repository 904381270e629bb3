"""From PowerShell's words to their values: variables, strings, and the .NET calls that touch files or run code."""

import re
from abc import ABC, abstractmethod
from itertools import product, zip_longest

from sandhost.library.shell.model import MYSTERY, UNKNOWN, Access, File, Shell, Word, join
from sandhost.library.shell.powershell.cmdlets import paths_of
from sandhost.library.shell.powershell.reader import Group, RawWord, Text

COMMA: RawWord = [Text(",", "operator")]
PLUS: RawWord = [Text("+", "bare")]
# The value of a script block. Its commands are followed where it is written.
BLOCK = Word("{}")

_MOST_VALUES = 64
_SCOPE = re.compile(r"^(?:script|global|local|using):")
_CONSTANTS = {"true": "True", "false": "False", "null": "", "pid": "0"}
_CONSTANTS |= dict.fromkeys(("env:temp", "env:tmp", "env:tmpdir"), "/tmp")
_SAME_PATH = re.compile(r"(?:\.(?:fullname|path|pspath|name|content|trim|tostring))+", re.IGNORECASE)
_MEMBER = re.compile(r"(?:\.|::)[A-Za-z_]|\[")
_FILE_CALL = re.compile(r"\[(?:system\.)?io\.(?:file|directory)\]::(read|open|copy|write|append|delete|move)\w*$")
_ACCESS: dict[str, Access] = {"write": "write", "append": "edit", "delete": "delete", "move": "move"}
_DOWNLOAD = re.compile(r"\.(?:download(?:string|data)|getstringasync)$")


def variable_name(word: RawWord) -> str | None:
    """Of `$name` or `[type]$name`."""
    last = word[-1]
    return _SCOPE.sub("", last.text) if isinstance(last, Text) and last.kind == "variable" else None


class Values(ABC):
    @abstractmethod
    def group(self, group: Group, shell: Shell) -> list[Word]: ...

    @abstractmethod
    def called(self, name: str, arguments: list[Word], files: list[File], shell: Shell) -> None:
        """Notes a method that touches files."""

    @abstractmethod
    def evaluate(self, name: str, source: Word, shell: Shell) -> list[Word]: ...

    def _part(self, part: Text | Group, shell: Shell) -> list[Word]:
        if isinstance(part, Group):
            return self.group(part, shell)
        if part.kind != "variable":
            return [Word(part.text)]
        name = _SCOPE.sub("", part.text).replace("psitem", "_")
        facts = {"home": shell.home, "env:home": shell.home, "env:userprofile": shell.home, "pwd": shell.cwd}
        return shell.variables.get(name, [Word(facts.get(name, _CONSTANTS.get(name, UNKNOWN)))])

    def word(self, word: RawWord, shell: Shell, in_expression: bool = False) -> list[Word]:
        first, second = word[0], word[1] if len(word) > 1 else None
        is_bare = isinstance(first, Text) and first.kind == "bare"
        has_member = isinstance(second, Text) and second.kind == "bare" and _MEMBER.match(second.text)
        if (is_bare and in_expression and second) or (has_member and not is_bare):
            return self._members(word, shell)
        parts = [self._part(part, shell) for part in word]
        if len(parts) == 1:
            return parts[0]
        several = next((index for index, values in enumerate(parts) if len(values) > 1), None)
        choices = [values[:_MOST_VALUES] if index == several else [join(values)] for index, values in enumerate(parts)]
        return [join(list(pieces), "") for pieces in product(*choices)]

    def _members(self, word: RawWord, shell: Shell) -> list[Word]:
        """A value, or a type, with the properties and methods that follow it."""
        values, member = [MYSTERY], ""
        for part, following in zip_longest(word, word[1:]):
            if isinstance(part, Text) and part.kind == "bare":
                member = part.text.lower()
                is_call = isinstance(following, Group) and following.opening == "("
                if not is_call and not _SAME_PATH.fullmatch(member):
                    values = [join(values).but(UNKNOWN)]
            elif member and isinstance(part, Group) and part.opening == "(":
                values, member = self._call(member, values, self.group(part, shell), shell), ""
            else:
                is_value = part is word[0] or member.endswith("]")
                found = self._part(part, shell)
                values = found if is_value else [join(values).but(UNKNOWN)]
        return values

    def _call(self, method: str, owner: list[Word], arguments: list[Word], shell: Shell) -> list[Word]:
        if found := _FILE_CALL.search(method):
            is_tree = "directory" in method
            files = [File(path, _ACCESS.get(found[1], "read"), is_tree) for path in paths_of(arguments[:1], shell.home)]
            targets = paths_of(arguments[1:2], shell.home) if found[1] in ("copy", "move") else []
            self.called(method, arguments, files + [File(path, "write") for path in targets], shell)
        elif method == ".delete" and all(word.known for word in owner):
            self.called(method, owner, [File(path, "delete", bool(arguments)) for path in paths_of(owner, "")], shell)
        elif method.endswith(("scriptblock]::create", ".invokescript")):
            self.evaluate(method, join(arguments), shell)
            return [BLOCK]
        elif method.endswith("::gettemppath"):
            return [Word("/tmp/")]
        elif method.endswith("path]::combine"):
            return [join(arguments, "/")]
        elif _SAME_PATH.fullmatch(method):
            return owner
        origins = join([*owner, *arguments]).origins
        return [Word(UNKNOWN, origins | {"invoke-webrequest"} if _DOWNLOAD.search(method) else origins)]

    def expression(self, words: list[RawWord], shell: Shell) -> list[Word]:
        """Lists and joined strings are worked out. Any other operator gives an unknown value."""
        values: list[Word] = []
        is_known, previous = True, COMMA
        for word in words:
            if word not in (COMMA, PLUS):
                found = self.word(word, shell, in_expression=True)
                is_known = is_known and previous in (COMMA, PLUS)
                if previous == PLUS and len(values) == len(found) == 1:
                    found = [join([values.pop(), *found], "")]
                values += found
            previous = word
        return values if is_known else [join(values).but(UNKNOWN)]
