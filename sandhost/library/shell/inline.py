"""Reads code given to an interpreter for the calls that delete, write, read or run something.

This finds what one-liners plainly do. It is no analysis of the language, and code can hide from it.
"""

import posixpath
import re
import shlex
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Literal, NamedTuple

from sandhost.library.shell.guesses import guessed_in
from sandhost.library.shell.model import UNKNOWN, Access, Word

_STRING = r'''"""(?s:.*?)"""|\'\'\'(?s:.*?)\'\'\'|"(?:[^"\\\n]++|\\.)*+"|'(?:[^'\\\n]++|\\.)*+'|`(?:[^`\\]++|\\.)*+`'''
_CALLS = {
    "tree": r"rmtree|remove_tree|FileUtils\.rm_rf?|rm_rf?|remove_dir|remove_entry\w*|rmSync|rmdirSync|rm|removeSync"
    r"|emptyDirSync|rimraf(?:Sync|\.sync)?|Deno\.remove|os\.RemoveAll",
    "file": r"os\.[rR]emove|unlink(?:Sync)?|File\.delete|FileUtils\.rm(?:_f)?|file\.remove",
    "move": r"os\.(?:rename|replace)|shutil\.move|renameSync|fs\.rename|File\.rename|FileUtils\.mv",
    "copy": r"shutil\.copy(?:2|file)?|copyFile(?:Sync)?|FileUtils\.cp",
    "cd": r"chdir|setwd",
    "run": r"system|popen|Popen|subprocess\.\w+|check_call|check_output|execSync|execFileSync|spawnSync|shell_exec"
    r"|passthru|(?:child_process|cp|\))\.(?:exec|spawn)",
    "write": r"[wW]riteFile(?:Sync)?|os\.Create|write_text|write_bytes|file_put_contents|File\.write|truncate(?:Sync)?"
    r"|createWriteStream|writeTextFile(?:Sync)?|Bun\.write|to_(?:csv|json|parquet|excel|pickle)|savefig|np\.save(?:txt)?",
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
    (
        re.compile(r"(?:\w+\.)*(?:mkdtemp\w*|MkdirTemp|TempDir|mktemp|gettempdir|tmpdir|\w*Temporary\w+)\([^()]*\)"),
        "'/tmp/temporary'",
    ),
    # A variable of the environment is taken to be unset where the code has a default for it.
    (re.compile(r"""(?:\w+\.)*(?:environ\.get|getenv)\(["']\w+["'], *(["'][^"']*["'])\)"""), r"\1"),
    (re.compile(r"(?:\w+\.)*(?:getcwd|cwd)\(\)|Dir\.pwd"), "'.'"),
    (re.compile(r"""require\(["']\w+["']\)\."""), ""),
)
# `__file__` with the calls around it, and the members after it, that lead to a folder above.
_OWN_PATH = re.compile(
    r"\b((?:(?:\w+\.){0,2}(?:dirname|abspath|realpath|Path)\()*)__file__(\)*)"
    r"((?:\.resolve\(\)|\.absolute\(\)|\.parents\[\d\]|\.parent\b)*)"
)
_OWN_FOLDER = re.compile(r"\b(?:__dirname|__dir__|__DIR__|import\.meta\.dirname)\b")
_WALK = re.compile(r"\bfor (?P<folder>\w+), *\w+, *(?P<names>\w+) in os\.walk")
_LISTING = re.compile(r"(?:\b(?:\w+\.)?(?:glob(?:Sync)?|readdirSync)\([^()]*\)|(?<![\w)\]])\[[^\[\]]*\])$")
_DELETER_AS_VALUE = re.compile(r"""(?:map|forEach)\(["']?[\w.]{0,20}(?:unlink|remove|rmtree)(?:Sync)?["']?[,)]""")
_ARGUMENT = re.compile(r"\bsys\.argv\[([1-9])\]")
# The first give bare names, and the others whole paths.
_LISTS_NAMES = ("listdir", "readdirSync")
_LISTS_PATHS = ("iterdir", "scandir", "walk")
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
    # A kind of access to `text`; or "run" for a shell line, "cd" for a new working folder, "request" for an HTTP DELETE
    # of a URL, "eval" for code that comes from `text`, or "guess" for a path that may be changed.
    action: Access | Literal["run", "cd", "request", "eval", "guess"]
    text: str
    recursive: bool = False


class _Code:
    def __init__(self, source: str, home: str = "", argv: Sequence[str] = ()) -> None:
        self._source = source
        self._home = home
        self._argv = argv
        self._lookups = 0

    def _with_own_places(self, text: str) -> str:
        """Puts in the script's path and arguments, where it asks for them."""
        script, *arguments = self._argv or [""]

        def own_path(found: re.Match[str]) -> str:
            calls, closing, members = found.groups()
            levels = calls.count("dirname") + members.count(".parent") + sum(map(int, filter(str.isdigit, members)))
            return repr(posixpath.normpath(script + "/.." * levels)) + closing[calls.count("(") :]

        text = _OWN_PATH.sub(own_path, text) if script and "__file__" in text else text
        text = _OWN_FOLDER.sub(lambda _: repr(posixpath.dirname(script) or "."), text)
        return _ARGUMENT.sub(lambda found: repr("".join(arguments[int(found[1]) - 1 :][:1]) or UNKNOWN), text)

    def arguments(self, start: int) -> list[list[str]]:
        """The tokens of each argument of the call whose name ends at `start`."""
        text = self._with_own_places(self._source[start : start + _LONGEST_CALL].lstrip(" "))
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
        if tokens[:1] == ["{"]:
            return [UNKNOWN]
        texts, glue, suffix = [""], "", ""
        if tokens and tokens[0].rpartition(".")[2] in _LISTS_NAMES:
            return ["*"]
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
            suffix = "/*" if method in (*_LISTS_NAMES, *_LISTS_PATHS) else suffix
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
        walk = _WALK.search(self._source) if "os.walk" in self._source else None
        if walk and name == walk["names"]:
            return ["*"]
        if walk and name == walk["folder"]:
            return [f"{top}/**" for top in self.values(self.arguments(walk.end())[0], depth + 1)]
        setters = rf"(?<![\w.,(]){name}\s*(?::(?: [\w.]+ )?)?=(?![=>])|\bfor (?:\((?:const|let) )?{name} (?:in|of) "
        sets = list(re.finditer(setters, self._source))
        if len(sets) != 1:
            return [UNKNOWN] if sets else self._parameter(name, depth)
        values = self.values(self.arguments(sets[0].end())[0], depth + 1)
        return [value[:-1] + self._tested(name) if value.rpartition("/")[2] == "*" else value for value in values]

    def _parameter(self, name: str, depth: int) -> list[str]:
        """What the first parameter of a function, or that of a loop's block, is given."""
        if loop := re.search(rf"\.(?:each|forEach|map)\s*(?:\{{|do|\(+)\s*\|?{name}\b", self._source):
            listed = _LISTING.search(self._source[max(0, loop.start() - 200) : loop.start()])
            is_plain = listed and not re.search(r"\b(?:if|unless)\b|&&", self._source[loop.end() : loop.end() + 200])
            return self.values(_Code(f"({listed[0]})").arguments(0)[0], depth + 1) if listed and is_plain else [UNKNOWN]
        functions = re.findall(rf"\b(?:def|function|func) (\w+)\({name}\b", self._source)
        if len(functions) != 1:
            return [UNKNOWN]
        calls = re.finditer(rf"(?<!def )(?<!function )(?<!func )(?<![\w.]){functions[0]}(?=\()", self._source)
        given = (self.arguments(call.end())[0] for call in islice(calls, 8))
        return [value for tokens in given for value in self.values(tokens, depth + 1)] or [UNKNOWN]

    def _tested(self, name: str) -> str:
        """The glob of the names that a loop acts on, as with `if name.endswith(".tmp")`."""
        tests = re.findall(rf"\bif \(?{name}(?:\.name)?\.(starts|ends)[wW]ith\(['\"]([\w.-]+)['\"]\)", self._source)
        if len(tests) != 1 or re.search(r"\b(?:continue|else|elif|or)\b|\|\|", self._source):
            return "*"
        return f"{tests[0][1]}*" if tests[0][0] == "starts" else f"*{tests[0][1]}"

    def receiver(self, end: int) -> list[str]:
        found = _RECEIVER.search(self._source[max(0, end - 200) : end])
        return (
            [token for part in _Code(f"({found[1]})", argv=self._argv).arguments(0) for token in part] if found else []
        )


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


def _in_its_folder(code: _Code, line: str, arguments: list[list[str]]) -> str:
    """As with `cwd="docs"`, or `{cwd: "docs"}`."""
    options = (item for argument in arguments for item in _items([each for each in argument if each not in "{}"]))
    folders = [code.values(option[2:])[0] for option in options if option[0] == "cwd" and option[2:]]
    return f"cd {shlex.quote(folders[0])} && {{ {line}\n}}" if folders else line


def _access(kind: str, name: str, options: str, after: str) -> tuple[Access, bool]:
    """`options` are the call's other arguments, and `after` is the code that follows its name."""
    if kind in ("tree", "file"):
        return "delete", "recursive" in options or (kind == "tree" and name not in _RECURSIVE_ON_REQUEST)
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


def effects_of(language: str, source: str, home: str, argv: Sequence[str] = ()) -> Iterator[Effect]:
    """`argv` is the script's path, which is empty for code on the line, and then its arguments."""
    for name, alias in _IMPORTED_AS.findall(source) if "import" in source[:_LONGEST_CALL] else ():
        source = re.sub(rf"\b{alias}\(", "os.remove(" if name == "remove" else f"{name}(", source)
    code = _Code(source, home, argv)
    calls, has_client = 0, "://" in source and any(name in source for name in _HTTP_CLIENTS)
    has_unknown_target = ("map(" in source or "forEach(" in source) and bool(_DELETER_AS_VALUE.search(source))
    for found in _SCANNERS["//" if language in ("javascript", "go") else r"(?<!\$)#"].finditer(source):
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
                yield Effect("run", _in_its_folder(code, line, arguments))
        elif kind == "cd":
            yield from (Effect("cd", folder) for folder in code.values(arguments[0])[:1])
        elif kind in ("move", "copy"):
            paths = [path for argument in arguments[:2] for path in code.values(argument)]
            if len(paths) == 2 and UNKNOWN not in "".join(paths):
                yield Effect("run", shlex.join(["mv" if kind == "move" else "cp", "--", *paths]))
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
            targets = code.values(target)
            yield from (Effect(access, path, recursive) for path in targets)
            has_unknown_target |= access != "read" and any(path.startswith(UNKNOWN) for path in targets)
    yield from (Effect("guess", path) for path in guessed_in(source, argv[1:], has_unknown_target))
