"""What a name, such as `DB_PASSWORD` or `nextPageToken`, says of its value."""

from functools import lru_cache
from typing import Literal

from sandhost.detection.model import compiled, either

# A `key` may as well be an index or a hash, and `url` is a secret only as a parameter of a URL.
Role = Literal["password", "secret", "token", "key", "url"]

# Services whose credentials have no format of their own, and are often kept under the service's name alone.
SERVICES = either(
    "adafruit airtable algolia alibaba artifactory asana atlassian beamer bintray bitbucket bittrex cloudflare"
    " codecov cohere coinbase confluence confluent contentful datadog discord droneci dropbox etsy facebook fastly"
    " finicity finnhub flickr freshbooks gitter gocardless heroku hubspot intercom jfrog jira kraken kucoin"
    " launchdarkly linkedin looker mailchimp mailgun mapbox mattermost meraki messagebird netlify newrelic nytimes"
    " okta openai plaid rapidapi sendbird sentry snyk sonar squarespace stripe sumo travis twilio twitch twitter"
    " typeform yandex zendesk"
)
# After the secret's word, these make it a fact about the secret.
_ABOUT = either(
    "ids? names? files? paths? dir ur[li]s? endpoints? host types? kind len(?:gth)? size count hash(?:e[sd]|ers?)?"
    r" digest sha\d* md5 fingerprint checksum arn ref version regexp? re pattern format field label prompt header"
    r" prefix suffix ttl expir\w* timeout time at date policy mode method alg\w* env var cmd command error message"
    " msg text hint placeholder chars? class enabled required limit index address account mint symbol provider"
    " source location usage encoding store mgr realm manager server scheme rules? title description template"
    r" param\w* attr\w* oid uu?id list budget threshold set present exists status valid ok sock"
)
# Before it, these make it something that is no secret.
_HARMLESS = {
    "password": "hashed encrypted",
    "secret": "hashed encrypted existing pull tls",
    "token": "next page paging pagination continuation cursor sync resume delta idempotency request cancel(?:lation)?"
    " pub(?:lic)?(?:.key)? hashed encrypted change lock marker start(?:ing)? forward backward [cx]srf"
    " (?:subject|id|claims).from.*",
    "key": "next page idempotency idempotent pub(?:lic)?(?:.\\w+)* publishable site cache partition sort foreign"
    " row object dedupe? routing gpg host hash(?:ed)? encrypted lock start(?:ing)? web.?socket verify(?:ing)?",
    "url": "status",
}
# After it, these only say which one it is.
_WHICH = either(
    r"prod(?:uction)? dev(?:elopment)? stag(?:e|ing) test local old new admin root base value string data plain b64"
    r" confirm(?:ation)?"
)
_OF_A_KEY = either(
    "api access secret priv(?:ate)? sign(?:ing)? enc(?:ryption)? master licen[sc]e account subscription auth client app"
    " application admin service session shared preshared unseal deploy consumer hmac aes jwt write ingest role storage"
    " validation decryption"
)
_ROLES: tuple[tuple[Role, str], ...] = (
    (
        "password",
        r"\w*(?:passwords?|passwd|passphrase|passcode|requirepass|masterauth)"
        r"|(?:db|ssh|store|key)?pass|(?:root|bind)?pwd?|psk|mnemonic|seed phrase",
    ),
    ("secret", r"\w*secrets?(?: ?(?:access ?)?key)?|(?:t?otp|mfa|wallet) seed|hash(?:ing)? (?:salt|pepper)"),
    ("token", rf"\w*token|{_OF_A_KEY} ?keys?|auth(?:orization)?|credentials?|creds|bearer|pat"),
    ("key", rf"key|session|\w*sess(?:ion)? ?id|salt|pepper|hmac|jwt|signing|cookie|{SERVICES}"),
    ("url", "sig|signature|appid|code"),
)
# Anywhere in a name, these say that a random value is no secret.
_NO_SECRET = either(
    r"ids? [ug]u?id sha\d* md5 hash\w* digest checksum sum etag integrity fingerprint thumbprint commit rev(?:ision)?"
    r" ref head base tag version build cursor page next nonce trace\w* pub(?:lic|key)? publishable site address"
    " contract account cid path dir folder file (?:spread)?sheet names? host(?:name)? container image expected"
)
# The name right before a value.
LABEL = r"""([A-Za-z][\w-]*+)\\?["']?[ \t]*+[:=][\s\\"'\[]*+$"""


def _words(name: bytes) -> bytes:
    return b" ".join(compiled(r"[A-Z]?[a-z]+\d*|[A-Z]+(?![a-z])\d*").findall(name)).lower()


@lru_cache(2048)
def is_about_something_else(name: bytes) -> bool:
    """Whether the name accounts for a random value, as `GIT_COMMIT` and `traceId` do."""
    anywhere = rf"\b(?:{_NO_SECRET}|{either(_HARMLESS['key'])})\b|[cx]srf"
    return compiled(rf"{anywhere}|(?:sum|hash|id|\b{_ABOUT})$").search(_words(name)) is not None


@lru_cache(2048)
def role_of(name: bytes) -> Role | None:
    words = _words(name)
    if name in (b"PWD", b"OLDPWD", b"ClientToken", b"clientToken"):
        return None
    for role, pattern in _ROLES:
        if found := compiled(rf"(?:(.*) )?(?:{pattern})\d*(?: (.*))?").fullmatch(words):
            before, after = found[1] or b"", found[2] or b""
            if compiled(rf"\b{_ABOUT}$").search(after) or compiled(rf"\b{either(_HARMLESS[role])}$").search(before):
                return None
            # As in `pass_rate` and `key_down`.
            may_go_on = compiled(r"(?:password|passwd|secret|token|api ?key)\b|key data$|^op session").search(words)
            if after and not (may_go_on and after.count(b" ") < 2):
                continue
            # `PASSWORD_STRENGTH` may be anything, so its value must look like a secret.
            is_plain = not after or role == "key" or compiled(_WHICH).fullmatch(after)
            return role if is_plain else "token"
    return None
