"""The shell commands in a tool's input, in all the shapes that agents give them."""

import shlex
from typing import Any

import msgspec

from sandhost.util import jsonio
from sandhost.util.jsonio import Json
from sandhost.views.encoded import unwrapped

_SINGLE_KEYS = ("command", "cmd", "command_line", "commandLine", "shell_command")
# A list under one of these has a command in each item.
_PLURAL_KEYS = ("commands", "cli_command")
COMMAND_KEYS = (*_SINGLE_KEYS, *_PLURAL_KEYS, "args")

Place = tuple[str | int, ...]


class Command(msgspec.Struct):
    text: str
    # The keys that lead to it from the tool's input. None if it only stands for what the tool does.
    place: Place | None


def _is_argv(value: object) -> bool:
    return isinstance(value, list) and all(isinstance(word, str) for word in value)


class CommandSearch:
    """Finds every command that can be read, so that an odd part of the input does not hide the rest."""

    def __init__(self) -> None:
        self.found: list[Command] = []
        # Whether every part had a shape that a shell tool is known to take.
        self.is_exact = True

    def read(self, value: Any, place: Place) -> None:
        if isinstance(value, str):
            self._add(value, place)
        elif isinstance(value, list):
            for index, item in enumerate(value):
                if isinstance(item, list):
                    self._add(self._joined(item, (*place, index)), (*place, index))
                else:
                    self.read(item, (*place, index))
        elif isinstance(value, dict):
            keys = [key for key in _SINGLE_KEYS if value.get(key) is not None]
            for key in keys:
                self._read_single(value, key, place)
            lists = [key for key in _PLURAL_KEYS if value.get(key) is not None]
            for key in lists:
                self.read(value[key], (*place, key))
            if not (keys or lists):
                self.is_exact = False
        else:
            self.is_exact = False

    def _add(self, text: str, place: Place) -> None:
        if text.strip():
            self.found.append(Command(text, place))

    def _joined(self, words: list[Any], place: Place) -> str:
        self.is_exact &= _is_argv(words)
        for index, word in enumerate(words):
            if isinstance(word, (dict, list)):
                self.read(word, (*place, index))
        return shlex.join(str(word) for word in words if isinstance(word, (str, int, float)))

    def _read_single(self, holder: Json, key: str, place: Place) -> None:
        value, arguments, at = holder[key], holder.get("args"), (*place, key)
        self.is_exact &= isinstance(value, (str, list))
        if not isinstance(value, (str, list)):
            self.read(value, at)
            return
        text = value if isinstance(value, str) else self._joined(value, at)
        if arguments:
            self.is_exact &= isinstance(value, str) and isinstance(arguments, list)
            if isinstance(arguments, list):
                text += " " + self._joined(arguments, (*place, "args"))
            elif isinstance(arguments, str):
                text += " " + arguments
        self._add(text, at)


def _argv(text: str) -> list[str]:
    try:
        words = shlex.split(text)
    except ValueError:
        words = []
    return words if words and shlex.join(words) == text else ["sh", "-c", text]


def replace_command(value: Any, place: Place, text: str) -> Any:
    """A copy of the tool's input with `text` at `place`, in the shape that was there."""
    if not place:
        return text if isinstance(value, str) else _argv(text)
    if isinstance(value, str):
        return jsonio.encode(replace_command(unwrapped(value), place, text)).decode()
    key, copy = place[0], value.copy()
    arguments = value.get("args") if key in _SINGLE_KEYS and len(place) == 1 else None
    if arguments and isinstance(arguments, list):
        copy[key], *copy["args"] = _argv(text)
    else:
        copy[key] = replace_command(value[key], place[1:], text)
        if isinstance(arguments, str):
            copy["args"] = ""
    return copy
