"""Reads code given to an interpreter for the calls that delete, write, read or run something.

This finds what one-liners plainly do. It is no analysis of the language, and code can hide from it.
"""

import re
from collections.abc import Iterator
from typing import Literal, NamedTuple

from sandhost.library.shell.model import UNKNOWN, Access, Shell, Word

_STRING = r'''"""(?s:.*?)"""|\'\'\'(?s:.*?)\'\'\'|"(?:[^"\\\n]++|\\.)*+"|'(?:[^'\\\n]++|\\.)*+'|`(?:[^`\\]++|\\.)*+`'''
_CALLS = {
    "tree": r"rmtree|remove_tree|FileUtils\.rm_rf?|rm_rf?|remove_dir|remove_entry\w*|rmSync|rmdirSync|rm|removeSync"
    r"|emptyDirSync|rimraf(?:Sync|\.sync)?|Deno\.remove",
    "file": r"os\.remove|unlink(?:Sync)?|File\.delete|FileUtils\.rm(?:_f)?",
    "run": r"system|popen|Popen|subprocess\.\w+|check_call|check_output|execSync|execFileSync|spawnSync|shell_exec"
    r"|passthru|(?:child_process|cp|\))\.(?:exec|spawn)",
    "write": r"writeFile(?:Sync)?|write_text|write_bytes|file_put_contents|File\.write|truncate(?:Sync)?",
    "read": r"readFile(?:Sync)?|read_text|read_bytes|file_get_contents|File\.read",
    "request": r"delete|Delete|fetch|[Rr]equest|axios|ajax",
    "open": r"open",
    "eval": r"exec|eval",
}
_NAMES = "|".join(f"(?P<{kind}>{names})" for kind, names in _CALLS.items())
_SCANNERS = {
    comment: re.compile(rf"(?P<string>{_STRING})|{comment}[^\n]*|(?:\b|(?=\)))(?:{_NAMES})\b|\w++")
    for comment in (r"(?<!\$)#", "//")
}
_TOKEN = re.compile(rf"[rfb]?(?:{_STRING})|\$ENV\{{\w+\}}|[$@]?[A-Za-z_][\w]*(?:\.[A-Za-z_]\w*)*|\S|\n")
_RECEIVER = re.compile(r"((?:\w+\.)*\w+(?:\([^()]*\))?(?:\.\w+\([^()]*\))*|\([^()]*(?:\(\))?[^()]*\))\.$")
_PLACES = (
    (re.compile(r"""(?:\w+\.)*(?:environ|getenv|ENV|env)(?:\.get)?[\[({.]\s*["']?HOME["']?\s*[\])}]?"""), "'~'"),
    (re.compile(r"""(?:\w+\.|require\(["']\w+["']\)\.)*(?:home(?:dir)?\(\)|Dir\.home)"""), "'~'"),
    (re.compile(r"(?:\w+\.)*(?:mkdtemp\w*|mktemp|gettempdir|tmpdir|\w*Temporary\w+)\([^()]*\)"), "'/tmp/temporary'"),
    (re.compile(r"(?:\w+\.)*(?:getcwd|cwd)\(\)|Dir\.pwd|__dirname"), "'.'"),
    (re.compile(r"""require\(["']\w+["']\)\."""), ""),
)
_FIELD = re.compile(r"[$#]?\{[^{}]*\}")
_DOWNLOADS = re.compile(r"urlopen|requests\.get|httpx\.get|\bfetch\(|Net::HTTP|URI\.open|LWP|https?://")
_HTTP_CLIENTS = "request Request httpx aiohttp urllib axios fetch got ky HTTP Faraday RestClient LWP Guzzle".split()
_SHELL_OUT = ("perl", "ruby", "php")
_METHODS = ("write_text", "write_bytes", "read_text", "read_bytes")
_RECURSIVE_ON_REQUEST = ("rm", "rmSync", "rmdirSync")
_IMPORTED_AS = re.compile(r"\b(rmtree|remove|unlink|system|rmSync|rm|execSync) as (\w+)")
_MOST_VALUES = 64
_LONGEST_CALL = 1000
_MOST_CALLS = 200


class Effect(NamedTuple):
    # A kind of access to `text`; or "run" for a shell line, "request" for an HTTP DELETE of a URL, or "eval" for code
    # that comes from `text`.
    action: Access | Literal["run", "request", "eval"]
    text: str
    recursive: bool = False


class _Code:
    def __init__(self, source: str, shell: Shell) -> None:
        self._source = source
        self._home = shell.home
        self._lookups = 0

    def arguments(self, start: int) -> list[list[str]]:
        """The tokens of each argument of the call whose name ends at `start`."""
        text = self._source[start : start + _LONGEST_CALL].lstrip(" ")
        for pattern, place in _PLACES:
            text = pattern.sub(place, text)
        arguments: list[list[str]] = [[]]
        depth, has_parentheses = 0, text.startswith("(")
        for token in _TOKEN.findall(text[has_parentheses:]):
            depth += (token in "([{") - (token in ")]}")
            if depth < 0 or (not depth and not has_parentheses and token in (";", "\n", ":", "or", "if", "for")):
                break
            if token == "," and not depth:
                arguments.append([])
            else:
                arguments[-1].append(token)
        return arguments

    def values(self, tokens: list[str], depth: int = 0) -> list[str]:
        """Strings and known variables are put together; the functions around them are taken to keep a path."""
        if tokens[:1] in (["["], ["("]) and "," in tokens:
            return [value for item in _items(tokens[1:-1]) for value in self.values(item, depth)][:_MOST_VALUES]
        texts, glue, suffix = [""], "", ""
        for token, following in zip(tokens, [*tokens[1:], ""], strict=False):
            owner, _, method = token.rpartition(".")
            pieces = []
            if token[-1] in "'\"`" and len(token) > 1:
                text = token.lstrip("rfb").strip(token[-1])
                is_template = token[0] in "f`" or "#{" in text
                pieces = [_FIELD.sub(lambda field: self._field(field[0], depth), text) if is_template else text]
            elif token in ("/", ","):
                glue = "/"
            elif (token[-1].isalnum() or token[-1] == "_") and following != "(" and token != "glob":
                pieces = self._variable(token, depth)
            elif method in ("glob", "rglob", "iterdir") and owner.split(".")[0] not in ("", "glob", "Dir"):
                pieces = self._variable(owner, depth)
            if pieces:
                texts = [text + glue * bool(text) + piece for text in texts for piece in pieces][:_MOST_VALUES]
                glue = ""
            glue = {"glob": "/", "rglob": "/**/"}.get(method, glue)
            suffix = "/*" if method in ("listdir", "iterdir", "readdirSync", "scandir", "walk") else suffix
        return [re.sub("^~(?=/|$)", lambda _: self._home, text or UNKNOWN) + suffix for text in texts]

    def _field(self, field: str, depth: int) -> str:
        name = field.strip("$#{}")
        values = self._variable(name, depth) if name.isidentifier() else []
        return values[0] if len(values) == 1 else UNKNOWN

    def _variable(self, name: str, depth: int) -> list[str]:
        """Known only if it is set in one place."""
        self._lookups += len(self._source)
        if depth > 2 or self._lookups > 1 << 20:
            return [UNKNOWN]
        name = re.escape(name.split(".")[0])
        setters = rf"(?<![\w.,(]){name}\s*=(?![=>])|\bfor (?:\((?:const|let) )?{name} (?:in|of) "
        sets = list(re.finditer(setters, self._source))
        return self.values(self.arguments(sets[0].end())[0], depth + 1) if len(sets) == 1 else [UNKNOWN]

    def receiver(self, end: int) -> list[str]:
        found = _RECEIVER.search(self._source[max(0, end - 200) : end])
        return [token for part in _Code(f"({found[1]})", Shell("", "")).arguments(0) for token in part] if found else []


def _items(tokens: list[str]) -> list[list[str]]:
    items: list[list[str]] = [[]]
    depth = 0
    for token in tokens:
        depth += (token == "(") - (token == ")")
        if token == "," and not depth:
            items.append([])
        elif token not in "[]\n":
            items[-1].append(token)
    return [item for item in items if item]


def _line(code: _Code, arguments: list[list[str]]) -> str:
    """A command given as one string, or as a list of words."""
    given = [argument for argument in arguments if "=" not in argument[:2] and argument[:1] != ["{"]]
    words = [value for argument in given for item in _items(argument) for value in code.values(item)]
    return words[0] if len(words) == 1 else " ".join("'" + word.replace("'", "'\\''") + "'" for word in words)


def _access(kind: str, name: str, options: str, after: str) -> tuple[Access, bool]:
    """`options` are the call's other arguments, and `after` is the code that follows its name."""
    if kind in ("tree", "file"):
        return "delete", kind == "tree" and ("recursive" in options or name not in _RECURSIVE_ON_REQUEST)
    mode = re.match(r"(?:mode=)?['\"]([wax>]|r\+)", options) if kind == "open" else None
    if kind != "write" and not mode:
        return "read", False
    if mode and mode[1] in ("a", "r+"):
        return "edit", False
    is_blank = options in ("''", '""', "0") or (mode and re.match(r"[^\n;)]*\)+(?:\.close\(\)|\s*$)", after))
    return "empty" if is_blank else "write", False


def _deleted_urls(code: _Code, name: str, arguments: list[list[str]]) -> list[str]:
    tokens = [token.strip("'\"`") for argument in arguments for token in argument]
    if name.lower() != "delete" and "DELETE" not in map(str.upper, tokens):
        return []
    given = [argument[2:] if argument[1:2] == ["="] else argument for argument in arguments[:2]]
    values = [value for argument in given for value in code.values(argument)] + tokens
    return [value for value in values if value.startswith(("http://", "https://"))][:1]


def origins_of(source: str, stdin: Word) -> frozenset[str]:
    """The programs whose output an "eval" effect runs."""
    if source == "expression":
        # Python's `eval` of its input is mostly a lazy way to read data, which matters only if that is a download.
        return stdin.origins & {"curl", "wget"}
    return stdin.origins if source == "stdin" else frozenset({source})


def effects_of(language: str, source: str, shell: Shell) -> Iterator[Effect]:
    for name, alias in _IMPORTED_AS.findall(source) if "import" in source[:_LONGEST_CALL] else ():
        source = re.sub(rf"\b{alias}\(", "os.remove(" if name == "remove" else f"{name}(", source)
    code = _Code(source, shell)
    calls, has_client = 0, "://" in source and any(name in source for name in _HTTP_CLIENTS)
    for found in _SCANNERS["//" if language == "javascript" else r"(?<!\$)#"].finditer(source):
        kind, name = found.lastgroup, found[0]
        if kind == "string" and name[0] == "`" and language in _SHELL_OUT:
            yield Effect("run", name[1:-1])
        if kind is None or kind == "string" or (kind == "request" and not has_client):
            continue
        after = source[found.end() : found.end() + _LONGEST_CALL]
        is_call = (
            after[:1] == "(" or (language in _SHELL_OUT and after[:1] == " ") or (kind == "eval" and after[:1] == ")")
        )
        calls += is_call
        # A long program has too many reads and writes to follow; a deletion always counts.
        if not is_call or (calls > _MOST_CALLS and kind not in ("tree", "file")):
            continue
        arguments = code.arguments(found.end())
        if kind == "run":
            if (line := _line(code, arguments)).lstrip("'")[:1] != UNKNOWN:
                yield Effect("run", line)
        elif kind == "request":
            yield from (Effect("request", url) for url in _deleted_urls(code, name, arguments))
        elif kind == "eval":
            if "stdin" in source.lower():
                yield Effect("eval", "expression" if (language, name) == ("python", "eval") else "stdin")
            elif _DOWNLOADS.search(source):
                yield Effect("eval", "urlopen")
        else:
            is_method = name in _METHODS or (name in ("unlink", "rmtree") and (not arguments[0] or "=" in arguments[0]))
            target = code.receiver(found.start()) if is_method else arguments.pop(0)
            access, recursive = _access(kind, name, "".join(token for each in arguments for token in each), after)
            yield from (Effect(access, path, recursive) for path in code.values(target))
