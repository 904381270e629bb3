"""The file whose commands a command runs: a script, a Makefile or a `package.json`."""

import posixpath
import sys
from collections.abc import Iterator
from typing import Literal, NamedTuple

from sandhost.library.shell.model import UNKNOWN, Command, Word
from sandhost.library.shell.names import INTERPRETERS

_MAKEFILES = ("GNUmakefile", "makefile", "Makefile")
_PACKAGE_MANAGERS = ("npm", "pnpm", "yarn", "bun")
_RUNS = ("run", "run-script")
_SCRIPT_OF = {"t": "test", "i": "install", "ci": "install", "add": "install"}
# npm runs these with no `run`. The others do so with any script.
_LIFECYCLE = ("test", "start", "stop", "restart", "install")
_SYSTEM = ("/bin/", "/sbin/", "/usr/bin/", "/usr/sbin/", "/usr/local/bin/", "/opt/homebrew/", "/nix/", "/dev/")
_INSTALLED_MODULES = ("pip", "pytest", "mypy", "ruff", "black", "build", "django", "flask", "uvicorn")
_JAVASCRIPT = (".js", ".mjs", ".cjs", ".ts", ".mts", ".tsx")
_MOST_LEVELS = 8


class Script(NamedTuple):
    runner: Literal["file", "input", "make", "package"]
    # The first of these that exists.
    paths: list[str]
    # For "file", the whole command. For "input", the shell that reads it. Otherwise the target and its arguments.
    words: list[str]


def script_of(command: Command, earlier: list[Command]) -> Script | None:
    """`earlier` are the few commands before it."""
    script = None if command.remote or not command.words else _script_of(command, earlier)
    is_known = script and not any(UNKNOWN in path or path.startswith(_SYSTEM) for path in script.paths)
    return script if is_known else None


def _script_of(command: Command, earlier: list[Command]) -> Script | None:
    program, first = command.program, command.words[0].text
    if command.code:
        return _piped(command, command.code.source, earlier)
    if program == "make":
        return None if command.has("-n --dry-run --just-print -q") else _make(command)
    if program == "just":
        return _just(command)
    if program == "composer":
        words = [word.text for word in command.operands if word.text not in _RUNS]
        return Script("package", [command.path("composer.json")], words) if words else None
    if program == "python" and (module := command.value("-m")):
        return _module(command, module)
    if command.name in ("bun", "deno") and command.operands[1:] and command.operands[0].text == "run":
        words = [word.text for word in command.operands[1:]]
        if words[0].endswith(_JAVASCRIPT):
            return Script("file", [command.path(words[0])], ["node", *words])
    is_interpreter = program in ("sh", "source", "pwsh") or program in INTERPRETERS
    used = [file.path for file in command.files[:1] if file.access == "use"] if is_interpreter else []
    if command.name in _PACKAGE_MANAGERS and not (used and "." in posixpath.basename(used[0])):
        return _package(command)
    if is_interpreter and program != "python" and command.has("-n --check --version"):
        return None
    if first.endswith(".py") and command.via[-1:] == ("uv",):
        return Script("file", [command.path(first)], ["python", *(word.text for word in command.words)])
    paths = used or ([command.path(first)] if "/" in first and not is_interpreter else [])
    return Script("file", paths, [word.text for word in command.words]) if paths else None


def _piped(command: Command, source: Word, earlier: list[Command]) -> Script | None:
    """As in `cat x | sh` and `sh < x`."""
    if source.origins != {"cat"} or source.text.strip(UNKNOWN + " \n"):
        return None
    for each in (command, *reversed(earlier)):
        if reads := [file.path for file in each.files if file.access == "read"]:
            return Script("input", reads[:1], ["sh" if command.program in ("eval", "source") else command.name])
    return None


def _make(command: Command) -> Script:
    folder = posixpath.join(".", *command.flags.all("-C --directory"))
    names = command.flags.all("-f --file --makefile") or _MAKEFILES
    paths = [command.path(posixpath.join(folder, name)) for name in names]
    return Script("make", paths, [command.path(folder), *(word.text for word in command.operands)])


def _just(command: Command) -> Script | None:
    paths = [command.path(name) for name in ("justfile", "Justfile", ".justfile")]
    return None if command.flags else Script("make", paths, [command.cwd, *(word.text for word in command.operands)])


def _module(command: Command, module: str) -> Script | None:
    path = command.path(module.replace(".", "/") + ".py")
    is_installed = module in _INSTALLED_MODULES or module.partition(".")[0] in sys.stdlib_module_names
    return (
        None if is_installed else Script("file", [path], ["python", path, *(word.text for word in command.arguments)])
    )


def _package(command: Command) -> Script | None:
    words = [word.text for word in command.operands] or ["install"]
    if words[0] in _RUNS:
        words = words[1:]
    else:
        words[0] = _SCRIPT_OF.get(words[0], words[0])
        if command.name == "npm" and words[0] not in _LIFECYCLE:
            return None
    folder = command.path(command.value("--prefix -C --dir --cwd -w --workspace --filter") or ".")
    return (
        Script("package", [f"{each}/package.json" for each in _upwards(folder, command.root)], words) if words else None
    )


def _upwards(folder: str, root: str | None) -> Iterator[str]:
    for _ in range(_MOST_LEVELS):
        yield folder.rstrip("/")
        if folder in (root, "/"):
            return
        folder = posixpath.dirname(folder)
