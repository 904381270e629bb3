"""Secrets inside a larger structure: private keys, the data of Kubernetes secrets, and rows of SQL."""

from collections.abc import Iterator

from sandhost.detection.model import CERTAIN, LIKELY, NO, WEAK, Finding, Reader, compiled
from sandhost.detection.names import role_of
from sandhost.detection.values import VALUE, grade_made_up, grade_password

_REACH = 2048
_PEM = r"-----(?:BEGIN|END) [A-Z0-9 ]*PRIVATE KEY(?: BLOCK)?-----|Private-Lines: \d"
_INSERT = r"(?i:insert into [^\s(]+ ?\([^()\n]*(?:pass|secret|token|api_key))"
_MOST_COLUMNS = 32
_KEY_LINE = r"[A-Za-z0-9+/]{40,}+={0,2}"
_MANIFEST = r"""\bkind"?: ?"?Secret\b"""


def _read_private_key(data: bytes, start: int, end: int) -> Iterator[Finding]:
    """Its lines may be numbered, quoted or escaped, and either end may be missing."""
    if data.startswith(b"-----END", start):
        backwards = data[max(0, start - 2 * _REACH) : start][::-1]
        if lines := compiled(rf"\s+[A-Za-z0-9+/=]++(?:\s+{_KEY_LINE})++").match(backwards):
            yield start - lines.end(), start, LIKELY, "private key"
        return
    first = compiled(r"[A-Za-z0-9+/]{32}|-----").search(data, end, end + 256)
    if not first or first[0] == b"-----":
        return
    body = compiled(
        rf"[A-Za-z0-9+/=]++(?:(?:(?!-----)[\s\S]){{1,80}}?{_KEY_LINE})*+(?:(?:(?!-----)[\s\S]){{0,120}}+(?=-----END))?"
        r"(?:-----END [A-Z0-9 ]*-----)?"
    ).match(data, first.start())
    assert body
    yield start, body.end(), CERTAIN if grade_made_up(first[0], WEAK) else NO, "private key"


def _read_manifest(data: bytes, start: int, end: int) -> Iterator[Finding]:
    """The `data` of a Kubernetes secret, which may come before its `kind` or after."""
    earlier = max(0, start - _REACH)
    earlier = max(earlier, data.rfind(b"\n---", earlier, start), data.rfind(b"apiVersion", earlier, start))
    block = compiled(r"""(?m)^([ \t]*+)"?(?:data|stringData)"?: ?\{?\r?\n((?:\1[ \t].*+\n?)++)|\n---""")
    found = block.search(data, earlier + 1, end + _REACH)
    if found and found[2]:
        for line in compiled(rf"""(?m)^\s*+"?[\w.-]+"?: {VALUE}""").finditer(data, *found.span(2)):
            start, end = line.span("bare" if line["bare"] else "quoted")
            yield start, end, grade_password(data[start:end]), "Kubernetes secret"


def _read_insert(data: bytes, start: int) -> Iterator[Finding]:
    """The value in the column of a password, in the first row."""
    insert = compiled(r"(?i)[^(]{0,80}\(([^()]*+)\)\s*+values\s*+\(").match(data, start, start + _REACH)
    if not insert:
        return
    values = compiled(r"\s*+(?:'([^']*+)'|[^,()]*+(?:\([^()]*+\))?)\s*+[,)]").finditer(
        data, insert.end(), start + _REACH
    )
    for column, value in zip(insert[1].split(b",")[:_MOST_COLUMNS], values, strict=False):
        if value[1] and role_of(column) in ("password", "secret", "token"):
            yield *value.span(1), grade_password(value[1]), "password"


def _read(data: bytes, start: int, end: int) -> Iterator[Finding]:
    if data[start] in b"Ii":
        return _read_insert(data, start)
    return (_read_manifest if data.startswith(b"kind", start) else _read_private_key)(data, start, end)


READER = Reader(f"{_PEM}|{_MANIFEST}|{_INSERT}", _read, cost=30)
