"""From words as written to words as a command gets them: braces, `~`, variables, substitutions and splitting."""

import posixpath
import re
from collections.abc import Callable
from fnmatch import fnmatchcase
from itertools import pairwise

from sandhost.library.shell.model import MYSTERY, NOTHING, UNKNOWN, Shell, Word, join
from sandhost.library.shell.syntax import Literal, Opaque, Parameter, ParseError, Part, RawWord, Substitution

_MOST_ALTERNATIVES = 256
_LONGEST_RANGE = 16
_MOST_FIELDS = 5000
_MOST_TEXT = 64 << 20

_BRACE_MARK = re.compile(r"([{,}])")
_RANGE = re.compile(r"(-?\d{1,9})\.\.(-?\d{1,9})(?:\.\.\d+)?|[A-Za-z]\.\.[A-Za-z]")
_TILDE = re.compile(r"^((?:[A-Za-z_]\w*=)?)~([\w.+-]*)(?=[/:]|$)")
_MAY_EXPAND = re.compile(r"[{~\r]")
_BLANKS = re.compile(r"[ \t\n]+")
_OPEN, _COMMA, _CLOSE = (Literal(mark, False) for mark in "{,}")

# What these nearly always hold. `~` is the home folder.
_CONVENTIONAL = {
    "IFS": " ",
    "SHELL": "sh",
    "BASH": "bash",
    "XDG_CACHE_HOME": "~/.cache",
    "XDG_CONFIG_HOME": "~/.config",
    "XDG_DATA_HOME": "~/.local/share",
    "XDG_STATE_HOME": "~/.local/state",
    "SANDHOST_HOME": "~/.config/sandhost",
    **dict.fromkeys(("TMPDIR", "TMP", "TEMP", "RUNNER_TEMP"), "/tmp"),
    **dict.fromkeys(("EDITOR", "VISUAL"), "vi"),
    **dict.fromkeys(("$", "!", "?", "#", "RANDOM", "PPID", "BASHPID", "UID"), "0"),
    **{name: name.lower() for name in ("PAGER", "BROWSER", "CC", "CXX", "MAKE", "PYTHON", "PIP", "GO", "CARGO", "NPM")},
}


def _alternatives(parts: RawWord, start: int = 0) -> list[RawWord]:
    for opening in range(start, len(parts)):
        if parts[opening] != _OPEN:
            continue
        depth, cuts = 0, [opening]
        for index in range(opening, len(parts)):
            depth += (parts[index] == _OPEN) - (parts[index] == _CLOSE)
            if not depth or (depth == 1 and parts[index] == _COMMA):
                cuts.append(index)
            if not depth:
                break
        choices = [parts[left + 1 : right] for left, right in pairwise(cuts)]
        if not depth and (len(choices) > 1 or (choices := _range(choices[0]))):
            words: list[RawWord] = []
            for choice in choices:
                words += _alternatives([*parts[:opening], *choice, *parts[cuts[-1] + 1 :]], opening)
                if len(words) > _MOST_ALTERNATIVES:
                    raise ParseError("its braces expand to too many words")
            return words
    return [parts]


def _range(inside: RawWord) -> list[RawWord]:
    if len(inside) != 1 or not isinstance(inside[0], Literal) or not (found := _RANGE.fullmatch(inside[0].text)):
        return []
    first, last = sorted((int(found[1]), int(found[2]))) if found[1] else (0, _LONGEST_RANGE)
    texts = map(str, range(first, last + 1)) if last - first < _LONGEST_RANGE else ["*"]
    return [[Literal(text, False)] for text in texts]


def _expand_braces(word: RawWord) -> list[RawWord]:
    bare = "".join(part.text for part in word if isinstance(part, Literal) and not part.quoted)
    if "{" not in bare or not ("," in bare or ".." in bare):
        return [word]
    if bare.count("{") > _MOST_ALTERNATIVES // 4 or len(word) + bare.count(",") > 2 * _MOST_ALTERNATIVES:
        raise ParseError("its braces expand to too many words")
    pieces: RawWord = []
    for part in word:
        if isinstance(part, Literal) and not part.quoted:
            pieces += [Literal(text, False) for text in _BRACE_MARK.split(part.text) if text]
        else:
            pieces.append(part)
    return _alternatives(pieces)


def _trim(text: str, operator: str, pattern: str) -> str:
    if len(text) > 300 or UNKNOWN in pattern:
        return UNKNOWN
    lengths = range(len(text), -1, -1) if len(operator) == 2 else range(len(text) + 1)
    for length in lengths:
        cut, kept = (
            (text[:length], text[length:])
            if "#" in operator
            else (text[len(text) - length :], text[: len(text) - length])
        )
        if fnmatchcase(cut, pattern):
            return kept
    return text


class Expander:
    def __init__(self, substitute: Callable[[Substitution, Shell], Word], features: set[str]) -> None:
        self._features = features
        self._substitute = substitute
        self._fields = self._text = 0

    def fields(self, words: list[RawWord], shell: Shell) -> list[Word]:
        fields: list[Word] = []
        for word in words:
            if len(word) == 1 and type(part := word[0]) is Literal and not _MAY_EXPAND.search(part.text):
                fields.append(Word(part.text))
                continue
            for alternative in _expand_braces(word):
                self._split(alternative, shell, fields)
        self.count(len(fields))
        return fields

    def count(self, fields: int) -> None:
        self._fields += fields
        if self._fields > _MOST_FIELDS:
            raise ParseError("it is too long to follow")

    def whole(self, word: RawWord, shell: Shell) -> Word:
        """Without splitting, as in an assignment or a here-document."""
        return join([join(self._values(word, index, shell)) for index in range(len(word))], "")

    def _split(self, word: RawWord, shell: Shell, fields: list[Word]) -> None:
        pieces: list[Word] = []

        def finish() -> None:
            if pieces:
                field = join(pieces, "")
                # A line pasted with Windows line ends means what it would without them.
                fields.append(field.but(field.text[:-1]) if field.text.endswith("\r") else field)
                pieces.clear()

        for index, part in enumerate(word):
            splits = isinstance(part, (Parameter, Substitution)) and not part.quoted
            for position, value in enumerate(self._values(word, index, shell)):
                for count, text in enumerate(_BLANKS.split(value.text, _MOST_FIELDS) if splits else [value.text]):
                    if position or count:
                        finish()
                    if text or not splits:
                        pieces.append(value.but(text))
        finish()

    def _values(self, word: RawWord, index: int, shell: Shell) -> list[Word]:
        part: Part = word[index]
        if isinstance(part, Literal):
            has_tilde = not index and not part.quoted and "~" in part.text
            return [Word(_TILDE.sub(lambda found: _folder(found, shell), part.text) if has_tilde else part.text)]
        self._features.add("substitution" if isinstance(part, Substitution) else "expansion")
        if isinstance(part, Opaque):
            self.whole(part.parts, shell)
            return [MYSTERY]
        if isinstance(part, Substitution):
            values = [self._substitute(part, shell)]
        elif _is_guess_for_root(part, word[index + 1 :], shell):
            values = [MYSTERY]
        else:
            values = self._parameter(part, shell)
        self._text += sum(len(value.text) for value in values)
        if self._text > _MOST_TEXT:
            raise ParseError("it expands to too much text")
        return values

    def _parameter(self, parameter: Parameter, shell: Shell) -> list[Word]:
        values, operator = _lookup(parameter, shell), parameter.operator.lstrip(":")
        if not operator:
            return [MYSTERY] if values is None else values
        argument = self.whole(parameter.argument, shell)
        is_set = bool(values and any(value.text for value in values))
        if operator == "+":
            return [argument] if is_set or values is None else []
        if operator in "-=" and not is_set:
            if operator == "=":
                shell.variables[parameter.name] = [argument]
            return [argument]
        if values is None:
            return [MYSTERY]
        if operator[0] in "#%":
            self.count(10 * len(values))
            return [value.but(_trim(value.text, operator, argument.text)) for value in values]
        return values


def _is_guess_for_root(parameter: Parameter, rest: RawWord, shell: Shell) -> bool:
    """`$TMPDIR/*` is `/*` wherever the variable is not set, so a guess will not do there."""
    is_guess = parameter.name in _CONVENTIONAL and parameter.name not in shell.variables and not parameter.operator
    return is_guess and "".join(part.text if isinstance(part, Literal) else UNKNOWN for part in rest) in ("/", "/*")


def _lookup(parameter: Parameter, shell: Shell) -> list[Word] | None:
    """None if it comes from an environment that cannot be seen."""
    name = parameter.name
    if name.isdigit() or name in "@*":
        if shell.arguments is None:
            return None
        return (shell.arguments[int(name[:9]) :][:1] or [NOTHING]) if name.isdigit() else shell.arguments[1:]
    if name in shell.variables:
        values = shell.variables[name]
        return values if parameter.index == "@" else values[int((parameter.index or "0")[:9]) :][:1] or [NOTHING]
    facts = {"HOME": shell.home, "PWD": shell.cwd, "USER": posixpath.basename(shell.home)}
    text = facts.get(name) or _CONVENTIONAL.get(name, "").replace("~", shell.home)
    return [Word(text)] if text else None


def _folder(found: re.Match[str], shell: Shell) -> str:
    user = found[2]
    known = {"": shell.home, "+": shell.cwd, "-": UNKNOWN, "root": "/root", posixpath.basename(shell.home): shell.home}
    return found[1] + known.get(user, f"/home/{user}")
