"""The simple commands that a shell line would run. docs/library.md describes the result."""

import posixpath
import re
import shlex
from collections.abc import Callable
from typing import Any

from sandhost.library.patches import patched_files
from sandhost.library.path import normalise, resolve
from sandhost.library.shell.copies import copy_of
from sandhost.library.shell.finding import listing_of
from sandhost.library.shell.guesses import may_write
from sandhost.library.shell.model import SOME_HOME, SOMEWHERE, UNKNOWN, Command, File, Shell, Word
from sandhost.library.shell.recipes import from_justfile, make_recipe, package_recipe
from sandhost.library.shell.scripts import script_of
from sandhost.library.shell.syntax import ParseError
from sandhost.library.shell.walk import Walker

_UNCERTAIN_NAME = re.compile(rf"[{UNKNOWN}*?]|\[.+\]")


def parse(
    line: str, cwd: str | None = None, home: str | None = None, root: str | None = None, language: str | None = None
) -> dict[str, Any]:
    text = line.replace("\0", "")

    def run(walker: Walker) -> None:
        if language != "powershell":
            walker.script(text, Shell(cwd or SOMEWHERE, home or SOME_HOME, root), None)
        # Some agents give PowerShell to a tool that is named for bash.
        if language == "powershell" or walker.programs.met_a_cmdlet:
            walker.powershell(text, Shell(cwd or SOMEWHERE, home or SOME_HOME, root))

    return _follow(run)


def parse_script(
    script: dict[str, Any], path: str, text: str, home: str | None = None, root: str | None = None
) -> dict[str, Any]:
    """What a command's `script` runs, given the file that was found for it. `source` is the part of it that runs."""
    runner, words, cwd = script["runner"], [_hidden(word) for word in script["words"]], _hidden(script["cwd"])
    text = text.replace("\0", "").replace("\r\n", "\n")
    if runner == "make":
        cwd, lines = (
            words[0],
            make_recipe(from_justfile(text) if path.lower().endswith("justfile") else text, words[1:]),
        )
    elif runner == "package":
        cwd, lines = posixpath.dirname(path), package_recipe(text, words)
    else:
        lines = [shlex.join(words) + f" < {shlex.quote(path)}" * (runner == "input")]
    variables = {name: [Word(_hidden(value))] for name, value in dict(script.get("env") or {}).items()}

    variables["BASH_SOURCE"] = [Word(path)]

    def run(walker: Walker) -> None:
        walker.programs.written[path] = Word(text)
        for line in lines:
            walker.script(line, Shell(cwd, home or SOME_HOME, root, dict(variables)), None)

    return _follow(run) | {"source": _shown("\n".join(lines)) if runner in ("make", "package") else text}


def parse_patch(text: str, cwd: str | None = None, home: str | None = None) -> list[dict[str, Any]]:
    return [_file(File(normalise(path, cwd, home), access)) for path, access in patched_files(text)]


def _follow(run: Callable[[Walker], object]) -> dict[str, Any]:
    walker = Walker()
    unresolved: list[dict[str, Any]] = []
    try:
        run(walker)
        for handler, shell in walker.programs.traps:
            walker.script(handler, shell, None)
    except (ParseError, RecursionError) as error:
        why = error if isinstance(error, ParseError) else "it is nested too deeply to follow"
        unresolved.append({"kind": "syntax", "message": f"the line cannot be read: {why}", "from": []})
    for command in walker.programs.commands:
        if _UNCERTAIN_NAME.search(command.name):
            message = "a command's name is known only when the line runs"
            unresolved.append({"kind": "name", "message": message, "from": sorted(command.words[0].origins)})
        elif command.code and _is_hidden(command):
            message = f"the code that {command.name} runs is known only when the line runs"
            unresolved.append({"kind": "code", "message": message, "from": sorted(command.code.source.origins)})
    commands, written = walker.programs.commands, walker.programs.written
    return {
        "commands": [
            _describe(command, commands[max(0, index - 4) : index], written) for index, command in enumerate(commands)
        ],
        "unresolved": unresolved,
        "features": dict.fromkeys(walker.features, True),
    }


def _is_hidden(command: Command) -> bool:
    """An unknown word inside known code shows up in the commands that use it. Here, code itself is missing."""
    assert command.code
    text = command.code.source.text
    if command.code.language in ("shell", "powershell"):
        return UNKNOWN in text and not text.strip(UNKNOWN + " \n")
    return text.rstrip().endswith(UNKNOWN)


def _shown(text: str) -> str:
    return text.replace(UNKNOWN, "…")


def _hidden(text: str) -> str:
    return text.replace("…", UNKNOWN)


def _file(file: File) -> dict[str, Any]:
    path, access, recursive, exact = file
    described = {"path": _shown(path), "access": access, "recursive": recursive, "known": UNKNOWN not in path}
    # In a container, `path` is that of the mount.
    return described | {"exact": exact} if exact and resolve(exact, "/") == path else described


def _text(word: Word) -> dict[str, Any]:
    return {"text": _shown(word.text), "known": word.known, "from": sorted(word.origins)}


def _describe(command: Command, earlier: list[Command], written: dict[str, Word]) -> dict[str, Any]:
    argv = [word.text for word in command.words]
    is_known = UNKNOWN not in "".join(argv)
    described: dict[str, Any] = {
        "name": _shown(command.name),
        "argv": argv if is_known else list(map(_shown, argv)),
        "known": is_known,
        "flags": {_shown(flag): value is True or _shown(str(value)) for flag, value in command.flags.items()},
        "operands": [_shown(word.text) for word in command.operands],
        "cwd": _shown(command.cwd),
        "via": command.via,
        "env": {name: _shown(value) for name, value in command.env.items()},
        "redirects": [{"op": operator, "target": _shown(target)} for operator, target in command.redirects],
        "files": list(map(_file, command.files)),
    }
    if copy := copy_of(command):
        described["copy"] = copy._asdict() | {"sources": list(map(_shown, copy.sources)), "target": _shown(copy.target)}
    if script := script_of(command, earlier):
        words, place = list(map(_shown, script.words)), {"cwd": described["cwd"], "env": described["env"]}
        described["script"] = {"runner": script.runner, "paths": script.paths, "words": words, **place}
        if path := next(filter(written.__contains__, script.paths), None):
            described["script"] |= {"paths": [path], "text": written[path].text}
    if paths := may_write(command):
        described["mayWrite"] = paths
    if listing := listing_of(command):
        described["lists"] = listing._asdict()
    if command.is_unchecked:
        described["unchecked"] = True
    if command.captured:
        described["captured"] = command.captured
    if command.remote:
        described["remote"] = True
    if command.pipeline:
        described["pipeline"], described["stage"] = command.pipeline
    if command.stdin is not None:
        described["stdin"] = _text(command.stdin)
    if command.code:
        described["code"] = {"language": command.code.language, **_text(command.code.source)}
    return described
