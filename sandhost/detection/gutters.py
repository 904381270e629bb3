"""What file readers, `grep -n` and diffs put before each line. It hides the layout that tables and YAML are read by."""

from bisect import bisect_right
from functools import cached_property

from sandhost.detection.model import compiled

_AFTER_A_NUMBER = r"\t|\xe2\x86\x92| ?\| |\. "
_HUNK = b"@@ -"
_FILE = r"[\w./-]*\.[a-z]+[:-]"
TRIGGER = rf"(?:^|\n)@@ -\d|\n(?:{_FILE}| *)\d+(?:[:-]\D|{_AFTER_A_NUMBER})"
# A secret that is known by an earlier line has one of these there.
HINT = r"(?i)pass|pwd|secret|token|key|credential"
_NUMBER = rf"(?:[\w./-]{{0,200}}?\.[a-z]{{1,9}}[:-]| {{0,9}})\d{{1,9}}(?:[:-](?!\d) ?|{_AFTER_A_NUMBER})"


def _has_hunk(data: bytes, start: int, end: int) -> bool:
    return data.startswith(_HUNK, start) or data.find(b"\n" + _HUNK, start, end + 1 + len(_HUNK)) >= 0


def stretches(data: bytes, ranges: list[tuple[int, int]]) -> list[tuple[int, int]]:
    """The `ranges` that have the trigger, joined where they touch. A hunk of a diff may go on for long."""
    joined: list[tuple[int, int]] = []
    for start, end in ranges:
        is_diff = _has_hunk(data, start, end)
        if joined and joined[-1][1] == start:
            start = joined.pop()[0]
        if is_diff:
            return [*joined, (start, len(data))]
        joined.append((start, end))
    return joined


class Bare:
    """A text without its gutters."""

    def __init__(self, data: bytes) -> None:
        self._original = data
        self._gutter = compiled(r"(?m)^[-+ ]" if _has_hunk(data, 0, len(data)) else f"(?m)^{_NUMBER}")
        self.data = self._gutter.sub(b"", data)

    @cached_property
    def _cuts(self) -> tuple[list[int], list[int]]:
        """Where each gutter was, in the bare text, and how many bytes are gone from there on."""
        places, gone = [0], [0]
        for found in self._gutter.finditer(self._original):
            places.append(found.start() - gone[-1])
            gone.append(found.end() - places[-1])
        return places, gone

    def original(self, start: int, end: int) -> tuple[int, int]:
        places, gone = self._cuts
        return start + gone[bisect_right(places, start) - 1], end + gone[bisect_right(places, end - 1) - 1]
