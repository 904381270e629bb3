"""Edits another program's JSON settings, and leaves alone a file that it does not understand."""

import copy
import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

from sandhost.errors import BadInput
from sandhost.files import read_text, replace_text

_Container = TypeVar("_Container", dict[str, Any], list[Any])


class _Unexpected(Exception):
    pass


class JsonFile:
    def __init__(self, document: dict[str, Any]) -> None:
        self.document = document
        self.changed = False


def member(holder: dict[str, Any], key: str, kind: type[_Container]) -> _Container:
    """`holder[key]`, made if it is missing."""
    value = holder.setdefault(key, kind())
    if not isinstance(value, kind):
        raise _Unexpected(f'"{key}" is not a JSON {"object" if kind is dict else "array"}')
    return value


def _without_duplicates(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members: dict[str, Any] = {}
    for key, value in pairs:
        if key in members:
            raise _Unexpected(f'"{key}" appears twice, and one would be lost')
        members[key] = value
    return members


@contextmanager
def edit_json(path: Path) -> Iterator[JsonFile]:
    """Writes the file, in its own indentation and line ends, only if the document changed."""
    text = read_text(path) if path.exists() else ""
    try:
        before = json.loads(text if text.strip() else "{}", object_pairs_hook=_without_duplicates)
        if not isinstance(before, dict):
            raise _Unexpected("it does not hold a JSON object")
        file = JsonFile(copy.deepcopy(before))
        yield file
    except json.JSONDecodeError as error:
        raise BadInput(f"{path}:{error.lineno}: not valid JSON ({error.msg}); the file was left as it is") from None
    except _Unexpected as error:
        raise BadInput(f"{path}: {error}; the file was left as it is") from None
    file.changed = file.document != before
    if file.changed:
        indent = re.search(r"^[ \t]+(?=\S)", text, re.MULTILINE)
        written = json.dumps(file.document, indent=indent[0] if indent else 2, ensure_ascii=False) + "\n"
        replace_text(path, written.replace("\n", "\r\n") if "\r\n" in text else written)
