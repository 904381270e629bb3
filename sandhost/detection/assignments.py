"""Secrets that follow their names: assignments, fields, headers, long options, parameters and prose."""

import re
import string
from collections.abc import Iterator

from sandhost.detection.model import LIKELY, NO, WEAK, Finding, Reader, compiled
from sandhost.detection.names import SERVICES, Role, role_of
from sandhost.detection.separators import ASSIGNMENT, SCHEME, TRIGGER
from sandhost.detection.values import BARE, basic_login, grade_password, grade_token, is_code, is_name, oddness

_NAME_CHARACTERS = (string.ascii_letters + string.digits + "_-").encode()
_NAMES_A_SECRET = r"(?i)\D*(?:secret|passw|token|key)\D*|[\d.^~]+\.\d+"
# The long id of a GPG key, and the key of an object in a bucket.
_NAMES_A_KEY_OR_FILE = r"0x[0-9A-F]{16}|[\w.-]+(?:/[\w.-]+)+\.[a-z][a-z\d]{1,4}"
# How `grep` starts a line of such a file.
_FOUND_IN_ENV_FILE = r"\.(?:env(?:\.(?:local|prod\w*|dev\w*|stag\w*))?|dev\.vars)[:-](?:\d+[:-])?(?:export )?$"
# An app password, as mail services show it and people paste it.
_IN_GROUPS = r"[a-z\d]{4}(?: [a-z\d]{4}){3}(?=\r?\n|$)"
# A value is judged by its beginning.
_REACH = 320


class _Assignment:
    def __init__(self, found: re.Match[bytes], name: bytes, left: bytes) -> None:
        """`left` is the text before the name."""
        self._found, self._data, self._name, self._left = found, found.string, name, left
        self._assigns, self._pair, self._passes = found.group("assigns", "pair", "passes")
        self._has_scheme = found["scheme"] is not None
        self._is_option = name.startswith(b"-")
        self._is_in_url = self._assigns == b"=" and left.endswith((b"?", b"&", b"#"))
        # As in an environment or a connection string, where a bare word is never an expression.
        self._is_setting = self._assigns == b"=" and (
            name.isupper() or self._is_option or (left.endswith(b";") and left[-2:-1].isalnum() and b"=" in left)
        )
        self.is_cut = found.end() >= found.pos + _REACH - 8

    def gives_value(self) -> bool:
        """Whether what follows the name is its value, and not the next word of a sentence, a list or an address."""
        found, name, left = self._found, self._name, self._left
        is_path = left.endswith(b"/") and not self._pair and b"=" not in (self._assigns or b"")
        if is_path or left.lower().endswith(b"page "):
            return False
        if assigns := self._assigns:
            # On the line after `if name == "password":` or `name = (` stands code, unless it is in quotes.
            if found["bare"] and compiled(r"[:(]\r?\n").search(assigns):
                return False
            return not ((assigns == b":" and left.endswith(b":")) or (name == b"PASS" and assigns.startswith(b":")))
        if self._pair and self._pair.startswith((b">", b'">')):
            is_tag = left.endswith((b"<", b'name="', b'key="'))
            return is_tag and compiled(r"[^\s<]++\s*+</").match(self._data, found.end("pair")) is not None
        if self._pair and self._pair.endswith(b"\n"):
            return left.endswith(b'form-data; name="')
        if self._pair:
            return compiled(r"""(?:["'>./]|(?i:name|key): )$""").search(left) is not None
        if self._passes:
            if name == b"pass" and self._passes == b"(":
                return False  # a test's assertion
            is_last = compiled(r"""[\\"'`]* ?\)""").match(self._data, found.end()) is not None
            return not found["bare"] and (is_last or self._is_option or not compiled("[,(]").search(self._passes))
        if self._is_option or (name.isupper() and b"_" in name):
            return True
        is_verb = name.lower().endswith(b"pass") and name not in (b"requirepass", b"auth_pass")
        is_term = compiled(r"[a-z]+(?:[-_.][a-z]+\d?)+|[A-Z]+\d+|\w+\|.*").fullmatch(found["bare"] or b"")
        is_in_sentence = found.start("bare") == found.end("name") + 1 and compiled("[a-z] $").search(left)
        if is_in_sentence and oddness(found["bare"]) < 0.2 and not compiled("login|connect").search(left):
            return False
        return not (is_verb or is_term or found["quote"] == b"`")

    def span(self) -> tuple[int, int] | None:
        """Of the value, if it is a literal."""
        span = self._bare_span() if self._found["bare"] else self._quoted_span()
        if not span:
            return None
        start = span[0] + 7 * self._data.startswith(b"base64:", span[0])
        return (start, span[1]) if self._data[start : span[1]].lower() not in (b"", self._name.lower()) else None

    def _bare_span(self) -> tuple[int, int] | None:
        start, end = self._found.span("bare")
        if self._is_setting and (groups := compiled(_IN_GROUPS).match(self._data, start)):
            return groups.span()
        if self._is_in_url:
            stop = r"[&#<>)]"
        elif self._pair and self._pair.endswith((b">", b"[")):
            stop = r"<|\]\]>"
        elif is_code(self._found["bare"], self._is_setting or self._is_option or self._has_scheme):
            return None
        else:
            stop = r"[&;,][\w.-]{2,}=|&&|</|[;,.)\]}|]+$"
        cut = compiled(stop).search(self._data, start, end)
        return start, cut.start() if cut else end

    def _quoted_span(self) -> tuple[int, int] | None:
        start, end = self._found.span("quoted")
        if scheme := compiled(SCHEME).match(self._data, start, end):
            self._has_scheme = True
            return scheme.end(), end
        # The quote may end a text, as in `"password=" + word`.
        ends_a_text = compiled(r"[\s,;:)\]}.]|\+(?:\s|[\w.]+\+.$)").match(self._data, start, end)
        is_closed = self.is_cut or self._data.startswith(self._found["quote"], end)
        return (start, end) if is_closed and not ends_a_text else None

    def grade(self, role: Role, value: bytes) -> int:
        if compiled("(?i)key$").search(self._name) and compiled(_NAMES_A_KEY_OR_FILE).fullmatch(value):
            return NO
        if role in ("key", "url"):
            is_parameter = self._is_in_url and len(value) >= 8 and self._name not in (b"code", b"appid")
            return LIKELY if self._is_key(role, value) else min(WEAK, grade_token(value)) if is_parameter else NO
        if self._name.lower() == b"signingkey" and compiled("[0-9A-F]{16}|[0-9A-F]{40}").fullmatch(value):
            return NO  # git's setting, which has the id of a GPG key
        is_header = self._has_scheme or self._name[:2] in (b"X-", b"x-")
        is_explicit = self._is_setting or self._is_option or self._is_in_url or is_header
        if role == "password":
            if b"mnemonic" in self._name.lower() and value.count(b" ") < 3:
                return NO
            is_phrase = compiled("(?i)phrase|mnemonic").search(self._name) is not None
            grade = grade_password(value, is_phrase or (self._is_setting and self._name[-5:] != b"-pass"))
        elif self._may_be_chosen(role, value, is_explicit):
            grade = grade_password(value)
        else:
            grade = grade_token(value)
        if grade != WEAK:
            return grade
        if is_explicit:
            return LIKELY if compiled(_FOUND_IN_ENV_FILE).search(self._left) else WEAK
        has_digit = compiled(r"\d").search(value) is not None
        is_literal = has_digit or (role != "token" and (self._assigns == b"=" or not self._found["bare"]))
        is_field = (self._assigns or self._pair) and self._assigns != b":" and b" " not in value
        return WEAK if is_field and is_literal and not compiled(_NAMES_A_SECRET).fullmatch(value) else NO

    def _may_be_chosen(self, role: Role, value: bytes, is_explicit: bool) -> bool:
        """People choose secrets and tokens too, but then not plain words."""
        if (
            len(value) < 8
            or b" " in value
            or basic_login(value)
            or not compiled(r"[A-Za-z]\d|\d[A-Za-z]").search(value)
        ):
            return False
        if role == "token" and (self._is_in_url or not is_explicit):
            return len(value) >= 12 and not value.islower() and oddness(value) >= 0.25
        if self._is_setting or (is_explicit and not is_name(value)):
            return True
        if not (self._assigns or self._pair):
            return len(value) >= 10 and oddness(value) >= 0.2
        return not compiled("[./:]|[a-z]{3}-[a-z]+-").search(value) and (value[-2:].isdigit() or not is_name(value))

    def _is_key(self, role: Role, value: bytes) -> bool:
        name, is_explicit = self._name, self._is_in_url or (self._is_setting and self._name.isupper())
        if role == "url" and not (self._is_in_url and (name != b"code" or len(value) >= 40)):
            return False
        if not (is_explicit or compiled(r"[\w+/=.~-]+").fullmatch(value)):
            return False
        if compiled("(?i)sess").search(name) and compiled("(?i)[0-9a-f]{8}-[0-9a-f]{4}-").search(value):
            return False  # that of a terminal or an agent
        is_hash = compiled(r"[0-9a-f-]+|[0-9A-F-]+|(?:[A-Za-z][\w.]*-){2,}[0-9a-f]{32,}").fullmatch(value)
        if is_hash and not (is_explicit or compiled(f"(?i){SERVICES}|sess").search(name)):
            return False
        return grade_token(value, 0.15 if is_explicit else 0.25) == LIKELY


def _read(data: bytes, start: int, _: int) -> Iterator[Finding]:
    if not (found := compiled(ASSIGNMENT).match(data, start, start + _REACH)):
        return
    # The trigger has only the end of the name.
    before = data[max(0, start - 64) : found.start("name")]
    left = before.rstrip(_NAME_CHARACTERS)
    name = before[len(left) + left.endswith(b"\\") :] + found["name"]
    if not (role := role_of(name)):
        return
    assignment = _Assignment(found, name, left)
    if not (assignment.gives_value() and (span := assignment.span())):
        return
    start, end = span
    grade = assignment.grade(role, data[start:end])
    if grade and assignment.is_cut and (more := compiled(BARE).match(data, end)):
        end = more.end()
    yield start, end, grade, "key in a URL" if role == "url" else role


READER = Reader(TRIGGER, _read, cost=4)
