"""Tells a secret from what else stands in a secret's place: a reference, a placeholder, a word or a path."""

import binascii
from functools import cache
from itertools import pairwise
from typing import Any

from sandhost.detection.model import LIKELY, NO, WEAK, compiled, either, screen_of

# A value in quotes, which may be escaped themselves, or a bare word.
QUOTE = r"""\\{0,7}["'`]"""
BARE = r"""(?:[^\s"'`\\\x00-\x1f]++|\\[^\snrt"'\\])++"""
VALUE = (
    rf"""(?:(?P<quote>{QUOTE})(?P<quoted>(?:[^\\"'`\n]++|(?!(?P=quote))(?:\\.|[^\n]))++)"""
    f"|(?P<bare>{BARE}))"
)

_REFERENCE = "|".join(
    (
        # Variables and templates.
        r"\$[({]|^\$[A-Za-z_][\w:]*(?:$|[^\w$])|^\$\d$|\{\{|^[#%]?\{.*\}|\{\w*\}|%\(\w+\)|^%\w+%$|^%[-.\d]*[a-z]$",
        r"%s\b|<%|^<.*>|^<[\w-]+$|^&(?:lt|#x3C);|^@\w+@$|^__\w+__$|^[A-Z_]*(?:PASSWORD|SECRET|TOKEN|API_KEY)[A-Z_]*$",
        # What has been masked or cut.
        r"^\[.*\]$|^\[(?:masked|REDACTED)|\*\*\*|\.\.\.|\xe2\x80[\xa2\xa6]",
        # Where a secret is kept.
        r"^(?:[a-z][\w+.-]*://|arn:|projects/|(?:env|file|fd|vault|ref\+\w+):|~/|\.\.?/|[A-Za-z]:\\)",
        r"^/(?:[a-z_.][a-z\d_.-]*|Users|Library)/",
        r"^!(?:vault|secret|env\w*|include|Ref|Sub|GetAtt|ImportValue)$",
        # Public keys, hashes and ciphertext.
        r"^(?:MFkw|MIIBIj|AAAA[BC]3Nza|pk_(?:live|test)_|ENC[(\[]|sha\d+[-:]|\$(?:2[aby]|argon2\w*)\$)",
        # The number of the next line.
        r"^\d+\xe2\x86\x92",
        # Regular expressions, types, bytes and mail addresses.
        r"\[(?:a-z|A-Z|0-9)|^(?:\\u\w{4})+$",
        r"\(\?[:P]|\[\^|\\[Ssdw][*+]|^\w+\[[\w., ]+\]$|^(?:\\x\w\w){2}|^[\w.+-]+@[\w-]+\.[a-z.]+$|anonymous@",
    )
)
_STAND_IN = (
    r"(?i:example|placeholder|redacted|change[_-]?(?:me|this|it)|replace[_-]?(?:me|this|with)|x{6})|0{10}"
    r"|(?:^|[^A-Za-z])(?:[Yy]our|YOUR|[Ff]ake|FAKE|[Mm]ock|MOCK|xxx|XXX)(?:[\W_]|$|[A-Za-z][a-z]{2}|[A-Z]{4})"
    r"|[Dd]ummy|DUMMY|[Ss]ample|SAMPLE"
)
_MADE_UP = (
    r"(?i:a1b2c3d4|deadbeef|(?:^|[\W_])test(?:123|ing|test|[_-]?(?:key|token|secret)))"
    # Fingers run along a keyboard, and the samples of the OAuth specifications.
    r"|^[a-z\d]{0,9}(?:sd[fkl]|lkj|kjf|jfh|djs)[a-z\d]{0,16}$"
    r"|^(?:2YotnFZFE|tGzv3JOkF|SplxlOBeZ|czZCaGRSa|7Fjfp0ZBr|mF_9\.B5f|9djdj82h4|kkk9d7dh3|0685bd918|ad180jjd7)"
)
_COUNTING = "(?i)12345|abcde"
_SIGNS = (_STAND_IN, _MADE_UP, _COUNTING)
# A password made of only these words is a stand-in.
_FILLER = either(
    "p[a4@]ss(?:w[o0]rd|wd|phrase)? pwd? secrets? tokens? keys? api auth access refresh client user(?:name)?"
    " admin root my the secure"
    " some any new old current other wrong bad invalid valid not no dev local test(?:ing)? demo default foo bar baz abc"
    " xyz def value string here db app postgres(?:ql)? mysql redis guest minio top very real an? is hash(?:ed)?"
    " base64 sha md utf u?int bytes"
)
# Also versions, dates, a wallet's address and a form's labels.
_CONSTANT = (
    r"^[v^~]?\d+\.\d+\.\d|^\d{4}-\d\d-\d\d|^0x[0-9a-fA-F]{40}$|^[A-Za-z]+[?:]$"
    r"|^(?i:true|false|yes|no|on|off|null|nil|none|undefined|required|optional|string|str|\d{1,3}|0x\w{1,11}|\W+)$"
)
# Runs of characters that are common in random text and rare in words, such as a digit between letters.
_ODD = (
    r"[A-Za-z](?=\d)|\d(?=[A-Za-z])|[A-Z](?=[a-z][A-Z])|[a-z](?=[A-Z][A-Z])|[A-Z](?=[b-df-gjkmqv-xz][^aeiouy])"
    r"|(?i:[jqz](?=[b-df-hj-np-tv-xz])|[b-df-hj-np-tv-z](?=[jqz])|[vwx](?=[bdfgkmvwx])|[bfghkp](?=[vwx]))"
)
# Random, however even its characters happen to be.
_NO_NAME = r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}|[a-z]{32,}"
# A name with its members, and what code would put after them.
_CODE = (
    r"([-+!&*@]*[A-Za-z_$][\w$]*(?:(?:\??\.|->|::)[A-Za-z_$#][\w$]*)*+)"
    r"([(\[<?,;:)\]}].*|![.,;)].*|(?:\|\||&&|[!=]=).*)?"
)
# `oddness` looks at this many bytes of a value.
_JUDGED = 48


@cache
def _made_up_screen() -> Any:
    return screen_of(_SIGNS)


@cache
def _no_literal_screen() -> Any:
    return screen_of((_REFERENCE, _CONSTANT))


def grade_made_up(value: bytes, otherwise: int) -> int:
    """`NO` for a placeholder, and `WEAK` for what someone has typed to look like a secret."""
    signs, end = [_SIGNS[index] for index in _made_up_screen().Match(value[:160]) or ()], value[-24:]
    if _STAND_IN in signs:
        return NO
    counts = _COUNTING in signs and sum(right == left + 1 for left, right in pairwise(end.lower())) >= len(end) / 2
    return WEAK if _MADE_UP in signs or counts or len(set(end)) < 3 else otherwise


def oddness(value: bytes) -> float:
    """About 0.45 for random letters and digits, and under 0.15 for most names."""
    return len(compiled(_ODD).findall(value, 0, _JUDGED)) / min(len(value), _JUDGED)


def _is_literal(value: bytes) -> bool:
    return not _no_literal_screen().Match(value[:200])


def is_code(word: bytes, is_setting: bool) -> bool:
    """Whether a bare word is an expression. Where it `is_setting`, only a call or a member can be."""
    code = compiled(_CODE).fullmatch(word)
    if not code:
        return not is_setting and compiled(r"[-(\[{/<=!~:]").match(word) is not None and oddness(word) < 0.25
    head, rest = code[1], code[2] or b""
    if compiled(r"\((?:.*\)[,;]?)?").fullmatch(rest):
        return True
    if not is_setting and compiled("[a-z]{2,}(?:[A-Z][a-z]+)+").fullmatch(head):
        return True
    if len(head) >= 10 and b"." not in head and oddness(head) >= 0.25:
        return False
    if compiled(r"[A-Z][a-z]+_[a-z]+\d\d+|[A-Z][A-Za-z]+\d\d+_").fullmatch(word):
        return False  # no style of code names a variable so
    if is_setting:
        return compiled(r"[\w.]+[(\[]|[a-z_]+\.[a-z_]+\b").match(word) is not None and oddness(word) < 0.2
    return bool(rest) or (compiled(r"[._$]|->|::").search(head) is not None and oddness(head) < 0.25)


def is_name(value: bytes) -> bool:
    """As `V1SecretVolume` is."""
    return bool(compiled("Secret|Key|Token|Auth|secret|token").search(value)) and oddness(value) < 0.25


def basic_login(value: bytes) -> bytes | None:
    """The password in `user:password`, if the value is that in base64."""
    if len(value) % 4 or not compiled("[A-Za-z0-9+/]{10,96}={0,2}").fullmatch(value):
        return None
    login = compiled(r"[\w.@-]+:([ -~]+)").fullmatch(binascii.a2b_base64(value + b"=="))
    return login[1] if login else None


def _is_jumbled(value: bytes) -> bool:
    """Letters whose case changes too often, and with too few vowels, to be words run together."""
    parts = compiled("[A-Z]?[a-z]+|[A-Z]+(?![a-z])").findall(value, 0, _JUDGED)
    no_words = sum(len(part) < 3 or not compiled("(?i)[aeiouy]").search(part) for part in parts)
    has_word = compiled("(?i)pass|pwd|secret|token|key|user|admin|test").search(value)
    return value.isalpha() and len(value) >= 10 and 2 < len(parts) <= 4 * no_words and not has_word


def grade_token(value: bytes, least_odd: float = 0.14) -> int:
    """For a value that a machine would have made."""
    if not _is_literal(value):
        return NO
    if login := basic_login(value):
        return grade_made_up(value, grade_password(login))
    is_odd = oddness(value) >= least_odd or (least_odd < 0.15 and compiled(_NO_NAME).fullmatch(value))
    is_random = len(value) >= 16 and value.isascii() and b" " not in value and is_odd
    return grade_made_up(value, LIKELY if is_random and not is_name(value) else WEAK)


def grade_password(value: bytes, may_be_words: bool = False) -> int:
    """For a value that a person may have chosen. Without `may_be_words`, plain words count as weak."""
    if not _is_literal(value):
        return NO
    if len(value) < 6 or compiled(rf"(?i)(?:{_FILLER}|[\W\d_])++").fullmatch(value):
        return grade_made_up(value, WEAK)
    if b" " in value:
        is_phrase = may_be_words and not compiled(rf"(?i)\b(?:{_FILLER}|for|to|of|enter)\b").search(value)
        return grade_made_up(value, LIKELY if is_phrase else WEAK)
    may_be_words = may_be_words or compiled("[a-z]{15,}|[a-z]{3,}(?:-[a-z]{3,}){3,}").fullmatch(value) is not None
    is_words = compiled(r"[A-Za-z_./:\x80-\xff-]+").fullmatch(value) and (len(value) < 10 or oddness(value) < 0.2)
    if is_words and not _is_jumbled(value):
        is_chosen = may_be_words and len(value) >= 8 and not compiled("(?i)pass|secret|token|key|_").search(value)
        return grade_made_up(value, LIKELY if is_chosen else WEAK)
    # Someone may really have chosen `ChangeMe2024`.
    return grade_made_up(value, LIKELY) or (WEAK if compiled(r"[A-Z].*\d").search(value) else NO)
