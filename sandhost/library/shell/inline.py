"""Reads code given to an interpreter for the calls that delete, write, read or run something.

This finds what one-liners plainly do. It is no analysis of the language, and code can hide from it.
"""

import re
import shlex
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from sandhost.library.shell.expressions import LONGEST_CALL, STRING, Source, items_of
from sandhost.library.shell.guesses import guessed_in
from sandhost.library.shell.model import UNKNOWN, Access, Word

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
    comment: re.compile(rf"(?P<string>{STRING})|{comment}[^\n]*|(?:\b|(?=\)))(?:{_NAMES})\b|\w++")
    for comment in (r"(?<!\$)#", "//")
}
_DELETER_AS_VALUE = re.compile(r"""(?:map|forEach)\(["']?[\w.]{0,20}(?:unlink|remove|rmtree)(?:Sync)?["']?[,)]""")
_DOWNLOADS = re.compile(r"urlopen|requests\.get|httpx\.get|\bfetch\(|Net::HTTP|URI\.open|LWP|https?://")
_HTTP_CLIENTS = "request Request httpx aiohttp urllib axios fetch got ky HTTP Faraday RestClient LWP Guzzle".split()
_SHELL_OUT = ("perl", "ruby", "php")
_METHODS = ("write_text", "write_bytes", "read_text", "read_bytes")
_RECURSIVE_ON_REQUEST = ("rm", "rmSync", "rmdirSync")
_IMPORTED_AS = re.compile(r"\b(rmtree|remove|unlink|system|rmSync|rm|execSync) as (\w+)")
_MOST_CALLS = 200


class Effect(NamedTuple):
    # A kind of access to `text`; or "run" for a shell line, "cd" for a new working folder, "request" for an HTTP DELETE
    # of a URL, "eval" for code that comes from `text`, or "guess" for a path that may be changed.
    action: Access | Literal["run", "cd", "request", "eval", "guess"]
    text: str
    recursive: bool = False


def _line(code: Source, arguments: list[list[str]]) -> str:
    """A command given as one string, or as a list of words."""
    given = [argument for argument in arguments if "=" not in argument[:2] and argument[:1] != ["{"]]
    words = [value for argument in given for item in items_of(argument) for value in code.values(item)]
    return words[0] if len(words) == 1 else " ".join("'" + word.replace("'", "'\\''") + "'" for word in words)


def _in_its_folder(code: Source, line: str, arguments: list[list[str]]) -> str:
    """As with `cwd="docs"`, or `{cwd: "docs"}`."""
    options = (item for argument in arguments for item in items_of([each for each in argument if each not in "{}"]))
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


def _deleted_urls(code: Source, name: str, arguments: list[list[str]]) -> list[str]:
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
    for name, alias in _IMPORTED_AS.findall(source) if "import" in source[:LONGEST_CALL] else ():
        source = re.sub(rf"\b{alias}\(", "os.remove(" if name == "remove" else f"{name}(", source)
    code = Source(source, home, argv)
    calls, has_client = 0, "://" in source and any(name in source for name in _HTTP_CLIENTS)
    has_unknown_target = ("map(" in source or "forEach(" in source) and bool(_DELETER_AS_VALUE.search(source))
    for found in _SCANNERS["//" if language in ("javascript", "go") else r"(?<!\$)#"].finditer(source):
        kind, name = found.lastgroup, found[0]
        if kind == "string" and name[0] == "`" and language in _SHELL_OUT:
            yield Effect("run", name[1:-1])
        if kind is None or kind == "string" or (kind == "request" and not has_client):
            continue
        after = source[found.end() : found.end() + LONGEST_CALL]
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
