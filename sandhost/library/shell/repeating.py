"""The commands that `xargs` and `parallel` make of their input."""

import itertools
import posixpath
import re
import shlex
from collections.abc import Callable, Iterator

from sandhost.library.shell.model import MYSTERY, Command, Word, join

_MOST_ITEMS = 5000
_SOURCES = (":::", ":::+", "::::", "::::+")
# `{}`, `{2}`, `{/}`, `{2.}` and so on.
_PLACE = re.compile(r"\{(\d{0,3})(\.|/|//|/\.|)\}")
_PARTS: dict[str, Callable[[str], str]] = {
    "": lambda text: text,
    ".": lambda text: posixpath.splitext(text)[0],
    "/": posixpath.basename,
    "//": lambda text: posixpath.dirname(text) or ".",
    "/.": lambda text: posixpath.splitext(posixpath.basename(text))[0],
}
_OPERATORS = frozenset((";", "|", "&&", "||", ">", ">>", "<"))


def with_each(words: list[Word], marker: str, items: list[Word]) -> Iterator[list[Word]]:
    for item in items:
        yield [item.but(word.text.replace(marker, item.text)) if marker in word.text else word for word in words]


def _input(command: Command, by_line: bool) -> list[Word]:
    source = MYSTERY if command.has("-a --arg-file") else command.stdin or MYSTERY
    return [source.but(text) for text in source.text.split("\n" if by_line else None, _MOST_ITEMS) if text]


def _xargs(command: Command) -> Iterator[list[Word]]:
    words = command.arguments or [Word("echo")]
    marker = command.value("-I -J --replace") or "{}" * command.has("-i --replace")
    items = _input(command, bool(marker) or command.has("-0 -d -L --null"))
    if marker and any(marker in word.text for word in words):
        return with_each(words, marker, items)
    return iter([words + items])


def _filled(word: Word, items: tuple[Word, ...], quotes: bool) -> Word:
    def value(place: re.Match[str]) -> str:
        chosen = items[int(place[1]) - 1 : int(place[1])] if place[1] else items
        return " ".join(map(shlex.quote if quotes else str, (_PARTS[place[2]](item.text) for item in chosen)))

    return join([word, *items]).but(_PLACE.sub(value, word.text)) if _PLACE.search(word.text) else word


def _parallel(command: Command) -> Iterator[list[Word]]:
    words: list[Word] = []
    sources: list[list[Word]] = []
    are_files = False
    for word in command.arguments:
        if word.text in _SOURCES:
            sources.append([])
            are_files = word.text.startswith("::::")
        else:
            (sources[-1] if sources else words).append(MYSTERY if are_files else word)
    if marker := command.value("-I"):
        words = [word.but(word.text.replace(marker, "{}")) for word in words]
    has_place = any(_PLACE.search(word.text) for word in words)
    # It hands its words to a shell. Plain words are kept apart here, which is what their author meant.
    is_line = not words or " " in words[0].text or any(word.text in _OPERATORS for word in words)
    for items in itertools.product(*(sources or [_input(command, by_line=True)])):
        if is_line:
            line = _filled(join(words if has_place else [*words, Word("{}")]), items, quotes=bool(words))
            yield [Word("sh"), Word("-c"), line]
        else:
            yield [_filled(word, items, quotes=False) for word in words] if has_place else [*words, *items]


def runs_of(command: Command) -> Iterator[list[Word]]:
    if command.program == "xargs":
        return _xargs(command)
    return iter(()) if command.has("--dry-run --dryrun --version --help") else _parallel(command)
