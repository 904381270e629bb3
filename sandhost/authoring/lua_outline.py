"""The `Outline` of a Lua policy that has compiled. Tokens and their nesting are all that this takes."""

import re
from collections.abc import Iterator

from sandhost.authoring.outline import Function, Outline, Return

_TOKEN = re.compile(
    r"""--\[(=*)\[.*?\]\1\]|--[^\n]*|\[(=*)\[.*?\]\2\]|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'"""
    r"|\w+(?:[.:]\w+)*|[=~<>]=|\S",
    re.DOTALL,
)
_OPENERS = {"(", "[", "{", "function", "if", "do", "repeat"}
_CLOSERS = {")", "]", "}", "end", "until"}
_AFTER_A_RETURN = {"end", "else", "elseif", "until", ";", ","}
_CONSTANT = re.compile(r"""(?:true|false)$|["'\d]""")


def read(source: str) -> Outline:
    return _Reader(source).outline()


class _Reader:
    def __init__(self, source: str) -> None:
        self._tokens: list[str] = []
        self._lines: list[int] = []
        # By the position of a bracket or a block's first word: that of its end.
        self._ends: dict[int, int] = {}
        opened, line, position = [], 1, 0
        for found in _TOKEN.finditer(source):
            if (token := found[0]).startswith("--"):
                continue
            line, position = line + source.count("\n", position, found.start()), found.start()
            if token in _OPENERS:
                opened.append(len(self._tokens))
            elif token in _CLOSERS and opened:
                self._ends[opened.pop()] = len(self._tokens)
            self._tokens.append(token)
            self._lines.append(line)
        self._tokens += ["end"] * 4

    def outline(self) -> Outline:
        outline, tokens = Outline(), self._tokens
        for at, token in enumerate(tokens):
            if token == "function" and (name := self._name_before(at) if tokens[at + 1] == "(" else tokens[at + 1]):
                outline.add(name, self._function(at))
            elif (name := self._name_before(at)) and name != token and tokens[at + 1] in (",", ";", "}"):
                outline.add(name, Function(passes_on=[token]))
        return outline

    def _name_before(self, value: int) -> str | None:
        """In `name = value` or `["name"] = value`."""
        if self._tokens[value - 1] != "=":
            return None
        return self._tokens[value - 3].strip("\"'") if self._tokens[value - 2] == "]" else self._tokens[value - 2]

    def _level(self, start: int, end: int) -> Iterator[int]:
        """The positions from `start`, but for those inside brackets and functions."""
        while start < end:
            yield start
            is_nested = self._tokens[start] in ("(", "[", "{", "function")
            start = (self._ends.get(start, start) if is_nested else start) + 1

    def _function(self, start: int) -> Function:
        function = Function()
        # The last operand so far of the expression that is being returned.
        operand: list[int] | None = None
        for at in self._level(start + 1, self._ends.get(start, start) + 1):
            token = self._tokens[at]
            if token == "return":
                operand = []
            elif operand is not None and (token in _AFTER_A_RETURN or token == "or"):
                self._note(function, operand)
                operand = [] if token == "or" else None
            elif operand is not None:
                operand = [] if token == "and" else operand
                operand += [at] * (token != "and")
        return function

    def _note(self, function: Function, operand: list[int]) -> None:
        match [self._tokens[at] for at in operand]:
            case ["{"]:
                function.returns += self._table(operand[0])
            case [constant] if _CONSTANT.match(constant):
                function.returns.append(Return(self._lines[operand[0]]))
            case [name, "("]:
                function.passes_on.append(name)

    def _table(self, start: int) -> list[Return]:
        tokens, values = self._tokens, {}
        for at in self._level(start + 1, self._ends.get(start, start)):
            if tokens[at] == "=":
                if tokens[at - 1] == "]" and (tokens[at - 3] != "[" or tokens[at - 2][0] not in "\"'"):
                    return []  # a computed key
                values[self._name_before(at + 1) or ""] = tokens[at + 1] if tokens[at + 2] in (",", ";", "}") else ""
        keys = tuple(key for key, value in values.items() if value != "nil")
        return [Return(self._lines[start], keys, next((key for key in keys if values[key] == "false"), None))]
