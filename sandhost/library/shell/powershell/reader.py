"""Reads PowerShell into statements, pipelines and words. Operators stay words, as only commands matter."""

import re
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from sandhost.library.shell.scanner import Effort
from sandhost.library.shell.syntax import ParseError


class Text(NamedTuple):
    text: str
    kind: Literal["bare", "quoted", "variable", "operator"]


class Group(NamedTuple):
    # "(", "$(", "@(", "{" or "@{".
    opening: str
    statements: "list[Statement]"


# Parts with no space between them.
RawWord = list[Text | Group]


@dataclass(slots=True)
class Statement:
    stages: list[list[RawWord]] = field(default_factory=lambda: [[]])
    # What is left of `=`, or of `in` in a loop, and that operator.
    target: list[RawWord] = field(default_factory=list)
    operator: str = ""


# In a longer string, only what runs is picked out.
_LONGEST_EXPANDED = 1 << 16
# PowerShell takes typographic quotes and dashes for the plain ones.
_PLAIN = {"'": "\u2018\u2019\u201a\u201b", '"': "\u201c\u201d\u201e", "-": "\u2013\u2014\u2015", " ": "\u00a0"}
_BLANKS = re.compile(r"(?:[^\S\n]++|`\r?\n|<#.*?#>|#[^\n]*+|\n(?=[^\S\n]*+\|))*+", re.DOTALL)
_SEPARATOR = re.compile(r"[;\n]|&&|\|\|")
_OPERATOR = re.compile(r"[\d*]?>(?:&\d|>)?|[,&]")
_ASSIGNS = re.compile(r"(?:[-+*/%]|\?\?)?=|in(?=[\s($@])", re.IGNORECASE)
_OPENING = re.compile(r"[$@]?\(|@?\{")
_VARIABLE = re.compile(r"\$(?:\{([^}]*)\}|(\w+(?::(?!:)\w+)?|[?$^]))")
_BARE = re.compile(r"[^\s;|&,(){}'\"$`]+|[$`]")
_BARE_IN_EXPRESSION = re.compile(r"[^\s;|&,(){}'\"$`=+>]+|[$`=+]")
_LITERAL = re.compile(r"@'[^\S\n]*\n(.*?)(?:\r?\n|(?<=\n))'@|'((?:[^']++|'')*+)'", re.DOTALL)
_DOCUMENT = re.compile(r'@"[^\S\n]*\n')
_IN_STRING = re.compile(r'(?:[^"`$]++|`.|""|\$(?![\w({]))*+', re.DOTALL)
_IN_DOCUMENT = re.compile(r'(?:[^\n`$]++|`.|\n(?!"@)|\$(?![\w({]))*+', re.DOTALL)
_IN_LONG_DOCUMENT = re.compile(r'(?:[^\n`$]++|`.|\n(?!"@)|\$(?!\())*+', re.DOTALL)
_ESCAPE = re.compile(r"`(.)", re.DOTALL)
_EXPRESSION = re.compile(r"""[$\[('"@{!,+-]|\d[\d.]*(?:[kmgt]b)?(?![\w.])""", re.IGNORECASE)


def is_expression(word: RawWord) -> bool:
    """Whether a statement that starts so is a value, and not a command."""
    first = word[0]
    if isinstance(first, Group) or first.kind in ("quoted", "variable"):
        return True
    return _EXPRESSION.match(first.text) is not None


class Reader:
    def __init__(self, text: str, effort: Effort) -> None:
        for plain, others in () if text.isascii() else _PLAIN.items():
            for other in others:
                text = text.replace(other, plain)
        self._text, self._at, self._effort = text.removeprefix("\ufeff"), 0, effort

    def _take(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        if found := pattern.match(self._text, self._at):
            self._at = found.end()
        return found

    def _skip(self, text: str) -> bool:
        is_next = self._text.startswith(text, self._at)
        self._at += len(text) * is_next
        return is_next

    def statements(self, closing: str = "", has_keys: bool = False) -> list[Statement]:
        statements, is_value = [Statement()], has_keys
        while True:
            self._effort.spend()
            self._take(_BLANKS)
            statement = statements[-1]
            words = statement.stages[-1]
            if self._skip(closing) if closing else self._at == len(self._text):
                return [each for each in statements if each.stages[0]]
            if separator := self._take(_SEPARATOR):
                is_unfinished = not words or words[-1] in ([Text(",", "operator")], [Text("+", "bare")])
                if separator[0] != "\n" or not is_unfinished:
                    statements.append(Statement())
                    is_value = has_keys
            elif self._skip("|"):
                statement.stages.append([])
            elif words and is_value and (operator := self._take(_ASSIGNS)):
                statements[-1], is_value = Statement([[]], words, operator[0].lower()), False
            elif operator := self._take(_OPERATOR):
                words.append([Text(operator[0], "operator")])
            else:
                if not words:
                    is_key = has_keys and not statement.operator
                    is_value = is_key or _EXPRESSION.match(self._text, self._at) is not None
                words.append(self._word(_BARE_IN_EXPRESSION if is_value else _BARE))

    def _word(self, bare: re.Pattern[str]) -> RawWord:
        word: RawWord = []
        while not (word and bare is _BARE_IN_EXPRESSION and self._text[self._at : self._at + 1] in "=+"):
            self._effort.spend()
            if word and self._text.startswith(("`\n", "`\r"), self._at):
                break
            if found := self._take(_LITERAL):
                word.append(Text(found[1] if found[2] is None else found[2].replace("''", "'"), "quoted"))
            elif self._take(_DOCUMENT):
                word += self._string(_IN_LONG_DOCUMENT if len(self._text) > _LONGEST_EXPANDED else _IN_DOCUMENT, '\n"@')
            elif self._skip('"'):
                word += self._string(_IN_STRING, '"')
            elif part := self._expansion():
                word.append(part)
            elif found := self._take(_ESCAPE):
                word.append(Text(found[1], "bare"))
            elif found := self._take(bare):
                word.append(Text(found[0], "bare"))
            else:
                break
            if word[-1] == Text("+", "bare") and bare is _BARE_IN_EXPRESSION:
                break
        if not word:
            raise ParseError("it has a syntax error")
        return word

    def _expansion(self) -> Text | Group | None:
        if found := self._take(_OPENING):
            with self._effort:
                return Group(found[0], self.statements(")" if "(" in found[0] else "}", found[0] == "@{"))
        found = self._take(_VARIABLE)
        return Text((found[1] or found[2] or "").lower(), "variable") if found else None

    def _string(self, plain: re.Pattern[str], closing: str) -> RawWord:
        parts: RawWord = []
        while True:
            self._effort.spend()
            found = self._take(plain)
            text = found[0] if found else ""
            text = _ESCAPE.sub(lambda escape: {"n": "\n", "r": "", "t": "\t"}.get(escape[1], escape[1]), text)
            parts.append(Text(text.replace('""', '"') if closing == '"' else text, "quoted"))
            if self._skip(closing):
                return parts
            if not self._text.startswith("$", self._at) or not (part := self._expansion()):
                raise ParseError("it has a quote that is not closed")
            parts.append(part)
