"""The simple commands that a shell line would run. docs/library.md describes the result."""

import re
from typing import Any

from sandhost.library.shell.model import SOME_HOME, SOMEWHERE, UNKNOWN, Command, Shell, Word
from sandhost.library.shell.syntax import ParseError
from sandhost.library.shell.walk import Walker

_UNCERTAIN_NAME = re.compile(rf"[{UNKNOWN}*?]|\[.+\]")


def parse(
    line: str, cwd: str | None = None, home: str | None = None, root: str | None = None, language: str | None = None
) -> dict[str, Any]:
    walker = Walker()
    unresolved: list[dict[str, Any]] = []
    try:
        text, shell = line.replace("\0", ""), Shell(cwd or SOMEWHERE, home or SOME_HOME, root)
        if language == "powershell":
            walker.powershell(text, shell)
        else:
            walker.script(text, shell, None)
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
    return {
        "commands": [_describe(command) for command in walker.programs.commands],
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


def _text(word: Word) -> dict[str, Any]:
    return {"text": _shown(word.text), "known": word.known, "from": sorted(word.origins)}


def _describe(command: Command) -> dict[str, Any]:
    described: dict[str, Any] = {
        "name": _shown(command.name),
        "argv": [_shown(word.text) for word in command.words],
        "known": all(word.known for word in command.words),
        "flags": {_shown(flag): value is True or _shown(str(value)) for flag, value in command.flags.items()},
        "operands": [_shown(word.text) for word in command.operands],
        "cwd": _shown(command.cwd),
        "via": command.via,
        "env": {name: _shown(value) for name, value in command.env.items()},
        "redirects": [{"op": operator, "target": _shown(target)} for operator, target in command.redirects],
        "files": [
            {"path": _shown(path), "access": access, "recursive": recursive, "known": UNKNOWN not in path}
            for path, access, recursive in command.files
        ],
    }
    if command.remote:
        described["remote"] = True
    if command.pipeline:
        described["pipeline"], described["stage"] = command.pipeline
    if command.stdin is not None:
        described["stdin"] = _text(command.stdin)
    if command.code:
        described["code"] = {"language": command.code.language, **_text(command.code.source)}
    return described
