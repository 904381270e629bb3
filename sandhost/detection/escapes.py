"""Undoes the escapes of URLs, JSON, HTML and terminals, and maps what is found back to the text as it was."""

from bisect import bisect_right
from functools import cached_property, lru_cache
from itertools import accumulate

from sandhost.detection.model import compiled

# Those that can hide a secret from the readers, which cope with `\n` and `\"` by themselves.
TRIGGER = (
    r"%[02-7][0-9A-Fa-f]|\\(?:u00|x)[2-7][0-9A-Fa-f]|\\u00[01]\w|\\x(?:0[9aAdD]\w|1[bB]\[)"
    r"|:\\/|&(?:quot|apos|#\d\d|#x2\w);|\x1b\[[\d;]*m|'\\''"
)

_ESCAPE = (
    r"((?:\x1b|\\u001[bB]|\\x1[bB])\[[\d;]{0,24}[mK]|%[0-7][0-9A-Fa-f]|\\(?:u00|x)[0-7][0-9A-Fa-f]|\\/|'\\''"
    r"|&(?:quot|amp|apos|#\d\d|#x2[0-9A-Fa-f]);)"
)
_NAMED = {b"&quot;": b'"', b"&amp;": b"&", b"&apos;": b"'", b"\\/": b"/", b"'\\''": b"'"}


@lru_cache(1024)
def _plain(escape: bytes) -> bytes:
    if b"[" in escape:
        return b""
    if escape in _NAMED:
        return _NAMED[escape]
    digits = escape.rstrip(b";")[-2:]
    return bytes([int(digits, 10 if escape[:2] == b"&#" and escape[2:3] != b"x" else 16)])


class Decoded:
    def __init__(self, data: bytes) -> None:
        # Plain text and escapes, in turn.
        self._parts = compiled(_ESCAPE).split(data)
        self._plain_parts = self._parts.copy()
        self._plain_parts[1::2] = map(_plain, self._parts[1::2])
        self.data = b"".join(self._plain_parts)
        self.escapes = len(self._parts) // 2

    @cached_property
    def _starts(self) -> tuple[list[int], list[int]]:
        return list(accumulate(map(len, self._plain_parts), initial=0)), list(
            accumulate(map(len, self._parts), initial=0)
        )

    def original(self, start: int, end: int) -> tuple[int, int]:
        plain, given = self._starts
        first, last = bisect_right(plain, start) - 1, bisect_right(plain, end - 1) - 1
        return given[first] + start - plain[first], given[last + 1] if last % 2 else given[last] + end - plain[last]
