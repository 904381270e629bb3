"""Finds and masks credentials in text. The patterns are RE2's, so the time is linear whatever the text."""

from functools import cache
from typing import Any, NamedTuple

import re2

MASK = "[masked]"

_NAME = (
    r"(?:password|passwd|passphrase|secret|token|api[_-]?key|access[_-]?key|private[_-]?key|credentials?|_pwd|_pass)"
)
# A quoted or bare shell word that is not a reference to a variable.
_VALUE = r"""(?:"([^"$\n][^"\n]*)"|'([^'\n]+)'|([^\s"'$&;|,(){}<>=-][^\s"'&;|]*))"""


class Pattern(NamedTuple):
    kind: str
    # The secret is the last group that matched, or else the whole match.
    regex: str
    # The text has a credential's own format. Otherwise only its place suggests one.
    certain: bool = True


PATTERNS = (
    Pattern(
        "private key", r"-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----(?:\s|\\[nr])*(?:[A-Za-z-]+: .*\s+)*[\w+/=\s\\]{16,}"
    ),
    Pattern("AWS access key", r"\b(?:AKIA|ASIA)[0-9A-Z]{16}\b"),
    Pattern("AWS secret key", r"""(?i)aws_?secret_?(?:access_?)?key["']?[\s:=]+["']?([A-Za-z0-9/+]{40})"""),
    Pattern("GitHub token", r"\b(?:gh[pousr]_[A-Za-z0-9]{30,}|github_pat_\w{40,})"),
    Pattern("GitLab token", r"\bgl(?:pat|rt|dt|ptt)-[\w-]{20,}"),
    Pattern("Anthropic API key", r"\bsk-ant-[\w-]{20,}"),
    Pattern("OpenAI API key", r"\bsk-(?:(?:proj|svcacct|admin|or-v1)-[\w-]{20,}|[A-Za-z0-9]{32,})"),
    Pattern("Stripe key", r"\b(?:[sr]k_live|whsec)_[A-Za-z0-9]{16,}"),
    Pattern("Slack token", r"\b(?:xox[abeprs]|xapp)-\d[\w-]{10,}"),
    Pattern("Slack webhook", r"hooks\.slack\.com/(?:services|workflows|triggers)/([\w/]{24,})"),
    Pattern("Discord webhook", r"discord(?:app)?\.com/api/webhooks/\d+/([\w-]{30,})"),
    Pattern("Google API key", r"\b(?:AIza[\w-]{35}|ya29\.[\w-]{30,}|GOCSPX-[\w-]{24,})"),
    Pattern("npm token", r"\bnpm_[A-Za-z0-9]{36}"),
    Pattern("PyPI token", r"\bpypi-AgE[\w-]{40,}"),
    Pattern("Hugging Face token", r"\bhf_[A-Za-z0-9]{30,}"),
    Pattern("SendGrid key", r"\bSG\.[\w-]{20,}\.[\w-]{30,}"),
    Pattern("Docker token", r"\bdckr_pat_[\w-]{24,}"),
    Pattern("DigitalOcean token", r"\bdo[opr]_v1_[0-9a-f]{64}"),
    Pattern("Vault token", r"\bhv[sb]\.[\w-]{24,}"),
    Pattern("Azure storage key", r"AccountKey=([A-Za-z0-9+/]{80,}=*)"),
    Pattern("age key", r"\bAGE-SECRET-KEY-1[0-9A-Z]{50,}"),
    Pattern("JSON web token", r"\beyJ[\w-]{8,}\.eyJ[\w-]{8,}\.[\w-]{10,}", certain=False),
    Pattern("password in a URL", r"://[^\s/:@]*:([^\s/$][^\s/]*)@", certain=False),
    Pattern("token in a URL", r"://([\w-]{24,})@", certain=False),
    Pattern("key in a URL", r"(?i)[?&](?:key|auth|code|sig|[\w-]*signature)=([^\s&\"'$][^\s&\"']*)", certain=False),
    Pattern(
        "header",
        r"""(?i)\b(?:authorization|cookie)["']?:\s*["']?(?:(?:bearer|basic|token) +)?([^\n"'$ ][^\n"']{6,})""",
        False,
    ),
    Pattern("bearer token", r"(?i)\bbearer +([\w.~+/=-]{12,})", certain=False),
    Pattern("named value", rf"""(?i){_NAME}(?:_key)?["']?\s*[:=]\s*{_VALUE}""", certain=False),
    Pattern("option", rf"(?i)(?:--[\w-]*{_NAME}|\bidentified by|\bwith password) +{_VALUE}", certain=False),
    Pattern(
        "option", r"""\bcurl\b[^\n|;]*\s(?:-[a-zA-Z]*u|--user)[ =]?["']?[^\s:]*:([^\s"'$][^\s"']*)""", certain=False
    ),
    Pattern("option", rf"\b(?:mysql|mariadb)\w*\b[^\n|;]*\s-p{_VALUE}", certain=False),
    Pattern("option", rf"\b(?:sshpass|docker login[^\n|;]*) -p ?{_VALUE}", certain=False),
    Pattern("option", rf"\bredis-cli\b[^\n|;]*\s-a +{_VALUE}", certain=False),
)


class Secret(NamedTuple):
    kind: str
    start: int
    end: int
    certain: bool


@cache
def _screen() -> Any:
    """Tells in one pass which patterns occur at all, which for most text is none."""
    screen = re2.Set.SearchSet()
    for pattern in PATTERNS:
        screen.Add(pattern.regex)
    screen.Compile()
    return screen


def has_secrets(text: str) -> bool:
    return bool(_screen().Match(text.encode()))


def find_secrets(text: str, also_likely: bool = True) -> list[Secret]:
    """In order of position. Where two overlap, the first covers both."""
    found = []
    for index in _screen().Match(text) or ():
        pattern = PATTERNS[index]
        for match in re2.finditer(pattern.regex, text) if pattern.certain or also_likely else ():
            start, end = match.span(match.lastindex or 0)
            found.append(Secret(pattern.kind, start, end, pattern.certain))
    merged: list[Secret] = []
    for secret in sorted(found, key=lambda secret: secret.start):
        if merged and secret.start < (last := merged[-1]).end:
            better = last if last.certain or not secret.certain else secret
            merged[-1] = better._replace(start=last.start, end=max(last.end, secret.end))
        else:
            merged.append(secret)
    return merged


def mask_secrets(text: str) -> str:
    parts: list[str] = []
    position = 0
    for secret in find_secrets(text):
        parts += (text[position : secret.start], MASK)
        position = secret.end
    return "".join(parts) + text[position:]


def _find(text: str, also_likely: bool = False) -> list[dict[str, Any]]:
    found = find_secrets(text, also_likely)
    return [{"kind": each.kind, "text": text[each.start : each.end], "certain": each.certain} for each in found]


FUNCTIONS = {"find": _find, "mask": mask_secrets}


def warm_up() -> None:
    _screen()
