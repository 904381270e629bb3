"""A line taken apart, so that a policy which names only its first objection can be asked about each command."""

import shlex
from itertools import groupby
from typing import Any

from sandhost.library.shell import parse

_MOST_PIECES = 64


def _text(command: dict[str, Any]) -> str:
    words = [f"{name}={shlex.quote(value)}" for name, value in command["env"].items()]
    words += map(shlex.quote, command["argv"])
    for redirect in command["redirects"]:
        if not redirect["op"].startswith("<<"):
            words.append(redirect["op"] + shlex.quote(redirect["target"]))
        elif "stdin" in command:
            words.append(f"<<< {shlex.quote(command['stdin']['text'])}")
    return " ".join(words)


def pieces_of(line: str, cwd: str | None, home: str | None, root: str | None, language: str | None) -> Any:
    """Each command and each pipeline, as `[text, folder]`. None if the line cannot be taken apart."""
    parsed = parse(line, cwd, home, root, language)
    commands = parsed["commands"]
    if len(commands) == 1 and not parsed["unresolved"]:
        return []
    if "powershell" in parsed["features"] or any(gap["kind"] == "syntax" for gap in parsed["unresolved"]):
        return None
    pieces = [(_text(command), command["cwd"]) for command in commands]
    piped = sorted(
        (each for each in commands if "pipeline" in each), key=lambda each: (each["pipeline"], each["stage"])
    )
    for _, members in groupby(piped, key=lambda each: each["pipeline"]):
        # A wrapper comes before the command inside it.
        stages = [next(stage) for _, stage in groupby(members, key=lambda each: each["stage"])]
        pieces.append((" | ".join(map(_text, stages)), stages[0]["cwd"]))
    distinct = list(dict.fromkeys(pieces))
    return distinct if len(distinct) <= _MOST_PIECES else None
