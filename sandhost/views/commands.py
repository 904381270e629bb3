"""The shell commands in a tool's input, in all the shapes that agents give them."""

import shlex
from typing import Any

import msgspec

_SINGLE_KEYS = ("command", "cmd")
COMMAND_KEYS = (*_SINGLE_KEYS, "commands", "args")


class Command(msgspec.Struct):
    text: str
    # The keys that lead to it from the tool's input.
    place: tuple[str | int, ...]


class Unreadable(Exception):
    pass


def _is_argv(value: object) -> bool:
    return isinstance(value, list) and all(isinstance(word, str) for word in value)


def _single(holder: dict[str, Any], key: str, place: tuple[str | int, ...]) -> Command:
    value, arguments = holder[key], holder.get("args")
    if isinstance(value, str) and not arguments:
        return Command(value, (*place, key))
    if isinstance(value, str) and _is_argv(arguments):
        return Command(f"{value} {shlex.join(holder['args'])}", (*place, key))
    if _is_argv(value) and not arguments:
        return Command(shlex.join(value), (*place, key))
    raise Unreadable


def _find(value: Any, place: tuple[str | int, ...]) -> list[Command]:
    if isinstance(value, str):
        return [Command(value, place)]
    if isinstance(value, dict):
        found = [_single(value, key, place) for key in _SINGLE_KEYS if value.get(key) is not None]
        if value.get("commands") is not None:
            found += _find(value["commands"], (*place, "commands"))
        if found:
            return found
    elif isinstance(value, list):
        found = []
        for index, item in enumerate(value):
            at = (*place, index)
            found += [Command(shlex.join(item), at)] if _is_argv(item) else _find(item, at)
        return found
    raise Unreadable


def find_commands(tool_input: Any) -> list[Command]:
    """Raises `Unreadable` unless every part is understood: judging only some parts would pass the rest."""
    return [command for command in _find(tool_input, ()) if command.text.strip()]


def _argv(text: str) -> list[str]:
    try:
        words = shlex.split(text)
    except ValueError:
        words = []
    return words if words and shlex.join(words) == text else ["sh", "-c", text]


def replace_command(value: Any, place: tuple[str | int, ...], text: str) -> Any:
    """A copy of the tool's input with `text` at `place`, in the shape that was there."""
    if not place:
        return text if isinstance(value, str) else _argv(text)
    key, copy = place[0], value.copy()
    if key in _SINGLE_KEYS and value.get("args"):
        copy[key], *copy["args"] = _argv(text)
    else:
        copy[key] = replace_command(value[key], place[1:], text)
    return copy
