"""Reads words, with their quotes and substitutions, exactly as bash does."""

import re
from abc import ABC, abstractmethod
from typing import Self

from sandhost.library.shell.syntax import Literal, Node, Opaque, Parameter, ParseError, RawWord, Substitution

_MOST_PARTS = 20_000
_DEEPEST = 24
# In a longer here-document, only what runs is picked out.
_LONGEST_EXPANDED = 1 << 16

_BARE = re.compile(r"[^ \t\n|&;()<>'\"\\$`]+")
_IN_BRACES = re.compile(r"[^}'\"\\$`]+")
_IN_QUOTES = re.compile(r"(?:[^\"\\$`]++|\\.|\$(?![\w({@*#?$!-]))++", re.DOTALL)
_IN_DOCUMENT = re.compile(r"(?:[^\\$`]++|\\.?|\$(?![\w({@*#?$!-]))++", re.DOTALL)
_IN_LONG_DOCUMENT = re.compile(r"(?:[^\\$`]++|\\.?|\$(?!\())++", re.DOTALL)
_QUOTED_ESCAPE = re.compile(r'\\(?:\n|([$`"\\]))')
_DOCUMENT_ESCAPE = re.compile(r"\\(?:\n|([$`\\]))")
_ANSI_STRING = re.compile(r"\$'((?:[^'\\]++|\\.)*+)'", re.DOTALL)
_BACKTICKS = re.compile(r"`((?:[^`\\]++|\\.)*+)`", re.DOTALL)
_SHORT_PARAMETER = re.compile(r"\$([A-Za-z_][A-Za-z0-9_]*|[0-9@*#?$!-])")
_LONG_PARAMETER = re.compile(r"\$\{([#!]?)([A-Za-z_]\w*|\d+|[@*#?$!-])(?:\[([@*]|\d+)\])?(:?[-=?+]|##?|%%?)?")
_PATTERN_GROUP = re.compile(r"\([^()$`'\"\n]*\)")
_PARENTHESIS = re.compile(r"[()]")
_ESCAPE = re.compile(r"\\(x[0-9a-fA-F]{1,2}|u[0-9a-fA-F]{1,4}|U[0-9a-fA-F]{1,8}|0?[0-7]{1,3}|[abefnrtv\\'\"])")


def unescape(text: str) -> str:
    """The escapes of `$'...'`, `printf` and `echo -e`."""

    def character(match: re.Match[str]) -> str:
        code = match[1]
        if code[0] not in "xuU01234567":
            return dict(zip("abefnrtv", "\a\b\x1b\f\n\r\t\v", strict=True)).get(code, code)
        number = int(code, 8) if code[0].isdigit() else int(code[1:], 16)
        return chr(number) if number < 0xD800 else "\ufffd"

    return _ESCAPE.sub(character, text)


class Effort:
    """Shared by everything read for one line, so that no line takes more than a bounded time."""

    def __init__(self) -> None:
        self.parts = 0
        self.depth = 0

    def spend(self, parts: int = 1) -> None:
        self.parts += parts
        if self.parts > _MOST_PARTS:
            raise ParseError("it is too long to follow")

    def __enter__(self) -> None:
        self.depth += 1
        if self.depth > _DEEPEST:
            raise ParseError("it is nested too deeply to follow")

    def __exit__(self, *_: object) -> None:
        self.depth -= 1


class Scanner(ABC):
    def __init__(self, text: str, effort: Effort) -> None:
        self.text = text
        self.at = 0
        self.effort = effort

    @abstractmethod
    def script(self, in_parentheses: bool = False) -> Node: ...

    def _over(self, text: str) -> Self:
        return type(self)(text, self.effort)

    def take(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        if match := pattern.match(self.text, self.at):
            self.at = match.end()
        return match

    def word(self) -> RawWord:
        """Empty if no word starts here."""
        parts: RawWord = []
        text = self.text
        while self.at < len(text):
            self.effort.spend()
            if run := self.take(_BARE):
                # An extended glob, as in `!(keep)`, can match anything.
                is_group = run[0][-1] in "?*+@!" and self.take(_PATTERN_GROUP)
                parts.append(Literal(run[0][:-1] + "*" if is_group else run[0], False))
            elif text[self.at] in "'\"\\$`":
                self._special(parts, quoted=False)
            elif text.startswith(("<(", ">("), self.at):
                kind = text[self.at]
                self.at += 2
                parts.append(Substitution(self.script(in_parentheses=True), True, kind))
            else:
                break
        return parts

    def _special(self, parts: RawWord, quoted: bool) -> None:
        text, start = self.text, self.at
        char = text[start]
        if char == "\\":
            self.at += 2
            if text[start + 1 : start + 2] != "\n":
                parts.append(Literal(text[start + 1 : start + 2], True))
        elif char == "'" and not quoted:
            self.at = text.find("'", start + 1) + 1
            if not self.at:
                raise ParseError("a quote is not closed")
            parts.append(Literal(text[start + 1 : self.at - 1], True))
        elif char == '"' or (not quoted and text.startswith('$"', start)):
            self.at = text.index('"', start) + 1
            self._double_quoted(parts)
        elif char == "`":
            parts.append(self._backticks(quoted))
        elif not quoted and (string := self.take(_ANSI_STRING)):
            parts.append(Literal(unescape(string[1]).partition("\0")[0], True))
        else:
            self._dollar(parts, quoted)

    def _double_quoted(self, parts: RawWord) -> None:
        if self.text.startswith('"', self.at):
            parts.append(Literal("", True))
        while not self.text.startswith('"', self.at):
            self.effort.spend()
            if run := self.take(_IN_QUOTES):
                parts.append(Literal(_QUOTED_ESCAPE.sub(r"\1", run[0]) if "\\" in run[0] else run[0], True))
            elif self.at >= len(self.text):
                raise ParseError("a quote is not closed")
            else:
                self._special(parts, quoted=True)
        self.at += 1

    def _backticks(self, quoted: bool) -> Substitution:
        if not (match := self.take(_BACKTICKS)):
            raise ParseError("a backtick is not closed")
        inner = (_QUOTED_ESCAPE if quoted else _DOCUMENT_ESCAPE).sub(r"\1", match[1])
        return Substitution(self._over(inner).script(), quoted)

    def _dollar(self, parts: RawWord, quoted: bool) -> None:
        text, start = self.text, self.at
        if short := self.take(_SHORT_PARAMETER):
            parts.append(Parameter(short[1], quoted))
        elif text.startswith("$((", start) and (arithmetic := self.arithmetic(start + 1)):
            parts.append(arithmetic)
        elif text.startswith("$(", start):
            self.at += 2
            parts.append(Substitution(self.script(in_parentheses=True), quoted))
        elif long := self.take(_LONG_PARAMETER):
            prefix, name, index, operator = long.groups()
            with self.effort:
                argument = self._up_to_brace(quoted)
            if prefix or (argument and not operator):
                parts.append(Opaque(argument))
            else:
                parts.append(Parameter(name, quoted, "@" if index == "*" else index, operator or "", argument))
        elif text.startswith("${", start):
            raise ParseError("it has a bad substitution")
        else:
            self.at += 1
            parts.append(Literal(text[start], True))

    def _up_to_brace(self, quoted: bool) -> RawWord:
        parts: RawWord = []
        while not self.text.startswith("}", self.at):
            self.effort.spend()
            if run := self.take(_IN_BRACES):
                parts.append(Literal(run[0], False))
            elif self.at >= len(self.text):
                raise ParseError("a brace is not closed")
            else:
                self._special(parts, quoted)
        self.at += 1
        return parts

    def arithmetic(self, start: int) -> Opaque | None:
        """At `((`. None if the parentheses do not close together, which makes them two subshells."""
        depth = 0
        for mark in _PARENTHESIS.finditer(self.text, start + 1):
            self.effort.spend()
            depth += 1 if mark[0] == "(" else -1
            if not depth:
                if not self.text.startswith(")", mark.end()):
                    return None
                self.at = mark.end() + 1
                return Opaque(self.document(self.text[start + 2 : mark.start()]))
        return None

    def document(self, body: str) -> RawWord:
        """The body of a here-document whose delimiter is not quoted."""
        inner, parts = self._over(body), RawWord()
        is_long = len(body) > _LONGEST_EXPANDED
        with self.effort:
            while inner.at < len(body):
                self.effort.spend()
                if run := inner.take(_IN_LONG_DOCUMENT if is_long else _IN_DOCUMENT):
                    parts.append(Literal(run[0] if is_long else _DOCUMENT_ESCAPE.sub(r"\1", run[0]), True))
                else:
                    inner._special(parts, quoted=True)
        return parts
