"""Credentials that their issuers make recognisable, by a fixed start."""

from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from sandhost.detection.model import CERTAIN, LIKELY, NO, WEAK, Finding, Reader, compiled
from sandhost.detection.values import grade_made_up, oddness


class Format(NamedTuple):
    kind: str
    start: str
    # If it has a group, only that is the secret.
    rest: str
    # Less than certain where other text may have the same shape, or the credential is often meant to be shown.
    grade: int = CERTAIN


_A, _HEX, _URL, _B64 = "[A-Za-z0-9]", "[0-9a-fA-F]", r"[\w-]", "[A-Za-z0-9+/]"

FORMATS = (
    Format("1Password secret key", "A3-", r"[A-Z0-9]{6}(?:-[A-Z0-9]{5,11}){4,5}"),
    Format("1Password token", "ops_eyJ", r"[\w+/-]{100,}=*"),
    Format("Adobe secret", "p8e-", f"{_URL}{{32,}}"),
    Format("age key", "AGE-SECRET-KEY-1", "[0-9A-Z]{50,}"),
    Format("Alibaba access key", "LTAI", rf"{_A}{{12,20}}\b"),
    Format("Anthropic API key", "sk-ant-", f"{_URL}{{20,}}"),
    Format("Artifactory token", "AKCp|cmVmd", rf"{_A}{{59,69}}\b(?![+/=])"),
    Format("Atlassian token", "AT[AC]TT3|ATBB", r"[\w=-]{28,}"),
    Format("AWS access key", "A[KSB]IA|ACCA|A3T[A-Z0-9]", r"[0-9A-Z]{16}(?![A-Za-z0-9+])"),
    Format("AWS Bedrock key", "ABSK|bedrock-api-key-", f"{_B64}{{28,}}=*"),
    Format("Azure storage key", "AccountKey=", f"(?!Eby8vdM02x)({_B64}{{80,}}=*)"),
    Format("Buildkite token", "bk(?:ua|ct)_", f"{_A}{{40,}}"),
    Format("Cerebras key", "csk-", f"{_A}{{48}}"),
    Format("CircleCI token", "CCIP(?:AT|RJ)_", r"\w{40,}"),
    Format("ClickHouse secret", "4b1d", rf"(?![0-9a-f]{{38}}){_A}{{38}}\b", LIKELY),
    Format("Clojars token", "CLOJARS_", f"{_A}{{60}}"),
    Format("Cloudflare key", r"v1\.0-", f"{_HEX}{{24}}-{_HEX}{{100,}}"),
    Format("Cloudflare tunnel token", "eyJhIjoi", rf"{_B64}{{100,}}=*"),
    Format("Contentful token", "CFPAT-", f"{_URL}{{40,}}"),
    Format("crates.io token", "cio", rf"{_A}{{32}}\b", LIKELY),
    Format("Databricks token", "dapi", rf"{_HEX}{{32}}(?:-\d)?"),
    Format("Defined Networking key", "dnkey-", r"[\w=-]{70,}"),
    Format("DigitalOcean token", "do[opr]_v1_", f"{_HEX}{{64}}"),
    Format("Discord webhook", r"discord(?:app)?\.com/api/webhooks/", rf"\d{{1,24}}/({_URL}{{30,}})"),
    Format("Docker login", "eyJhdXRocyI6", f"{_B64}{{40,}}=*", LIKELY),
    Format("Docker token", "dckr_[po]at_", f"{_URL}{{24,}}"),
    Format("Doppler token", r"dp\.(?:pt|st|sa|ct|scim|audit)\.", rf"(?:{_URL}{{1,35}}\.)?{_A}{{40,}}"),
    Format("Dropbox token", r"sl\.(?:u\.)?[A-Z]", r"[\w=-]{130,}"),
    Format("Duffel token", "duffel_(?:test|live)_", r"[\w=-]{43}"),
    Format("Dynatrace token", r"dt0[cs]\d\d\.", rf"{_A}{{8,24}}\.{_A}{{64}}"),
    Format("EasyPost key", "EZ[AT]K", rf"{_A}{{54}}\b"),
    Format("Facebook token", "EAA[MC]", rf"(?!.{{0,99}}AAAA){_A}{{100,}}+(?![+/=])", LIKELY),
    Format("Figma token", "figd_", f"{_URL}{{40,}}"),
    Format("Firecrawl key", "fc-[0-9a-f]{4}", r"[0-9a-f]{28}\b", LIKELY),
    Format("Flutterwave key", "FLWSECK(?:_TEST)?-", f"{_A}{{12,}}(?:-X)?"),
    Format("Fly.io token", "fo1_|fm1[ar]_|fm2_", r"[\w+/-]{43,}=*"),
    Format("Frame.io token", "fio-u-", r"[\w=-]{64}"),
    Format("GitHub token", "gh[pousr]_", f"{_A}{{30,}}"),
    Format("GitHub token", "github_pat_", r"\w{40,}"),
    Format(
        "GitLab token",
        "gl(?:pat|rt|dt|ptt|cbt|ffct|ft|imt|agent|oas|soat)-|GR1348941",
        rf"{_URL}{{20,}}(?:(?:\.[0-9a-z]{{2}})?\.[0-9a-z]{{9}}\b)?",
    ),
    Format("Google API key", "AIza", f"{_URL}{{35,}}"),
    Format("Google token", r"ya29\.(?:c\.)?|GOCSPX-|1//0", f"{_URL}{{24,}}"),
    Format("Grafana token", "eyJrIjoi|glc_|glsa_", r"[\w+/]{32,}=*"),
    Format("Groq API key", "gsk_", f"{_A}{{48,}}"),
    Format("Heroku key", "HRKU-", f"{_URL}{{36,}}"),
    Format("HubSpot token", r"pat-(?:na|eu)\d-", r"[0-9a-f-]{36}"),
    Format("Hugging Face token", "hf_|api_org_", f"{_A}{{30,}}"),
    Format("Infracost key", "ico-", rf"{_A}{{32}}\b"),
    Format("key in a URL", r"infura\.io/(?:ws/)?v3/|alchemy\.com/v2/", r"([\w/+%-]{20,}=*)", LIKELY),
    Format("Intra42 secret", "s-s4t2(?:ud|af)-", f"{_HEX}{{64}}"),
    # Those of jwt.io's front page are in countless documents.
    Format("JSON web token", "eyJ", r"[\w-]{8,999}+\.ey(?!JzdWIiOiIxMjM0NTY3ODkw)[\w-]{8,}+\.[\w-]{10,}", LIKELY),
    Format("JSON web token", "ZXlKaGJHY2lPaU|ZXlKMGVYQWlPaU|ZXlKcmFXUWlPaU", r"[\w+/-]{40,}=*", LIKELY),
    Format("LangSmith key", "lsv2_(?:pt|sk)_", r"\w{32,}"),
    Format("Linear key", "lin_(?:api|oauth)_", f"{_A}{{40,}}"),
    Format("Mailgun key", "key-[0-9a-f]{4}", r"[0-9a-f]{28}\b", LIKELY),
    Format("Mapbox token", r"sk\.eyJ", rf"{_URL}{{20,999}}+\.{_URL}{{20,}}"),
    Format("Netlify token", "nf[pcoub]_", f"{_A}{{36,}}"),
    Format("New Relic key", "NR(?:AK|II|JS|AA)-", f"{_URL}{{19,}}"),
    Format("Notion token", "ntn_", f"{_A}{{43,}}"),
    Format("npm token", "npm_", f"{_A}{{36,}}"),
    Format("NuGet key", "oy2", r"[a-z0-9]{43}\b"),
    Format("NVIDIA key", "nvapi-", f"{_URL}{{60,}}"),
    Format("Octopus key", "API-", r"[A-Z0-9]{26,32}\b"),
    Format("OpenAI API key", "sk-", f"(?:(?:proj|svcacct|admin|or-v1|None)-{_URL}{{20,}}|{_A}{{32,}})"),
    Format("OpenShift token", "sha256~", f"{_URL}{{43}}"),
    Format("Perplexity key", "pplx-", f"{_A}{{48,}}"),
    Format("Pinecone key", "pcsk_", r"\w{50,}"),
    Format("Plaid token", "access-(?:sandbox|development|production)-", "[0-9a-f-]{36}"),
    Format("PlanetScale token", "pscale_(?:tkn|oauth|pw)_", r"[\w=.-]{32,}"),
    Format("PostHog key", "phx_", f"{_A}{{40,}}"),
    Format("Postman key", "PMAK-", f"{_HEX}{{24}}-{_HEX}{{34}}"),
    Format("Prefect key", "pn[ub]_", f"{_A}{{36,}}"),
    # A PEM file in base64, as Kubernetes keeps it.
    Format("private key", "LS0tLS1CRUdJTiB", f"(?:SU0EgUFJJ|QUklWQVRF|FQyBQUklW|PUEVOU1NI){_B64}{{60,}}=*"),
    Format("Pulumi token", "pul-", f"{_HEX}{{40}}"),
    Format("PyPI token", "pypi-AgE", f"{_URL}{{40,}}"),
    Format("ReadMe key", "rdme_", f"{_A}{{70}}"),
    Format("Render key", "rnd_", rf"{_A}{{28,32}}\b", LIKELY),
    Format("Replicate token", "r8_", rf"{_A}{{37}}\b"),
    Format("RubyGems key", "rubygems_", f"{_HEX}{{48}}"),
    Format("sandhost token", "sandhost_", rf"(?:admin_|reader_)?(?=[\w-]{{0,42}}[A-Z]){_URL}{{43}}(?![\w-])"),
    Format("Scalingo token", "tk-us-", f"{_URL}{{48}}"),
    Format("SendGrid key", r"SG\.", rf"{_URL}{{20,40}}\.{_URL}{{30,}}"),
    Format("Sendinblue key", "x(?:key|smtp)sib-", f"{_HEX}{{64}}-{_A}{{16}}"),
    Format("Sentry token", "sntry[su]_", r"[\w+/=]{60,}"),
    Format("SettleMint token", "sm_[aps]at_", f"{_A}{{16,}}"),
    Format("Shippo token", "shippo_(?:live|test)_", f"{_HEX}{{40}}"),
    Format("Shopify token", "shp(?:at|ca|pa|ss)_", f"{_HEX}{{32}}"),
    Format("Slack token", r"xoxe\.xox[bp]-|xox[abeoprscd]-|xapp-", r"(?=[\w-]{0,9}\d)[\w%-]{10,}"),
    Format("Slack webhook", r"hooks\.slack\.com/", r"(?:services|workflows|triggers)/([\w/+]{24,})"),
    Format("Sonar token", "sq[upa]_", f"{_A}{{40}}"),
    Format("Sourcegraph token", "sgp_", rf"(?:\w{{5,16}}_)?{_HEX}{{40}}"),
    Format("Square token", "sq0(?:atp|csp)-", f"{_URL}{{22,}}"),
    Format("Square token", "EAAA", rf"(?!.{{0,58}}AAA){_URL}{{60}}(?![\w+/=-])", LIKELY),
    Format("Stripe key", "[sr]k_(?:live|prod)_", f"{_A}{{16,}}"),
    Format("webhook secret", "whsec_", f"{_B64}{{16,}}=*"),
    Format("Stripe test key", "[sr]k_test_", f"{_A}{{16,}}", LIKELY),
    Format("Supabase key", "sbp_|sb_secret_", f"{_URL}{{30,}}"),
    Format("Tailscale key", "tskey-", f"{_URL}{{30,}}"),
    Format("Tavily key", "tvly-", f"(?:dev-|prod-)?{_A}{{32,}}"),
    Format("Teams webhook", r"webhook\.office\.com/webhookb2/", r"([\w@/-]{80,})"),
    Format("Twilio key", "SK[0-9a-f]{2}", r"[0-9a-f]{30}\b"),
    Format("Typeform token", "tfp_", r"[\w.=-]{59}"),
    Format("Vault token", r"hv[sbr]\.", f"{_URL}{{24,}}"),
    Format("xAI API key", "xai-", f"{_A}{{60,}}"),
    Format("Yandex key", "AQVN", rf"{_URL}{{35,38}}(?![\w+/=-])", LIKELY),
)

# These have a mark inside them for a `start`, and their `rest` is the whole. Counting up to the mark would multiply the
# states of RE2's automaton.
MARKED = (
    Format("Airtable token", rf"\bpat{_A}+\.[0-9a-f]{{3}}", rf"pat{_A}{{14}}\.{_HEX}{{64}}"),
    Format("Authress key", r"\.acc[_-]", rf"(?:sc|ext|scauth|authress)_{_A}+\.{_A}+\.acc[_-][\w-]+\.[\w+/=-]{{30,}}"),
    Format("Azure client secret", r"\dQ~", r"[\w~.]{3}\dQ~[\w~.-]{31,34}"),
    Format("Facebook token", r"\d{4}\|\w", rf"\b\d{{15,16}}\|{_URL}{{27,40}}\b", LIKELY),
    Format("Harness key", r"\b[ps]at\.\w", rf"[ps]at\.{_URL}{{22}}\.{_A}{{24}}\.{_A}{{20}}"),
    Format("Mailchimp key", r"-us\d", r"\b[0-9a-f]{32}-us\d\d?\b"),
    Format("MaxMind key", "_mmk", f"{_A}{{6}}_{_A}{{29}}_mmk"),
    Format("Telegram token", r"\d:AA", rf"(?<!\d)\d{{8,12}}:A{_URL}{{34}}"),
    Format("Terraform token", r"\.atlasv1\.", rf"{_A}{{14}}\.atlasv1\.[\w=-]{{60,}}"),
    Format("Vault token", rf"[\s\"'=]s\.{_A}*\d[A-Za-z]", rf"\bs\.{_A}{{24}}(?![\w(.])", LIKELY),
)

_STARTS = "|".join(each.start for each in FORMATS)
# A word may also start after an escape such as `\n`, or after an underscore.
_TRIGGER = "|".join((rf"(?:\b|\\[nrtfvb0]|_)(?:{_STARTS})", *(each.start for each in MARKED)))
_LONGEST = 16384


@lru_cache(1024)
def _format_of(trigger: bytes) -> tuple[Format, int | None]:
    """And how far into the trigger it starts, unless it is marked."""
    starts = "|".join(f"({each.start})" for each in FORMATS)
    if (found := compiled(rf"(?:\\.|_)??(?:{starts})").fullmatch(trigger)) and found.lastindex:
        return FORMATS[found.lastindex - 1], found.start(found.lastindex)
    return next(each for each in MARKED if compiled(each.start).fullmatch(trigger)), None


def _read(data: bytes, start: int, end: int) -> Iterator[Finding]:
    each, offset = _format_of(data[start:end])
    if offset is None:
        # Only the one with this mark: the search goes on after it, and would skip what lies before a later one.
        nearby = compiled(each.rest).finditer(data, max(0, start - 48), end + 200)
        rest = next((found for found in nearby if found.start() <= end and found.end() >= start), None)
    else:
        rest = compiled(each.rest).match(data, end, end + _LONGEST)
    # A picture in base64 has any four letters somewhere.
    if not rest or (start >= 24 and compiled(f"{_B64}{{23}}[+/]{_B64}+").fullmatch(data, start - 24, end)):
        return
    start, end = rest.span(rest.lastindex or 0) if rest.lastindex or offset is None else (start + offset, rest.end())
    grade = grade_made_up(data[start:end], each.grade)
    # A long name can start as a format does.
    if grade and each.grade < CERTAIN and oddness(data[max(start, end - 48) : end]) < 0.15:
        grade = NO
    elif grade and compiled(r"\D*[a-z]\D*").fullmatch(body := data[rest.start() : end][:64]) and oddness(body) < 0.1:
        grade = WEAK
    yield start, end, grade, each.kind


READER = Reader(_TRIGGER, _read, cost=2)
