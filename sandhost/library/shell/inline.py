"""Reads code given to an interpreter for the calls that delete, write, read or run something.

This finds what one-liners plainly do. It is no analysis of the language, and code can hide from it.
"""

import re
from collections.abc import Iterator
from typing import Literal, NamedTuple

from sandhost.library.shell.model import UNKNOWN, Access, Shell

_STRING = r'''"""(?s:.*?)"""|\'\'\'(?s:.*?)\'\'\'|"(?:[^"\\\n]++|\\.)*+"|'(?:[^'\\\n]++|\\.)*+'|`(?:[^`\\]++|\\.)*+`'''
_CALLS = {
    "tree": r"rmtree|remove_tree|rm_rf?|remove_dir|remove_entry\w*|rmSync|rmdirSync|(?:fs|promises|\))\.rm|removeSync"
    r"|emptyDirSync|rimraf(?:Sync|\.sync)?|Deno\.remove",
    "file": r"os\.remove|unlink(?:Sync)?|File\.delete|FileUtils\.rm(?:_f)?",
    "run": r"system|popen|Popen|subprocess\.\w+|check_call|check_output|execSync|execFileSync|spawnSync|shell_exec"
    r"|passthru|(?:child_process|cp|\))\.(?:exec|spawn)",
    "write": r"writeFile(?:Sync)?|write_text|write_bytes|file_put_contents|File\.write|truncate(?:Sync)?",
    "read": r"readFile(?:Sync)?|read_text|read_bytes|file_get_contents|File\.read",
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
_SHELL_OUT = ("perl", "ruby", "php")
_METHODS = ("unlink", "write_text", "write_bytes", "read_text", "read_bytes", "rmtree")
_LONGEST_CALL = 1000
_MOST_CALLS = 200


class Effect(NamedTuple):
    # A kind of access to `text`; or "run" for a shell line, or "eval" for code that comes from `text`.
    action: Access | Literal["run", "eval"]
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

    def value(self, tokens: list[str], depth: int = 0) -> str:
        """Strings and known variables are put together; the functions around them are taken to keep a path."""
        text, glue, suffix = "", "", ""
        for token, following in zip(tokens, [*tokens[1:], ""], strict=False):
            piece = None
            if token[-1] in "'\"`" and len(token) > 1:
                piece = token.lstrip("rfb").strip(token[-1])
                piece = _FIELD.sub(UNKNOWN, piece) if token[0] in "f`" or "#{" in piece else piece
            elif token in ("/", ","):
                glue = "/"
            elif token[-1].isalnum() or token[-1] == "_":
                owner, _, method = token.rpartition(".")
                if following != "(" and token != "glob":
                    piece = self._variable(token, depth)
                elif method in ("glob", "rglob", "iterdir") and owner and owner.split(".")[0] not in ("glob", "Dir"):
                    piece = self._variable(owner, depth)
                if method in ("glob", "rglob") and (text or piece):
                    text, glue, piece = text + glue + (piece or ""), "/**/" if method == "rglob" else "/", None
                suffix = "/*" if method in ("listdir", "iterdir", "readdirSync", "scandir", "walk") else suffix
            if piece is not None:
                text, glue = text + glue * bool(text) + piece, ""
        text = (text or UNKNOWN) + suffix
        return self._home + text[1:] if text == "~" or text.startswith("~/") else text

    def _variable(self, name: str, depth: int) -> str:
        self._lookups += len(self._source)
        if depth > 2 or self._lookups > 1 << 20:
            return UNKNOWN
        name = re.escape(name.split(".")[0])
        sets = list(re.finditer(rf"(?<![\w.,(]){name}\s*=(?!=)|\bfor {name} (?:in|of) ", self._source))
        return self.value(self.arguments(sets[0].end())[0], depth + 1) if len(sets) == 1 else UNKNOWN

    def receiver(self, end: int) -> list[str]:
        found = _RECEIVER.search(self._source[max(0, end - 200) : end])
        return [token for part in _Code(f"({found[1]})", Shell("", "")).arguments(0) for token in part] if found else []


def _line(code: _Code, arguments: list[list[str]]) -> str:
    """A command given as one string, or as a list of words."""
    tokens = [
        token
        for argument in arguments
        if "=" not in argument[:2] and argument[:1] != ["{"]
        for token in (*argument, ",")
    ]
    words: list[list[str]] = [[]]
    depth = 0
    for token in tokens:
        depth += (token == "(") - (token == ")")
        if token == "," and not depth:
            words.append([])
        elif token not in "[]\n":
            words[-1].append(token)
    values = [code.value(word) for word in words if word]
    return values[0] if len(values) == 1 else " ".join("'" + value.replace("'", "'\\''") + "'" for value in values)


def effects_of(language: str, source: str, shell: Shell) -> Iterator[Effect]:
    code = _Code(source, shell)
    scanner = _SCANNERS["//" if language == "javascript" else r"(?<!\$)#"]
    calls = 0
    for found in scanner.finditer(source):
        kind = found.lastgroup
        if kind == "string" and found[0][0] == "`" and language in _SHELL_OUT:
            yield Effect("run", found[0][1:-1])
        is_call = source[found.end() : found.end() + 1] == "(" or language in _SHELL_OUT
        if kind in (None, "string") or not is_call:
            continue
        # Only reads and writes are too many to follow in a long program; a deletion always counts.
        calls += 1
        if calls > _MOST_CALLS and kind not in ("tree", "file"):
            continue
        arguments = code.arguments(found.end())
        is_method = found[0] in _METHODS and (
            (found[0] != "unlink" and found[0] != "rmtree") or not arguments[0] or "=" in arguments[0]
        )
        target = code.receiver(found.start()) if is_method else arguments[0]
        rest = "".join(token for argument in arguments[0 if is_method else 1 :] for token in argument)
        if kind == "run":
            if (line := _line(code, arguments)).lstrip("'")[:1] != UNKNOWN:
                yield Effect("run", line)
        elif kind == "eval":
            if _DOWNLOADS.search(source) or "stdin" in source.lower():
                yield Effect("eval", "stdin" if "stdin" in source.lower() else "urlopen")
        elif kind in ("tree", "file"):
            is_optional = found[0].endswith(("Sync", ".rm")) and found[0].startswith(("rm", "fs", "promises", ")"))
            yield Effect("delete", code.value(target), kind == "tree" and ("recursive" in rest or not is_optional))
        elif kind == "write" or (kind == "open" and re.match(r"(?:mode=)?['\"](?:[wax>]|r\+)", rest)):
            after = source[found.end() : found.end() + _LONGEST_CALL]
            is_blank = rest in ("''", '""', "0") or (kind == "open" and re.match(r"[^\n;]*'?\)\.close\(\)", after))
            yield Effect("edit" if rest[1:2] == "a" else "empty" if is_blank else "write", code.value(target))
        else:
            yield Effect("read", code.value(target))
