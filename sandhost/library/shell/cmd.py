"""Windows' `cmd`: its lines and paths, and the commands that delete there."""

import re
from collections.abc import Iterator

from sandhost.library.shell.model import UNKNOWN, Command, File, Word, join

_TOKEN = re.compile(r'[&|\n()]+|\d?>>?\s*(?:&\d|[^\s&|]*)|(?:"[^"]*"?|\^.|[^\s&|"()>])+')
_VARIABLE = re.compile(r"%(\w+)%")
_SWITCHES = re.compile(r"(?://?(?:[sqfp]|a(?::?-?[rhsai])*))+", re.IGNORECASE)


def as_path(text: str, home: str) -> str:
    """With forward slashes and `~` expanded. A drive is a folder at the top."""
    text = re.sub(r"^(?=[A-Za-z]:(?:/|$))", "/", text.replace("\\", "/"))
    return home + text[1:] if text == "~" or text.startswith("~/") else text


def _expanded(token: str, home: str, cwd: str) -> str:
    known = {"userprofile": home, "homepath": home, "cd": cwd, "temp": "/tmp", "tmp": "/tmp"}
    text = _VARIABLE.sub(lambda found: known.get(found[1].lower(), UNKNOWN), re.sub(r'"|\^(?=.)', "", token))
    return as_path(text, home)


def commands_of(command: Command, home: str) -> Iterator[list[Word]]:
    """The words of each command in what follows `/c` or `/k`."""
    texts = [word.text for word in command.words]
    start = next((index + 1 for index, text in enumerate(texts) if text.lower().lstrip("/") in ("c", "k")), len(texts))
    given, source = texts[start:], join(command.words)
    line = given[0] if len(given) == 1 else " ".join(f'"{text}"' if " " in text else text for text in given)
    words: list[Word] = []
    for token in [*_TOKEN.findall(line), "&"]:
        if token[0] in "&|\n()":
            if words and words[0].text.lower() == "if":
                words = words[3 + (len(words) > 1 and words[1].text.lower() == "not") :]
            if words:
                yield [words[0].but(words[0].text.lstrip("@").lower()), *words[1:]]
            words = []
        elif not re.match(r"\d?>", token) and not (token.lower() == "/d" and words and words[0].text.lower() == "cd"):
            words.append(source.but(_expanded(token, home, command.cwd)))


def deletes(command: Command) -> bool:
    if command.name == "robocopy":
        switches = {word.text.lower() for word in command.arguments[2:]}
        return "/l" not in switches and not switches.isdisjoint(("/mir", "/purge"))
    return command.name in ("del", "erase", "rd", "rmdir")


def deleted_by(command: Command, home: str) -> list[File]:
    texts = [word.text for word in command.arguments]
    if command.name == "robocopy":
        return [File(command.path(_expanded(texts[1], home, command.cwd)), "delete", True)]
    is_recursive = command.has("-r -R") or any("s" in text.lower().split("/") for text in texts if _is_switch(text))
    if command.name in ("rd", "rmdir") and not is_recursive:
        return []
    paths = [_expanded(text, home, command.cwd) for text in texts if not _is_switch(text)]
    return [File(command.path(path), "delete", is_recursive) for path in paths]


def _is_switch(text: str) -> bool:
    return len(text) < 32 and bool(_SWITCHES.fullmatch(text))
