"""Reads and edits another program's JSON settings, and leaves alone a file that it does not understand."""

import codecs
import copy
import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from sandhost.errors import BadInput
from sandhost.util.files import read_text, replace_text
from sandhost.util.jsontext import patched, without_comments, without_trailing_commas

_Container = TypeVar("_Container", dict[str, Any], list[Any])


class Syntax(NamedTuple):
    """What a program accepts beyond JSON."""

    comments: bool = False
    trailing_commas: bool = False
    bom: bool = False


STRICT, LENIENT = Syntax(), Syntax(True, True, True)


class _Unexpected(Exception):
    pass


class JsonFile:
    def __init__(self, document: dict[str, Any], has_comments: bool) -> None:
        self.document = document
        self.has_comments = has_comments
        self.changed = False


def member(holder: dict[str, Any], key: str, kind: type[_Container]) -> _Container:
    """`holder[key]`, made if it is missing."""
    value = holder.setdefault(key, kind())
    if not isinstance(value, kind):
        raise _Unexpected(f'"{key}" is not a JSON {"object" if kind is dict else "array"}')
    return value


def dig(value: Any, *keys: str) -> Any:
    """`value[key][key]...`, or None."""
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def _without_duplicates(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members: dict[str, Any] = {}
    for key, value in pairs:
        if key in members:
            raise _Unexpected(f'"{key}" appears twice, and one would be lost')
        members[key] = value
    return members


def has_bom(path: Path) -> bool:
    return path.is_file() and path.read_bytes().startswith(codecs.BOM_UTF8)


def rough_text(path: Path) -> str:
    """The text of a file that may be in any state, to look for a name in."""
    try:
        return path.read_bytes().replace(b"\0", b"").decode(errors="replace") if path.is_file() else ""
    except OSError:
        return ""


def _parse(path: Path, text: str, syntax: Syntax, members: Callable[[Any], dict[str, Any]]) -> dict[str, Any]:
    text = without_comments(text) if syntax.comments else text
    text = without_trailing_commas(text) if syntax.trailing_commas else text
    try:
        document = json.loads(text if text.strip() else "{}", object_pairs_hook=members)
    except json.JSONDecodeError as error:
        problem = error.msg
        if not syntax.comments and text.startswith(("//", "/*"), error.pos):
            problem = "its program takes no comments"
        elif without_trailing_commas(text)[: error.pos + 1] != text[: error.pos + 1]:
            problem = "its program takes no trailing comma"
        raise BadInput(f"{path}:{error.lineno}: not valid JSON ({problem})") from None
    except (RecursionError, ValueError):
        raise BadInput(f"{path}: a value is too long, or nested too deeply") from None
    if not isinstance(document, dict):
        raise BadInput(f"{path}: it does not hold a JSON object")
    return document


def read_json(path: Path, syntax: Syntax) -> dict[str, Any]:
    """The file as its own program reads it. Empty if there is none."""
    document = _parse(path, read_text(path) if path.exists() else "", syntax, dict)
    if not syntax.bom and has_bom(path):
        raise BadInput(f"{path}:1: not valid JSON (its program takes no byte order mark)")
    return document


@contextmanager
def edit_json(path: Path, syntax: Syntax) -> Iterator[JsonFile]:
    """Writes only what changed. A byte order mark that the file's program would stumble on is dropped."""
    text = read_text(path) if path.exists() else ""
    try:
        before = _parse(path, text, syntax, _without_duplicates)
        file = JsonFile(copy.deepcopy(before), without_comments(text) != text)
        yield file
    except BadInput as error:
        raise BadInput(f"{error}; the file was left as it is") from None
    except (_Unexpected, RecursionError) as error:
        raise BadInput(f"{path}: {error}; the file was left as it is") from None
    bom = has_bom(path)
    file.changed = file.document != before or (bom and not syntax.bom)
    if file.changed:
        replace_text(path, "\ufeff" * (bom and syntax.bom) + patched(text, before, file.document))
