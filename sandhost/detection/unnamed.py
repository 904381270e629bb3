"""Secrets of services that no table knows: a random value in any variable, and a random token behind any prefix."""

import string
from collections.abc import Iterator

from sandhost.detection.model import LIKELY, Finding, Reader, compiled, either
from sandhost.detection.names import LABEL, is_about_something_else
from sandhost.detection.values import grade_token

_VARIABLE = r"""[A-Z]{2}\d?=["']?[\w+/.-]*?(?:\d[A-Za-z]+\d|[a-z][A-Z][A-Z\d])"""
_MIXED = r"(?:[a-z]\d[A-Z]|[A-Z]\d[a-z]|[A-Z][a-z]\d|[a-z][A-Z]\d|\d[a-z][A-Z]|\d[A-Z][a-z][A-Z])"
# Such a prefix says that what follows is a credential. Behind any other, a shorter run is more likely an id.
_TELLING = either("sk rk ak pat key apikey api secret token tok live prod")
_PREFIXED = rf"[a-z]+[_-][\w-]*?{_MIXED}|{_TELLING}_[0-9a-f]{{8}}"
_WHOLE = r"""(?=[\s"'`,;)\\]|\.(?:\s|$)|$)"""
_SETTING = rf"""([A-Z][A-Z\d_]++)=["']?([A-Za-z\d+/_-][\w+/.-]{{19,4000}}+={{0,2}}){_WHOLE}"""
_TOKEN = rf"""(?<![^\s"'`=:(])(((?:[a-z]{{2,12}}\d?[_-]){{1,3}}+)([\w-]{{24,400}}+)){_WHOLE}"""
_PUBLIC = rf"""\b{either("pk pub public phc sha md id req msg resp rs call toolu srvtoolu chatcmpl cs pi seti")}\d?_"""
_ABOUT_ACCESS = "LOGIN|AUTH|SIGN|PRIV|API|ACCESS|JWT|HOOK|CRYPT|ADMIN|LICEN"
_WORD = (string.ascii_letters + string.digits + "_").encode()
_LEAST_ALONE = 36
_BEFORE = 64


def _is_random(value: bytes, least_odd: float = 0.25) -> bool:
    """With no name to go by, it must have no word in it."""
    if compiled("(?:[A-Za-z][a-z]{3,}[-_./]){2}|[a-z]{5}[A-Z][a-z]{5}|^/").search(value):
        return False
    return grade_token(value, least_odd) == LIKELY


def _read_variable(data: bytes, start: int) -> Iterator[Finding]:
    found = compiled(_SETTING).match(data, start)
    if not found or is_about_something_else(found[1]):
        return
    value = found[2]
    # Ids are mostly short, of one case, or UUIDs. Hex digits may be an id or a digest, and a long value is data.
    is_hex = compiled("(?:0x)?[0-9a-f]{32,}").fullmatch(value) and compiled(_ABOUT_ACCESS).search(found[1])
    is_mixed = 28 <= len(value) <= 100 and not (value.islower() or value.isupper() or compiled("[a-z]+_").match(value))
    if (is_hex or is_mixed) and _is_random(value):
        yield *found.span(2), LIKELY, "secret"


def _read_token(data: bytes, start: int) -> Iterator[Finding]:
    if not (found := compiled(_TOKEN).match(data, start)):
        return
    prefix, body = found[2].replace(b"-", b"_"), found[3]
    is_told = compiled(rf"(?:^|_){_TELLING}_").search(prefix) and compiled(r"[A-Za-z\d]{24}").search(body)
    if compiled(_PUBLIC).match(prefix) or not (is_told or len(body) >= _LEAST_ALONE):
        return
    label = compiled(LABEL).search(data, max(0, start - _BEFORE), found.start(1))
    if not (label and is_about_something_else(label[1])) and _is_random(body, 0.15 if is_told else 0.25):
        yield *found.span(1), LIKELY, "token"


def _read(data: bytes, start: int, _: int) -> Iterator[Finding]:
    # The trigger has only the end of the name or the prefix.
    before, is_variable = data[max(0, start - _BEFORE) : start], data[start : start + 1].isupper()
    start -= len(before) - len(before.rstrip(_WORD if is_variable else _WORD + b"-"))
    return (_read_variable if is_variable else _read_token)(data, start)


READER = Reader(f"{_VARIABLE}|{_PREFIXED}", _read, cost=5, is_guess=True)
