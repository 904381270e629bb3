"""Secrets in a table, below the heading of their column: CSV, and what database clients print."""

from collections.abc import Iterator
from itertools import islice

from sandhost.detection.model import LIKELY, NO, Finding, Reader, compiled
from sandhost.detection.names import role_of
from sandhost.detection.values import grade_password, grade_token, is_code

_NAME = r"(?i:pass(?:word|wd)|secret|token|(?:api|access|secret|private)[ _]?key)"
# A heading that is last or first in its line, or between bars. Code has a space after its commas.
_TRIGGER = (
    rf"""(?m:\w"?[,\t]"?[\w ]*{_NAME}"?(?:,"?\w|\t|\r?$)|^"?\w*{_NAME}"?[,\t]"?\w"""
    rf"""|\| *[\w ]*{_NAME} *(?:\||\r?$)|^ *\w*{_NAME} *\|[ \w]| [A-Z_]*(?:PASSWORD|SECRET|TOKEN)(?:  +[A-Z]|\r?$))"""
)
_HEADINGS = r"""[\w "|,\t.()-]++\r?\n"""
_RULE = r"[-+|=: \r]*+"
_WIDEST = 512
# A column that starts with this many harmless values holds something else, such as a text's tokens.
_MOST_HARMLESS = 20


def _cells(data: bytes, start: int, end: int, separator: str) -> list[tuple[int, int]]:
    """Each cell's span, without the spaces and quotes around it."""
    cell = compiled(rf"""[ ]*+(?:"([^"\n]*+)"|(.*?))[ \r]*?(?:{separator}|[ \r]*+$)""")
    return [found.span(found.lastindex or 0) for found in islice(cell.finditer(data, start, end), 64)]


def _read(data: bytes, start: int, _: int) -> Iterator[Finding]:
    first = data.rfind(b"\n", max(0, start - _WIDEST), start) + 1
    if not (line := compiled(_HEADINGS).match(data, first, first + _WIDEST)) or line.end() <= start:
        return
    separator = next((f"[{sign}]" for sign in "|\t," if sign.encode() in line[0]), "  +")
    headings = [data[slice(*span)] for span in _cells(data, first, line.end() - 1, separator)]
    roles = {index: role for index, name in enumerate(headings) if (role := role_of(name)) not in (None, "key", "url")}
    has_secrets = False
    for number, row in enumerate(compiled(r"(?m)^.*").finditer(data, line.end()) if roles else ()):
        if len(row[0]) > 4 * _WIDEST or (number > _MOST_HARMLESS and not has_secrets):
            return
        if row[0] and compiled(_RULE).fullmatch(row[0]):
            continue
        if len(cells := _cells(data, *row.span(), separator)) != len(headings):
            return
        for index, role in roles.items():
            value = data[slice(*cells[index])]
            grade = grade_password(value) if role == "password" else grade_token(value)
            is_secret = grade == LIKELY and not is_code(value, True)
            has_secrets |= is_secret
            # Each cell is reported, so that the search is charged for it.
            yield *cells[index], LIKELY if is_secret else NO, role


READER = Reader(_TRIGGER, _read, cost=8)
