"""Edits another program's TOML settings as plain data, and keeps the comments and layout of what did not change."""

import copy
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from sandhost.errors import BadInput
from sandhost.util.files import read_text, replace_text
from sandhost.util.jsonfile import JsonFile


def read_toml(path: Path) -> dict[str, Any]:
    """Empty if there is no such file."""
    try:
        return tomllib.loads(read_text(path)) if path.exists() else {}
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise BadInput(f"{path}: not valid TOML ({error})") from None


@contextmanager
def edit_toml(path: Path) -> Iterator[JsonFile]:
    before, text = read_toml(path), read_text(path) if path.exists() else ""
    file = JsonFile(copy.deepcopy(before), "#" in text)
    yield file
    file.changed = file.document != before
    if file.changed:
        try:
            text = _patched(text, before, file.document)
            is_faithful = tomllib.loads(text) == file.document
        except ValueError:
            is_faithful = False
        if not is_faithful:
            raise BadInput(f"{path}: cannot change its inline tables or dotted keys; write those as [tables]")
        replace_text(path, text)


def _patched(text: str, before: dict[str, Any], after: dict[str, Any]) -> str:
    import tomlkit

    document = tomlkit.parse(text.replace("\r\n", "\n"))
    _update(document, before, {key: value for key, value in after.items() if key in before})
    # Appended as text, because tomlkit would put a new table in the middle of dotted keys and capture them.
    added = tomlkit.dumps({key: value for key, value in after.items() if key not in before})
    parts = filter(None, (tomlkit.dumps(document).rstrip("\n"), added.rstrip("\n")))
    return ("\n\n".join(parts) + "\n").replace("\n", "\r\n" if "\r\n" in text else "\n")


def _update(table: Any, before: dict[str, Any], after: dict[str, Any]) -> None:
    for key in before.keys() - after.keys():
        del table[key]
    for key, new in after.items():
        if (old := before.get(key)) == new:
            continue
        if isinstance(old, dict) and isinstance(new, dict):
            _update(table[key], old, new)
        elif isinstance(old, list) and isinstance(new, list):
            items = table[key]
            for index in reversed([index for index, item in enumerate(old) if item not in new]):
                del items[index]
            for index, item in enumerate(new):
                if item not in old:
                    items.insert(index, item)
        else:
            table[key] = new
