"""Finds credentials in text, for the guard, for redaction, and for all that sandhost logs or reports.

`formats` knows them by their shape, `assignments`, `columns` and `nearby` by their names, `places` by what
surrounds them, and `unnamed` by how random they are. `values` tells them from placeholders and references, `escapes`
decodes, and `search` runs all that in linear time.
"""

from typing import NamedTuple

from sandhost.detection.model import CERTAIN, LIKELY, WEAK, Finding
from sandhost.detection.search import Search, screen

__all__ = ["LIKELY", "MASK", "WEAK", "Secret", "find_secrets", "has_secrets", "mask_secrets", "screen"]

MASK = "[masked]"


class Secret(NamedTuple):
    kind: str
    text: str
    # It has a credential's own format. Otherwise its place suggests one.
    certain: bool
    # It has only the place, and looks like a word or a test's value.
    weak: bool


def _encode(text: str) -> bytes:
    return text.encode(errors="surrogatepass")


def _decode(data: bytes) -> str:
    return data.decode(errors="surrogatepass" if 0xED in data else "replace")


def _findings(data: bytes, least: int) -> list[Finding]:
    """In order of position. Those that overlap become one, of the surest's kind."""
    merged: list[Finding] = []
    for finding in sorted(Search(len(data)).run(data)):
        if finding[2] < least:
            continue
        if merged and finding[0] < (last := merged[-1])[1]:
            _, _, grade, kind = finding if finding[2] > last[2] else last
            merged[-1] = (last[0], max(last[1], finding[1]), grade, kind)
        else:
            merged.append(finding)
    return merged


def find_secrets(text: str, least: int = WEAK) -> list[Secret]:
    data = _encode(text)
    return [
        Secret(kind, _decode(data[start:end]), grade == CERTAIN, grade == WEAK)
        for start, end, grade, kind in _findings(data, least)
    ]


def has_secrets(text: str) -> bool:
    data = _encode(text)
    return bool(screen().Match(data) and Search(len(data)).run(data))


def mask_secrets(text: str, least: int = WEAK) -> str:
    data, position = _encode(text), 0
    parts: list[bytes] = []
    for start, end, _, _ in _findings(data, least):
        parts += (data[position:start], MASK.encode())
        position = end
    return _decode(b"".join(parts) + data[position:]) if parts else text
