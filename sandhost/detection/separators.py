"""The ways in which a value follows its name. `TRIGGER` finds them, and `ASSIGNMENT` takes one apart."""

from sandhost.detection.model import either
from sandhost.detection.values import QUOTE, VALUE

_QUOTE = r"""\\*["'`]"""
# `name = value`, `"name": value`, `name: str = value`, `**name:** value`, and YAML's blocks.
_ASSIGNS = (
    rf"(?:{_QUOTE})?(?:\]|\*\*)?(?:: ?&?(?:str|[Ss]tring) ?)?"
    r"[ \t]*(?:=>|:[=-]|\?=|[:=])(?:\*\*)?[ \t]*(?:[>|][-+]?\r?\n[ \t]+)?"
)
# `name: NAME` with `value:` after it, and XML.
_PAIRS = (
    rf"(?:{_QUOTE})?(?:,| \{{)?\s+(?:{_QUOTE})?(?:[Vv]alue|default|ParameterValue)(?:{_QUOTE})? ?[:=] ?"
    r"|</key>\s*<string>|>(?:<!\[CDATA\[)?"
)
# `get("name", value)`, `setName(value)`, and `name || value`.
_PASSES = rf"{_QUOTE}(?:, ?|\) ?(?:\|\||\?\?|or) )|\(| (?:\|\||\?\?) "
# Options, tables and prose.
_SPACES = r"(?: \d)?(?:(?: is \w+)? for \S+:| \([\w ]+\):| is| provided)?:?[ \t]+(?:\| +)?"
_BEFORE_A_QUOTE = r"""(?:\[\]byte\(|ConvertTo-SecureString |[bfNu@\[]|"")"""

SCHEME = r"(?i:bearer|basic|token|apikey|api-key|bot|key|oauth|ssws|negotiate|ntlm) +"
ASSIGNMENT = (
    rf"[?&]?(?P<name>[\w-]{{1,80}}+)(?:(?P<pair>{_PAIRS})|(?P<assigns>{_ASSIGNS})|(?P<passes>{_PASSES})|{_SPACES})"
    rf"(?:{_BEFORE_A_QUOTE}(?={QUOTE}))?(?P<scheme>{SCHEME})?{VALUE}"
)

# Any value after these is worth a look.
_RARE = either(
    r"(?i:pass(?:word|wd|phrase|code)|secret|api[_-]?key)[\w-]* (?i:pass|pwd|(?:_|root|bind)pw|psk|mnemonic)"
    r" (?i:seed_?phrase) TOKEN _KEY _AUTH _SALT OP_SESSION_\w+"
)
# Code is full of these, so their value must look random.
_COMMON = either(
    r"(?i:token[\w-]*|key(?:-data)?|auth(?:orization)?|credentials?|creds|_pat|sess(?:ion)?(?:_?id)?|bearer)"
    r" [?&](?i:sig|[\w-]*signature|appid|code)"
)
_RANDOM = r"(?:[\w+/.~%!#@*^&-]{4,}?(?:\d|[A-Z][a-z][A-Z])|[A-Za-z]{0,3}\d\w{4})"

TRIGGER = (
    rf"{_RARE}(?:{_ASSIGNS}\S|(?:{_PASSES}| +)N?{_QUOTE}[^\s,)]|{_PAIRS})"
    rf"|(?:{_RARE}|{_COMMON})(?:{_ASSIGNS}|{_PAIRS}|{_PASSES}|{_SPACES})"
    rf"(?:\[\]byte\(|@)?(?:{_QUOTE})?(?:{SCHEME}|base64:)?{_RANDOM}"
    r"|--[\w-]*(?:pass(?:word|wd|phrase)?|secret|token|api-key) +[^\s-]"
    r"|(?i:authorization: bearer |[?&][\w-]*(?:token|signature|key)=)\S"
)
