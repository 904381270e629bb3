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
        Source("kms decrypt", r"--plaintext-file[ =]-(?!\S)"),
    ),
    "aws": (
        Source(
            "(?:batch-)?get-secret-value|get-login-password|get-authorization-token|get-token|generate-db-auth-token"
        ),
        Source("kms decrypt"),
        Source(r"get-parameters?(?:-by-path)?", "--with-decryption"),
        Source(r"configure get \S*(?:secret_access_key|session_token)"),
        Source(r"get-session-token|assume-role[\w-]*|create-access-key|export-credentials", "--query|--output text"),
        Source(r"get-session-token|assume-role[\w-]*|create-access-key|export-credentials", shape="named"),
    ),
    "az": (
        Source("get-access-token|keyvault secret show", unless="--query .?(?:id|name|attributes|expires|tenant)"),
        Source("keys list|credential show|show-connection-string"),
        Source("create-for-rbac|credential reset", shape="named"),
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
    "rbw": (Source("^get"),),
    "lpass": (Source("show"),),
    **dict.fromkeys(("pass", "gopass"), (Source(r"^show|^\S+/\S+$", "", r" -c\b|--clip"),)),
    "security": (Source("find-(?:generic|internet)-password", r" -[a-z]?[wg][a-z]?\b"), Source("dump-keychain", " -d")),
    "secret-tool": (Source("lookup|search"),),
    "keyring": (Source("^get"),),
    "doppler": (Source("^secrets(?: (?:get|download)|$)", "", "--only-names"), Source("configure get token")),
    "infisical": (Source("^secrets(?: get|$)|^export"),),
    "sops": (Source(".*", r" -d\b|decrypt", r" -i\b|--in-place|--output "),),
    "ansible-vault": (Source("view"), Source("decrypt", r"--output[ =]-(?!\S)")),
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
_GETS_A_SETTING = (
    r"(?:\S+ )?(?:config|env|vars?|variables?|secrets?)[ :](?:get|show|reveal) ([\w./:-]+)"
    r"|(?:\S+ )?(?:get|read|getenv|output|show-environment) (?:\w+ )?([\w/:-]*(?:_|[a-z][A-Z])\w+)$"
)
_GETS_A_TOKEN = (
    r"(?:[a-z]+ ){0,2}(?:auth[ :]token(?: \S*[:./]\S+)?"
    r"|(?:print|get|show|initial|join)-(?!random)(?:[a-z]+-)?(?:token|password)(?: \S+)?"
    r"|(?:token|authorization)s?[ :](?:create|issue)(?: \S+)?|\S*secrets?[ :](?:access|reveal) \S+)"
)
# Their operands are targets, scripts and tests.
_TAKE_NAMES = ("make", "just", "task", "pytest", "jest", "vitest", "npm", "pnpm", "yarn", "bun", "cargo", "go")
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
_CODE_PRINTS = r"(?:print|console\.log|puts|pprint|echo|print_r)\b[( ](?:f?['\"`][^'\"`{]*(?:['\"] ?[,+] ?|\{))?"
_CODE_PRINTS += r"(?:(?:repr|str|String)\()?"
_ONE_VARIABLE = (
    r"""(?:(?:os\.)?(?:environ(?:\.get)?|getenv)|process\.env|Deno\.env\.get|\$?ENV(?:IRON)?|settings|(?:\w+\.)*credentials)"""
    r"""[.\[({]['"]?(\w+)['"]?(?:, ?[^()]*)?[\])}]?(?=[)};,\n]|\s*$)"""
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
    if re.search(_CODE_PRINTS + r"keyring\.get_password\(", code):
        return "bare", "the keyring"
    names = re.findall(_CODE_PRINTS + _ONE_VARIABLE, code)
    shown = set(re.findall(_CODE_PRINTS + r"(\w+)[)}]", code))
    names += [name for holder, name in re.findall(rf"\b(\w+) ?= ?{_ONE_VARIABLE}", code) if holder in shown]
    return _of_variables([name.upper() for name in names])


def _asks_for_a_secret(command: Command, phrase: str) -> bool:
    """By the words that command lines have in common, whatever the program."""
    if command.name in _TAKE_NAMES or not command.files or command.files[0].access != "use":
        return False
    if re.fullmatch(_GETS_A_TOKEN, phrase):
        # The project's own program, which is run by its path, makes tokens only to try them out.
        return command.name != "sandhost" and not command.words[0].text.startswith(".")
    if command.name in ("gpg", "age") and command.has("-d --decrypt") and not command.has("-o --output"):
        return re.search(r"(?i)secret|passw|credential|token|\benv\b", phrase) is not None
    if command.name in ("aws", "az") and (query := command.value("--query")):
        return _is_secret(query.rpartition(".")[2])
    # A program that has a table may only describe what it calls a secret.
    setting = (
        None if command.name in _SOURCES and re.search(r"\bsecrets?\b", phrase) else re.match(_GETS_A_SETTING, phrase)
    )
    return bool(setting and _is_secret(setting[1] or setting[2]))


def _is_secret(name: str) -> bool:
    return role_of(name.encode()) in ("password", "secret", "token") or variable_shape(name) == "bare"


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
        code = command.code.source.text[:8192]
        return _of_code(f"print({code})" if name == "node" and command.has("-p --print") else code)
    if "runner" in operands[:1] or "shell" in operands[:2] or "tinker" in operands[:2]:
        return _of_code(command.words[-1].text[:8192])
    phrase, line = " ".join(operands)[:1024], " ".join(word.text for word in command.words)[:1024]
    for source in _SOURCES.get(name, ()):
        found_in = re.search(rf"(?<!\S)(?:{source.subcommand})(?!\S)", phrase)
        if found_in and re.search(source.needs, line) and not re.search(source.unless, line):
            return source.shape, " ".join([name, *phrase[: found_in.end()].split()[:4]])
    return ("bare", " ".join([name, *operands[:4]])) if _asks_for_a_secret(command, phrase) else None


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
