"""One search of a text: each reader's triggers, and then the same without escapes and without line numbers."""

from collections.abc import Iterator
from functools import cache
from typing import Any

from sandhost.detection import assignments, blocks, columns, escapes, formats, gutters, nearby, places, unnamed
from sandhost.detection.model import CERTAIN, WEAK, Finding, Reader, finder, screen_of

UNSEARCHED = "text too dense with secrets to search"

# These pass over a secret that an earlier reader has found.
_BY_NAME = (assignments.READER, nearby.READER, unnamed.READER)
_READERS = (blocks.READER, formats.READER, places.READER, columns.READER, *_BY_NAME)
_ACROSS_LINES = (blocks.READER, columns.READER, assignments.READER)
# The indexes of the triggers that `screen` puts after those of the readers.
_ESCAPED, _IN_GUTTERS = len(_READERS), len(_READERS) + 1

# A text is screened in parts of about this size. A trigger may reach into the next.
_PART, _OVERLAP = 2048, 160
_DECODED_AT_ONCE = 1 << 16
# In a reader's units of cost. This keeps any text well within a policy's CPU limit.
_BUDGET, _BYTES_PER_UNIT = 40_000, 56
_ESCAPES_PER_UNIT, _DECODED_BYTES_PER_UNIT = 16, 512
# For each reader that guesses.
_GUESSES, _BYTES_PER_GUESS = 400, 1 << 14
# How many times a text is decoded, for escapes within escapes.
_DEEPEST = 2


@cache
def screen() -> Any:
    return screen_of((*(reader.trigger for reader in _READERS), escapes.TRIGGER, gutters.TRIGGER))


def _ranges(data: bytes) -> dict[int, list[tuple[int, int]]]:
    """By trigger: the parts of the text that have it. So most of a text is passed over only once."""
    ranges: dict[int, list[tuple[int, int]]] = {}
    start, match = 0, screen().Match
    while start < len(data):
        least = start + _PART
        end = data.find(b"\n", least, least + _PART) + 1 or data.find(b" ", least) + 1 or len(data)
        for index in match(data[start : end + _OVERLAP]) or ():
            ranges.setdefault(index, []).append((start, end))
        start = end
    return ranges


class Search:
    def __init__(self, size: int) -> None:
        self._left = _BUDGET + size // _BYTES_PER_UNIT
        self._most_guesses = _GUESSES + size // _BYTES_PER_GUESS
        self._guesses: dict[Reader, int] = {}

    def _may_guess(self, reader: Reader) -> bool:
        self._guesses[reader] = count = self._guesses.get(reader, 0) + 1
        return count <= self._most_guesses

    def run(self, data: bytes, depth: int = 0) -> list[Finding]:
        """Once the budget is spent, the rest of the text counts as a secret."""
        found: list[Finding] = []
        # Where the secrets found so far start, which saves judging a token again for its name.
        starts: set[int] = set()
        for index, ranges in sorted(_ranges(data).items()):
            if index < _ESCAPED:
                found += self._read(data, _READERS[index], ranges, starts)
            elif index == _IN_GUTTERS:
                # The whole text gets a second budget, so that numbering it does not make it too dense.
                search = self if depth else Search(len(data))
                for start, end in gutters.stretches(data, ranges):
                    if finder(gutters.HINT).search(data, start, end):
                        found += search._read_bare(data[start:end], start)
            elif depth < _DEEPEST:
                found += self._read_escaped(data, ranges, depth)
        return found

    def _read(self, data: bytes, reader: Reader, ranges: list[tuple[int, int]], starts: set[int]) -> Iterator[Finding]:
        search, position = finder(reader.trigger).search, 0
        skips_known = reader in _BY_NAME
        for first, last in ranges:
            position = max(position, first)
            while position < last and (trigger := search(data, position, last + _OVERLAP)):
                start, end = trigger.span()
                if start >= last:
                    break
                position = end
                is_known = skips_known and not starts.isdisjoint(range(start, min(end, start + 64)))
                if reader.is_guess and not self._may_guess(reader):
                    return
                self._left -= 1 if is_known else reader.cost
                if self._left < 0:
                    yield _unsearched(data, start)
                    return
                for number, finding in enumerate(() if is_known else reader.read(data, start, end)):
                    start, end, grade, _ = finding
                    self._left -= (2 if number else 0) + ((end - start) >> 8)
                    if self._left < 0 and reader is columns.READER:
                        yield _unsearched(data, start)
                        return
                    if grade and start < end:
                        yield finding
                    if grade > WEAK:
                        starts.add(start)
                        position = max(position, end)

    def _read_bare(self, data: bytes, offset: int) -> Iterator[Finding]:
        bare = gutters.Bare(data)
        for index, ranges in sorted(_ranges(bare.data).items()):
            if index < _ESCAPED and _READERS[index] in _ACROSS_LINES:
                for start, end, grade, kind in self._read(bare.data, _READERS[index], ranges, set()):
                    start, end = bare.original(start, end)
                    yield offset + start, offset + end, grade, kind

    def _read_escaped(self, data: bytes, ranges: list[tuple[int, int]], depth: int) -> Iterator[Finding]:
        for start, end in _escaped_lines(data, ranges):
            self._left -= 4 + (end - start) // _DECODED_BYTES_PER_UNIT
            if self._left < 0:
                yield _unsearched(data, start)
                return
            decoded = escapes.Decoded(data[start:end])
            self._left -= decoded.escapes // _ESCAPES_PER_UNIT
            for first, last, grade, kind in self.run(decoded.data, depth + 1):
                first, last = decoded.original(first, last)
                yield start + first, start + last, grade, kind


def _unsearched(data: bytes, start: int) -> Finding:
    return data.rfind(b"\n", 0, start) + 1, len(data), CERTAIN, UNSEARCHED


def _escaped_lines(data: bytes, ranges: list[tuple[int, int]]) -> Iterator[tuple[int, int]]:
    """From the first line with an escape to the end of its range, in pieces that take little memory."""
    for first, last in ranges:
        if (found := finder(escapes.TRIGGER).search(data, first, last)) is not None:
            first = data.rfind(b"\n", first, found.start()) + 1 or max(0, first - _OVERLAP)
            for start in range(first, last, _DECODED_AT_ONCE):
                end = min(last, start + _DECODED_AT_ONCE)
                yield start, end if data[end - 1 : end] == b"\n" else end + _PART
