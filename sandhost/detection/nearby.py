"""A value that is plainly random, shortly after the name of a secret, in whatever syntax."""

from collections.abc import Iterator

from sandhost.detection.model import LIKELY, Finding, Reader, compiled, either
from sandhost.detection.names import LABEL, role_of
from sandhost.detection.values import grade_password, is_name, oddness

_WORDS = (
    r"(?i:assword|passwd|secret|token|credential|bearer|authorization|requirepass|(?:api|access|private)[ _-]?key)"
    r"|_(?:KEYS?|SALT|HMAC|COOKIE)|(?:ation|ption)Key|AUTH|uthenticat(?:ing|ed) with"
)
# The value is on the same line, or starts the next.
_TRIGGER = (
    rf"""(?:{_WORDS})[^\n]*?(?:\n[\s"')\d-]*[\w+/-]*?)??(?:\d[A-Za-z]+\d|[A-Z][a-z][A-Z][a-z]?[A-Z\d]|[a-z]\d[A-Z])"""
)
_VALUE = r"""(?:(?<![^\s"'`(\[<>=:,])|(?<=:-))[A-Za-z0-9+/][\w+/-]{11,4000}+={0,2}(?![^\s"'`)\]}<>,;\\.])(?!\.\w)"""
_NAME = r"(?i:(?:api|access|private|secret) keys?|authenticat(?:ing|ed) with)|[A-Za-z][\w-]*+"
_LINE_BREAK = r"""[^\n]*+(?:(?:(?<=[:"])|(?<=:\r)|(?<=<<EO[FT]))\n[\s"')\d-]*+)?"""
# A label that says nothing of its own about a value.
_NEUTRAL = either("value default data plain(?:text)? raw text content string admin root signature")
# Between the name and the value, these make it something else.
_OTHER = (
    r"(?i)(?<![a-z])(?:ids?|sha\d*|hash\w*|commit|digest|checksum|fingerprint|pub(?:lic)?|address|account|request"
    r"|nonce|iv|version|file|user(?:name)?|e\.g|example|like)(?![a-z])|(?-i:Id\b)|://"
)
_WHOSE = r"""(?: ["'`][\w .-]+["'`]| (?:for|of) [^\n:=]+)(?: is)?:\s+["']?"""
_BEFORE, _AFTER = 120, 120


def _names_a_secret(name: bytes) -> bool:
    if name.lower().endswith(b" with"):
        return True
    role = role_of(name) or role_of(name.rstrip(b"sS").removesuffix(b"Text"))
    return role in ("password", "secret", "token") or (role == "key" and name.isupper() and b"_" in name)


def _follows_a_name(before: bytes, is_hex: bool, is_commit: bool) -> bool:
    names = [each for each in compiled(_NAME).finditer(before) if _names_a_secret(each[0])]
    # As in `token "ci":` and `password for the user admin (see below):`, which only say whose it is.
    if not is_commit and any(compiled(_WHOSE).fullmatch(before, name.end()) for name in names):
        return True
    if not names or before[: names[-1].start()].endswith(b"/"):
        return False
    between = before[names[-1].end() :]
    if not compiled(_LINE_BREAK).fullmatch(between) or compiled(_OTHER).search(between):
        return False
    # The rest of a sentence, a scheme with an account, or a type.
    if compiled(r"""(?: [a-z]+)+: +["']?|(?:: [A-Z]\w+)? \w+:|: ?[\w.\[\]]+ = ["']""").fullmatch(between):
        return True
    if label := compiled(LABEL).search(between):
        return compiled(f"(?i){_NEUTRAL}").fullmatch(label[1]) is not None or b"\n" in between
    # In a sentence, hex digits are more likely a commit.
    return not (is_hex and compiled(r"[a-z] +[(\[`]*$").search(before))


def _read(data: bytes, start: int, end: int) -> Iterator[Finding]:
    for found in compiled(_VALUE).finditer(data, max(start, end - _BEFORE), end + 4096):
        if found.start() > end + _AFTER:
            return
        value = found[0]
        is_hex = compiled("[0-9a-f]{32,}|[0-9A-F]{32,}").fullmatch(value) is not None
        # Capitals with dashes are the id of an advisory or a ticket.
        is_mixed = not (value.islower() or (value.isupper() and b"-" in value))
        if not (is_hex or (is_mixed and oddness(value) >= 0.25)):
            continue
        before = data[max(0, found.start() - _BEFORE) : found.start()]
        if (
            _follows_a_name(before, is_hex, is_hex and len(value) == 40)
            and grade_password(value) == LIKELY
            and not is_name(value)
        ):
            yield *found.span(), LIKELY, "secret"


READER = Reader(_TRIGGER, _read, cost=6, is_guess=True)
