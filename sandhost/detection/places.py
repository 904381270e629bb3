"""Secrets that only their place gives away: in a program's options or input, in SQL, in a URL or in a file's layout."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple
from urllib.parse import unquote_to_bytes

from sandhost.detection.model import NO, WEAK, Finding, Reader, compiled
from sandhost.detection.names import SERVICES
from sandhost.detection.values import VALUE, grade_password, grade_token


class Place(NamedTuple):
    # What RE2 looks for. Of two that overlap in a text, only the first counts.
    mark: str
    # What follows the mark, up to the secret: `VALUE`, or a group `bare` of its own.
    rest: str
    kind: str = "password"
    # For a secret that comes before the mark: matched against the line up to there.
    before: str = ""
    # Other things than secrets stand there too, so the value must look like one.
    is_shared: bool = False


_GAP = r"(?:[ \t]|\\\r?\n)++"
_WORD = r"""(?:"[^"\n]*+"|'[^'\n]*+'|[^\s|;&\\"']++|\\.)++"""
_WORDS = rf"(?:{_WORD}{_GAP}){{0,40}}?"
_OPERAND = f"(?!-){VALUE}"
_AFTER_USER = r"""\\?["']?[^\s:"']*+:(?P<bare>[^\s"'\\]++)"""
_COOKIES = r"""(?:; ?)?[\w.-]++=(?P<bare>[^\s;"'\\]++)"""
_PIPED = rf"""(?:echo|printf)(?: -\w+)*(?: ["']?%s(?:\\n)?["']?)? (?:["']?[\w.-]+:(?=\S+ *\| *(?:sudo )?$))?{VALUE}"""
_PIPED += r"""["']?\s*+(?:\\\n\s*+)?\|[^|;]*$"""
_FED = rf"""[^\n|;<]*+(?:<<< *|<<-? ?["']?\w+["']?\n\s*+|\n(?=.+\nEO[FT]\b))(?:["']?[\w.-]+:)?{VALUE}"""


def _option(programs: str, flags: str, kind: str = "password") -> Place:
    return Place(rf"\b(?:{programs}) ", rf"(?:{_GAP})?{_WORDS}(?:{flags})(?:=|{_GAP})?{_OPERAND}", kind)


def _operand(programs: str, skipped: int = 0, kind: str = "password") -> Place:
    return Place(rf"\b(?:{programs}) ", rf"(?:-\S+ )*(?:{_WORD} ){{{skipped}}}{_OPERAND}", kind)


PLACES = (
    Place(r"\b(?:mysql|mariadb)(?:dump|admin|import|sh|-dump)? ", rf"(?:{_GAP})?{_WORDS}-p{VALUE}"),
    Place(r"\b7z[az]? |\b(?:un)?rar ", rf"{_WORDS}-p{VALUE}"),
    Place(
        r"\bcurl ",
        rf"""(?:{_GAP})?{_WORDS}(?:-[a-zA-Z]*[uU]|--(?:proxy-)?user)(?:=|{_GAP})?"""
        r"""\\?["']?(?:[^\s:"']*+:(?=[^\s"'\\])|(?=[\w-]{20,}:))["']?(?P<bare>[^\s"'\\]+?)(?=:?(?:[\s"'\\]|$))""",
    ),
    Place(r"\b(?:https?|xh) (?:-a|--auth) |\betcdctl --user[ =]|--cert ", _AFTER_USER),
    Place(r"\blftp -u ", r"[^\s,]++,(?P<bare>\S++)"),
    # Whatever the program.
    Place(r" (?:-u|-U|--user(?:name)?) [\w.@-]+ -[pPA] | /u:\S+ /p:", rf"(?![\d.]+:){_OPERAND}", is_shared=True),
    Place(r"\b(?:smbclient|rpcclient) ", rf"""{_WORDS}(?:-U ?|--user=)["']?[^\s%]++%(?P<bare>[^\s"']++)"""),
    Place(r"\b(?:sqlplus|expdp|impdp|rman) |:oracle:thin:", r"(?:-\S+ )*\w+/(?P<bare>[^\s@]++)"),
    _option(
        "(?:docker|podman|buildah|nerdctl|skopeo|oras|registry|oc|az|cf) login|sshpass|mongo(?:sh|dump|restore)?", "-p"
    ),
    _option("twine upload|(?:unlock|create)-keychain|useradd|cqlsh|(?:vsce|ovsx) publish", "-p"),
    _option("signtool sign|cmdkey|schtasks", "/pass:|/r?p "),
    _option("snmp(?:bulk)?(?:walk|get|set)", "-[cAX]"),
    _option("influx|codecov", "-t", "token"),
    _option("sonar-scanner|sonar:sonar", r"-Dsonar\.login", "token"),
    _operand("openssl passwd"),
    _operand(r"(?:composer|poetry) config (?:-g )?http-basic\S+", 1),
    Place(r"\bbundle config (?:set )?", r"(?:--\w+ )?\S+ " + _AFTER_USER, is_shared=True),
    _option("consul agent", "-encrypt", "key"),
    Place("ConvertTo-SecureString ", rf"(?:-\w+ )*(?=[\"']){VALUE}"),
    Place(r"\bnet use ", rf"{_WORDS}/user:\S+ (?![/*]){VALUE}"),
    _option("sqlcmd|bcp|zip|unzip|mosquitto_[ps]ub|ipmitool|security import", "-P"),
    _option("(?:redis|valkey)-cli", "-a|(?i:auth) "),
    _option("ldap(?:search|add|modify|delete|whoami|passwd)|add-(?:generic|internet)-password", "-w"),
    _option("ssh-keygen", "-[NP]"),
    _option("openssl", r"-[kK] |-pass(?:in|out|word)? pass:"),
    _option("gh secret set", "-b|--body", "secret")._replace(before=_PIPED),
    _option("keyvault secret set|ssm put-parameter", "--value", "secret"),
    _option("create secret generic", r"--from-literal[= ][\w.-]+=", "secret"),
    _option("(?:fly|flyctl|supabase) secrets set|vault kv (?:put|patch)", r"[\w.-]+=", "secret"),
    _option("ACL SETUSER", ">"),
    _option("nuget push", "-k", "token"),
    _operand("(?:vault|cargo) login|wandb login|add-authtoken|pypi-token\\.\\w+", 0, "token"),
    _operand("add_user|change_password|net user|wpa_passphrase", 1),
    _operand("snmp-server community|AUTH PLAIN", 0),
    _operand("config set --secret|doppler secrets set|user-secrets set", 1, "secret"),
    _operand("htpasswd -\\w*b\\w*", 2),
    _operand("mc alias set", 3),
    Place(
        r"--password-stdin|--with-token|--passphrase-fd[ =]0|\bsudo -\w*S\b|\bchpasswd\b|\bpasswd --stdin"
        r"|\bkinit |\bcryptsetup |\bvercel env add |\bsecrets? (?:put|create|versions add) ",
        _FED,
        before=_PIPED,
    ),
    Place(
        r"""\bIDENTIFIED |(?:['%]|(?:user|to) [\w"@]+) identified """,
        rf"(?:(?i:with) \w+ )?(?i:by (?:password )?)(?=\\?['\"]|\w*\d[\w#$]*(?:;|$| [A-Z]{{4}})){VALUE}",
    ),
    Place(r"\b(?:SET PASSWORD|set password) ", rf"(?i:(?:for \S+ )?= ?(?:password\()?)(?=['\"]){VALUE}"),
    Place(r"\b(?i:pragma (?:re)?key) ?= ?", VALUE),
    Place(
        r"""(?:\.login|\bdb\.auth|\bauth ?= ?|BasicAuth|NetworkCredential)\(["']""",
        rf"""[^"'\n]*+["'], ?(?=["']){VALUE}""",
    ),
    Place(r"(?:mysqli?_connect|getConnection|new PDO|new mysqli)\(", rf"(?:[^,\n]++, ?){{2}}(?=[\"']){VALUE}"),
    Place(
        r"jwt\.(?:sign|verify|encode|decode)\(", rf"(?:\{{[^}}\n]*+\}}|\w++), ?(?=[\"']){VALUE}", "key", is_shared=True
    ),
    Place(r"\b(?:Fernet|new Stripe|hmac\.new)\(|createHmac\(.\w+., ?", rf"b?(?=[\"']){VALUE}", "key", is_shared=True),
    # A client that is given one text gets its key.
    Place(
        r"[cC]lient(?: :?= (?:new )?[\w.]+)?\([\"']",
        r"(?P<bare>[\w-]{28,}+)(?<![0-9a-f]{4}-[0-9a-f]{12})[\"']\)",
        "key",
        is_shared=True,
    ),
    # Whoever has the address of a webhook can post to it.
    Place(
        r"://hooks?\.[\w.-]+/|/(?:incoming-?)?(?:web)?hooks/",
        r"(?:[\w-]+/){0,4}?(?![0-9a-f-]{36}|[a-z]+_)(?P<bare>[\w-]{16,}+)/?(?![\w./-])",
        "key of a webhook",
        is_shared=True,
    ),
    # A link that logs in whoever opens it.
    Place(
        r"/(?:reset[-_]?password|password[-_/]reset|verify|magic(?:[-_]?link)?|invit(?:e|ation)s?|confirm)[/?]",
        r"(?:\w{1,8}=)?(?![0-9a-f-]{36}\b|[a-z]+_)(?P<bare>[\w-]{24,}+)(?![\w./-])",
        "token in a link",
        is_shared=True,
    ),
    Place(r"(?i:login|credentials): +[\w.@+-]+(?: / |:)", f"(?!/){VALUE}", is_shared=True),
    # The last argument of what is named for a service, or for signing.
    Place(
        rf"\b(?:{SERVICES}(?:search)?|Wallet|Signer|cookieParser)\([\"']",
        r"""(?:[\w-]++["'], ?["'])?(?P<bare>[\w-]{24,}+)["']\)""",
        "key",
        is_shared=True,
    ),
    Place(r"(?i:password ?= ?(?:crypt|md5|sha[12]?))\(", rf"(?='){VALUE}"),
    Place(r"\| ?base64\b", "", before=r"""(?:echo|printf)(?: -n)? ["']?[\w.@-]+:(?!/)(?P<bare>[^\s"']++)["']? *$"""),
    Place(r'"SecureString",\s*"Value": ?', VALUE, "secret"),
    Place(r'"sensitive": ?true,', rf'\s*+(?:"type": ?"string",\s*+)?"value": ?(?="){VALUE}', "secret"),
    # Vault's half of a login. Elsewhere the id of a secret is its name.
    Place(r"(?:secret_id|SECRET_ID|SecretID)\b", r"""["']?[ :=]++["']?(?P<bare>[0-9a-f]{8}-[0-9a-f-]{27})""", "token"),
    # The secret that follows the id of an AWS key.
    Place(r"\bA[KS]IA[0-9A-Z]{16}", r"""["']?[\s,:|]++["']?(?P<bare>[A-Za-z0-9+/]{40})(?![\w+/])""", "key"),
    # The name comes after its value.
    Place(
        r'", ?"(?:key|name)": ?"\w*(?:SECRET|TOKEN|PASSWORD|API_KEY)"',
        "",
        "secret",
        before=r'"value": ?"(?P<bare>[^"]+)$',
        is_shared=True,
    ),
    Place("OTLP_HEADERS=", r"""["']?[\w-]+=(?P<bare>[\w+/=-]{16,})""", "token", is_shared=True),
    Place("_PK=0x", r"(?P<bare>[0-9a-fA-F]{64})\b", "key"),
    Place(r"(?m:^)[Pp]assphrase: |_passphrase: ", r"(?P<bare>[a-z]{3,}(?: [a-z]{3,}){3,})(?=\r?\n|$)", "passphrase"),
    Place(r'"kty": ?"(?:oct|RSA|EC|OKP)"', rf'[^{{}}]*?"[kd]": ?{VALUE}', "key", is_shared=True),
    Place(r"""(?:(?i:cookie)["']?:|--cookie) ["']?""", _COOKIES, "cookie", is_shared=True),
    Place(r"@(?:tcp|unix)\(", "", before=r"\w:(?P<bare>[^\s:\"']+)$"),
    # A line of .pgpass, and the hashes of /etc/shadow.
    Place(r"[\w*]:(?:5432|6432|5433):[A-Za-z*][\w-]*:[A-Za-z*][\w-]*:", r"""(?P<bare>[^\s"']+)"""),
    Place(r"\w:\$(?:[156y]|2[aby]|apr1)\$", r"(?P<bare>[\w./$=]{20,})", "password hash"),
)

_URL = r"://(?:[^\s/:@]*:[^\s@\"'`]*|[\w-]+)@"
_IN_A_URL = r"://(?:(?=[\w-]{20,}:(?:x-oauth-basic)?@)|(?P<user>[^\s/:@]*+):(?!\d{1,5}[/?#\\])|(?=[\w-]{20,}@))(?P<bare>[^\s\"'`<]+)@"
# By kind: what leads to another, where there may be several.
_ANOTHER = {"secret": rf"""["']? (?:--from-literal[= ])?[\w.-]++={VALUE}""", "cookie": _COOKIES}
_MOST_OTHERS = 32
_REACH = 2048


@lru_cache(512)
def _place_of(mark: bytes) -> Place | None:
    return next((place for place in PLACES if compiled(place.mark).fullmatch(mark)), None)


def _finding(found: re.Match[bytes], kind: str) -> Finding:
    group = "bare" if found["bare"] is not None else "quoted"
    value = found[group].rstrip(b";" if group == "bare" else b"")
    plain = unquote_to_bytes(value) if kind.endswith("URL") else value
    is_token = kind.startswith(("token", "key", "cookie"))
    grade = grade_token(plain) if is_token else grade_password(plain, group == "quoted" or kind == "passphrase")
    return found.start(group), found.start(group) + len(value), grade, kind


def _read(data: bytes, start: int, end: int) -> Iterator[Finding]:
    if data.startswith(b"://", start):
        # The password may have an @ of its own.
        end = more.end() if (more := compiled(r"[^\s/\"'`,;?@]*+@").match(data, end, end + 64)) else end
        found = compiled(_IN_A_URL).fullmatch(data, start, end)
        if found:
            yield _finding(found, "password in a URL" if found["user"] is not None else "token in a URL")
        return
    if not (place := _place_of(data[start : min(end, start + _REACH)])):
        return
    found = compiled(place.before).search(data, max(0, start - 256), start) if place.before else None
    found = found or (compiled(place.rest).match(data, end, end + _REACH) if place.rest else None)
    for _ in range(_MOST_OTHERS):
        if not found:
            return
        start, end, grade, kind = _finding(found, place.kind)
        yield start, end, NO if place.is_shared and grade == WEAK else grade, kind
        found = compiled(_ANOTHER[kind]).match(data, found.end(), end + _REACH) if kind in _ANOTHER else None


READER = Reader("|".join((_URL, *(place.mark for place in PLACES))), _read, cost=6)
