"""Which commands print credentials, and what the commands after them in a pipeline leave of those."""

import re
from typing import Literal, NamedTuple

from sandhost.detection.names import SERVICES, role_of
from sandhost.library.shell.model import Command

# `bare` is a secret with nothing to know it by. In `named` output, such as `env`'s, each secret follows its name.
Shape = Literal["bare", "named"]


class Source(NamedTuple):
    # Matched against whole operands, anywhere among them.
    subcommand: str
    # Searched for in all the arguments.
    needs: str = ""
    unless: str = "(?!)"
    shape: Shape = "bare"


_WHOLE = r"(?:-o|--output)[= ]?(?:ya?ml|json|go-template|template|custom-columns)|--template"
_ONLY_METADATA = r"(?:jsonpath|columns|template)(?!.*(?<!meta)data)(?!.*\{[.@]?\})"
_KUBERNETES = (
    Source(r"get (?:\S+ )?(?:\S*,)?secrets?(?:[/,]\S*)?", _WHOLE, _ONLY_METADATA),
    Source("config view", "--raw|--flatten"),
    Source("create token|view-secret|extract secret\\S*"),
    Source("whoami", r" -t\b|--show-token"),
)
_CONTAINERS = (
    Source(
        "(?<!network )(?<!volume )(?<!manifest )(?<!image )inspect",
        "",
        r"(?:-f|--format)(?!.*(?:Env|\.Config ?\}|json \.? ?\}))",
        "named",
    ),
    Source("compose (?:\\S+ )*config", "", r" -q|--(?:quiet|services|volumes|images|profiles|no-interpolate)", "named"),
)
_TERRAFORM = (
    Source("output", r"-json|-raw \S*(?i:pass|secret|token|key)", shape="bare"),
    Source("state pull", shape="named"),
)
_VAULT = (
    Source(r"kv get|read (?!sys/)\S+|print token|token create|unwrap|operator init", unless="metadata"),
    Source("login", unless="-no-print", shape="named"),
)
_NPM = (Source(r"token create|config get \S*(?i:_auth|password)\w*"),)

_SOURCES: dict[str, tuple[Source, ...]] = {
    "gh": (Source("auth token"), Source("auth status", r" -t\b|--show-token")),
    "glab": (Source("auth status", r" -t\b|--show-token"), Source("config get token")),
    "git": (
        Source(r"^credential(?:-\w+)? (?:fill|get)"),
        Source(r"^config (?:get )?\S+\.(?:token|password)$", "", "--unset"),
    ),
    "gcloud": (
        Source(r"print-(?:access|identity|refresh)-token|secrets versions access|config-helper", "", "--out-file"),
    ),
    "aws": (
        Source(
            "(?:batch-)?get-secret-value|get-login-password|get-authorization-token|get-token|generate-db-auth-token"
        ),
        Source(r"get-parameters?(?:-by-path)?", "--with-decryption"),
        Source(r"configure get \S*(?:secret_access_key|session_token)"),
        Source(r"get-session-token|assume-role[\w-]*|create-access-key|export-credentials", "--query|--output text"),
        Source(r"get-session-token|assume-role[\w-]*|create-access-key|export-credentials", shape="named"),
    ),
    "az": (
        Source("get-access-token|keyvault secret show", unless="--query .?(?:id|name|attributes|expires|tenant)"),
        Source("keys list|credential show|show-connection-string"),
    ),
    **dict.fromkeys(("kubectl", "oc", "k"), _KUBERNETES),
    **dict.fromkeys(("docker", "podman", "nerdctl"), _CONTAINERS),
    "docker-compose": (Source("config", "", _CONTAINERS[1].unless, "named"),),
    **dict.fromkeys(("terraform", "tofu", "terragrunt"), _TERRAFORM),
    **dict.fromkeys(("vault", "bao"), _VAULT),
    **dict.fromkeys(("npm", "pnpm", "yarn"), _NPM),
    "op": (
        Source("^read", "", r" -o |--out-file"),
        Source("item get", "--reveal|--otp|json"),
        Source("signin", "--raw"),
    ),
    "bw": (Source("get (?:password|item|totp|notes)|list items|unlock"),),
    "bws": (Source("secret (?:get|list)"),),
    "lpass": (Source("show"),),
    **dict.fromkeys(("pass", "gopass"), (Source(r"^show|^\S+/\S+$", "", r" -c\b|--clip"),)),
    "security": (Source("find-(?:generic|internet)-password", r" -\w*[wg]\b"), Source("dump-keychain", " -d")),
    "secret-tool": (Source("lookup|search"),),
    "keyring": (Source("^get"),),
    "doppler": (Source("^secrets(?: (?:get|download)|$)", "", "--only-names"), Source("configure get token")),
    "infisical": (Source("^secrets(?: get|$)|^export"),),
    "sops": (Source(".*", r" -d\b|decrypt", r" -i\b|--in-place|--output "),),
    "ansible-vault": (Source("view"),),
    "gpg": (Source(".*", "--export-secret", r" -o |--output"),),
    "heroku": (Source(r"auth:token|config:get \S*(?:KEY|TOKEN|SECRET|PASS)\S*"), Source("config", shape="named")),
    **dict.fromkeys(("fly", "flyctl"), (Source("auth token|tokens create"),)),
    **dict.fromkeys(("railway", "netlify"), (Source("variables$|env:list", shape="named"),)),
    "pulumi": (Source("config|stack", "--show-secrets"),),
    "helm": (Source("get values", shape="named"),),
    "rails": (Source("credentials:show"),),
    "wg": (Source("showconf", shape="named"), Source("private-key")),
    "systemctl": (Source("show-environment", shape="named"),),
}
_LISTS_VARIABLES = {
    "env": "-0 --null",
    "printenv": "-0 --null",
    "set": "",
    "export": "-p",
    "declare": "-p -x",
    "typeset": "-p -x",
}
# These hold a password inside a URL.
_CONNECTION = r"\w*(?:DATABASE|DB|POSTGRES|MYSQL|MONGO(?:DB)?|REDIS|AMQP)_(?:URL|URI|DSN)|\w*CONNECTION_STRING"
_CODE_PRINTS = r"(?:print|console\.log|puts|pprint|echo|print_r)\b[( ](?:f?['\"][^'\"{]*(?:['\"] ?[,+] ?|\{))?"
_ONE_VARIABLE = (
    r"""(?:os\.(?:environ(?:\.get)?|getenv)|process\.env|ENV|getenv)[.\[(]['"]?(\w+)['"]?(?:, ?[^()]*)?[\])]?[)};,]"""
)
_ALL_VARIABLES = r"(?:dict\(|JSON\.stringify\()?(?:os\.environ|process\.env|ENV)\)"

_SEARCHES = ("grep", "egrep", "fgrep", "rg", "select-string", "findstr")
_KEEPS = (*_SEARCHES, *"cat tee sort uniq head tail tac less more nl column cut awk sed tr jq yq paste fold".split())
_ENCODES = ("base64", "base32", "xxd", "od", "hexdump", "rev")
_HIDES_VALUES = {
    "cut": r"-f ?1(?![\d,-])|-c ?1?-(?:\d|1[0-2])\b",
    "head": r"-c ?(?:\d|1[0-2])\b",
    "tail": r"-c ?\d\b",
    "awk": r"^(?!.*\$[02-9]).*print\b.*\$1|length|substr",
    "sed": r"s(.)=\\?\(?\.[*+]|(?i:\*\*|\.\.\.|/\*/|redact|hidden|mask)",
    **dict.fromkeys(
        ("jq", "yq"), r"\bkeys\b|\blength\b|\bhas\(|\.(?:metadata|State|NetworkSettings|Mounts|Name|ARN)\b"
    ),
}
_ABOUT_SECRETS = rf"(?i)key|token|secret|pass|cred|auth|api|aws|azure|anthropic|github|database|\bdb|\benv\b|{SERVICES}"

# A line with none of these has no source of credentials.
MENTIONS = (
    rf"\b(?:{'|'.join(_SOURCES.keys() - {'git', 'npm', 'pnpm', 'yarn', 'k', 'pass'})}|{'|'.join(_LISTS_VARIABLES)})\b"
    r"|(?i:environ|\benv\b|secret|token|pass|cred|auth|_key|apikey|_pw|_pat\b|_ur[li]|_dsn|_string|--raw)"
)


def variable_shape(name: str) -> Shape | None:
    """Of the value of an environment variable, if that is a secret."""
    if not name.isupper() or name in ("KEY", "PASS", "AUTH"):
        return None
    role = role_of(name.encode())
    if role in ("password", "secret", "token") or (role == "key" and name.endswith("_KEY")):
        return "bare"
    return "named" if re.fullmatch(_CONNECTION, name) else None


def _of_variables(names: list[str]) -> tuple[Shape, str] | None:
    return min(((shape, f"${name}") for name in names if (shape := variable_shape(name))), default=None)


def _of_code(code: str) -> tuple[Shape, str] | None:
    if re.search(_CODE_PRINTS + _ALL_VARIABLES, code):
        return "named", "the environment"
    return _of_variables(re.findall(_CODE_PRINTS + _ONE_VARIABLE, code))


def printed_by(command: Command) -> tuple[Shape, str] | None:
    """The shape of the secrets that the command prints of its own, and what to call them."""
    name, operands = command.name, [word.text for word in command.operands[:32]]
    if command.has("--help --version --dry-run") or "help" in operands[:1]:
        return None
    if name in _LISTS_VARIABLES:
        if command.env and name not in ("env", "printenv"):
            return None
        if not operands:
            return ("named", name) if set(command.flags) <= set(_LISTS_VARIABLES[name].split()) else None
        found = _of_variables(operands) if name == "printenv" or command.has("-p") else None
        return found if name == "printenv" else found and ("named", found[1])
    if name in ("get-childitem", "get-item") and [each.lower().rstrip("\\/*") for each in operands] == ["env:"]:
        return "named", "the environment"
    if command.code and command.code.language != "shell":
        return _of_code(command.code.source.text[:8192])
    phrase, line = " ".join(operands)[:1024], " ".join(word.text for word in command.words)[:1024]
    for source in _SOURCES.get(name, ()):
        found_in = re.search(rf"(?<!\S)(?:{source.subcommand})(?!\S)", phrase)
        if found_in and re.search(source.needs, line) and not re.search(source.unless, line):
            return source.shape, " ".join([name, *phrase[: found_in.end()].split()[:4]])
    return None


def passed_on(command: Command, shape: Shape) -> Shape | None:
    """What the command prints of secrets in its input. Most programs use them, and print none."""
    name, arguments = command.name, " ".join(word.text for word in command.words[1:])[:1024]
    if name in _ENCODES:
        return "bare"
    if name not in _KEEPS or re.search(_HIDES_VALUES.get(name, "(?!)"), arguments):
        return None
    if name in _SEARCHES:
        if command.has("-c -q -l --count --quiet") or (command.has("-o") and not re.search(r"=.|\.[*+]", arguments)):
            return None
        return shape if shape == "bare" or command.has("-v") or re.search(_ABOUT_SECRETS, arguments) else None
    drops_names = name in ("cut", "awk") and re.search(r"-f ?2|\$2", arguments) and "$1" not in arguments
    return "bare" if drops_names or (name == "jq" and command.has("-r") and "Env" not in arguments) else shape
