"""The ways in which a value follows its name. `TRIGGER` finds them, and `ASSIGNMENT` takes one apart."""

from sandhost.detection.model import either
from sandhost.detection.values import QUOTE, VALUE

_QUOTE = r"""\\*["'`]"""
# What declares a text: `name: Optional[str]`, `name: &'static str`, `name string` and `name[32]`.
_TEXT_TYPE = r"(?:&(?:'static )?|Optional\[|Final\[|Secret)?(?:[Ss]tr(?:ing)?|bytes)(?:\]|\?| \| None)?"
_TYPE = rf"(?:: ?{_TEXT_TYPE}| string|\[\d*\])"
# What may stand before the value: the sign of a YAML block, an anchor or a tag, or a bracket that ends the line.
_LEAD_IN = r"(?:(?:[>|][-+]?|\()\r?\n[ \t]+|(?:&\w+|!!\w+) )"
# `name = value`, `"name": value`, `**name:** value`, LDIF's `name:: value`, and JSON's value on the next line.
_ASSIGNS = (
    rf"(?:{_QUOTE}:\r?\n[ \t]+|(?:{_QUOTE})?(?:\]|\*\*)?{_TYPE}?"
    rf"[ \t]*(?:=>|:[=-]|:: |<- |\?=|[:=])(?:\*\*)?[ \t]*{_LEAD_IN}?)"
)
# `name: NAME` with `value:` after it, XML, and a field of a multipart form.
_PAIRS = (
    rf"(?:{_QUOTE})?(?:,\s*|:\s*\{{\s*|:\r?\n\s+|(?: \{{)?\s+)"
    rf"(?:{_QUOTE})?(?:[Vv]alue|default|ParameterValue)(?:{_QUOTE})? ?[:=] ?"
    r"""|</key>\s*<string>|"?>(?:<!\[CDATA\[|\r?\n[ \t]+)?|"\r?\n\r?\n"""
)
# `get("name", value)`, `setName(value)`, and `name || value`.
_PASSES = rf"{_QUOTE}(?:,(?:\r?\n)?[ \t]*|\) ?(?:\|\||\?\?|or) )|\(| (?:\|\||\?\?) "
_BAR = r"(?:\||\xe2[\x94\x95][\x82\x83\x91])"  # plain or drawn
_IS = r"(?: for(?: \S+){1,3}?)? (?:is(?: now)?|(?:(?:has been|was|is) )?(?:(?:re)?set|changed) to)"
# Options, tables and prose.
_SPACES = rf"(?: \d)?(?:(?: is \w+)? for \S+:| \([\w ]+\):|{_IS}| provided)?:?[ \t]+(?:{_BAR} +)?"
# Calls that only wrap a text.
_WRAPS = r"(?:\[\]byte|Some|Secret(?:Str|String|::new)?|String::from|new String|Buffer\.from|aws\.String)\("
_BEFORE_A_QUOTE = rf"""(?:{_WRAPS}|ConvertTo-SecureString |[bfNu@\[]|"")"""

SCHEME = r"(?i:bearer|basic|token|apikey|api-key|bot|key|oauth|ssws|splunk|geniekey|negotiate|ntlm) +"
ASSIGNMENT = (
    rf"[?&]?(?P<name>[\w-]{{1,80}}+)(?:(?P<pair>{_PAIRS})|(?P<assigns>{_ASSIGNS})|(?P<passes>{_PASSES})|{_SPACES})"
    rf"(?:{_BEFORE_A_QUOTE}(?={QUOTE}))?(?P<scheme>{SCHEME})?{VALUE}"
)

# Any value after these is worth a look.
_RARE_NAMES = either(
    r"(?i:pass(?:word|wd|phrase|code)|secret|api[_-]?key)[\w-]* (?i:pass|pwd|(?:_|root|bind)pw|psk|mnemonic)"
    r" (?i:seed_?phrase) TOKEN _KEY _AUTH _SEED _SALT _SIGNING JWT PEPPER OP_SESSION_\w+"
)
# Code is full of these, so their value must look random.
_COMMON_NAMES = either(
    r"(?i:token[\w-]*|key(?:-data)?|auth(?:orization)?|credentials?|creds|_pat|jwt|sess(?:ion)?(?:_?id)?|bearer)"
    r" [?&](?i:sig|[\w-]*signature|appid|code)"
)
_RANDOM = r"(?:[\w+/.~%!#@*^&-]{4,}?(?:\d|[A-Z][a-z][A-Z])|[A-Za-z]{0,3}\d\w{4})"

TRIGGER = (
    rf"{_RARE_NAMES}(?:(?:{_ASSIGNS}|{_IS}: )\S|(?:{_PASSES}| +)N?{_QUOTE}[^\s,)]|{_PAIRS})"
    rf"|(?:{_RARE_NAMES}|{_COMMON_NAMES})(?:{_ASSIGNS}|{_PAIRS}|{_PASSES}|{_SPACES})"
    rf"(?:{_WRAPS}|@)?(?:{_QUOTE})?(?:{SCHEME}|base64:)?{_RANDOM}"
    r"|--[\w-]*(?:pass(?:word|wd|phrase)?|secret|token|api-key) +[^\s-]"
    r"|(?i:authorization: bearer |[?&][\w-]*(?:token|signature|key)=)\S"
)
