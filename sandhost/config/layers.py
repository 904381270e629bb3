"""Puts the settings of several places together: the narrower wins, and lists join."""

import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import msgspec

from sandhost.config.entry import Entry, Table
from sandhost.config.folder import ConfigWarning
from sandhost.config.projects import main_folder
from sandhost.config.schema import Config, Layer, Limits
from sandhost.config.toml import toml_value
from sandhost.util.repository import project_root, up_to_root
from sandhost.util.text import edit_command

_SINGLE_KEYS = ("enabled", "mode", "on_fault")


def real_folder(written: str) -> str:
    return os.path.realpath(os.path.expanduser(written))


def private_layers(config: Config, root: str | None) -> list[Layer]:
    """The `[projects."PATH"]` tables that hold for the project with this root, narrowest last."""
    if not (config.projects and root) or "\0" in root:
        return []
    real = os.path.realpath(root)
    steps = up_to_root(real)
    # A repository is a project of its own. A plain folder is part of those above it.
    is_plain = not steps or steps[-1] in ("/", real_folder("~"))
    folders = [*map(str, reversed(Path(real).parents)), real] if is_plain else [main_folder(real), real]
    named = [(real_folder(path), layer) for path, layer in config.projects.items()]
    return [layer for folder in dict.fromkeys(folders) for path, layer in named if path == folder]


def private_warnings(config: Config, file: Path) -> list[ConfigWarning]:
    found = []
    for path in config.projects:
        if (root := project_root(folder := real_folder(path), os.path.expanduser("~"))) != folder:
            text = f"{file}: [projects.{toml_value(path)}] has no effect, as that project's root is {root}"
            found.append(ConfigWarning(text, edit_command(file)))
    return found


def tables_for(name: str | None, layers: Iterable[Layer]) -> Iterator[Table]:
    """With no name, only what the layers say of all policies."""
    for layer in layers:
        keys = layer.policies.get(name, {}) if name else {}
        if limits := layer.limits | keys.get("limits", {}):
            keys = keys | {"limits": limits}
        if keys:
            yield Table(layer.source, keys)


def with_tables(entry: Entry, tables: Iterable[Table]) -> Entry:
    tables, settings = tuple(tables), entry.settings
    for _, keys in tables:
        settings = msgspec.structs.replace(
            settings,
            config=joined(settings.config, keys.get("config", {})),
            limits=msgspec.convert(msgspec.structs.asdict(settings.limits) | keys.get("limits", {}), Limits),
            **{key: keys[key] for key in _SINGLE_KEYS if key in keys},
        )
    return entry._replace(settings=settings, tables=entry.tables + tables)


def joined(wide: Any, narrow: Any) -> Any:
    if isinstance(wide, dict) and isinstance(narrow, dict):
        return wide | {key: joined(wide.get(key), value) for key, value in narrow.items()}
    if isinstance(wide, list) and isinstance(narrow, list):
        # Of two equal items the later stays, as in a list of paths the last match wins.
        later = set(map(repr, narrow))
        return [item for item in wide if repr(item) not in later] + narrow
    return narrow


def flattened(keys: dict[str, Any], above: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], Any]]:
    """Each value that is not a table with keys, by its keys."""
    for key, value in keys.items():
        if isinstance(value, dict) and (value or not above):
            yield from flattened(value, (*above, key))
        else:
            yield (*above, key), value


def origins(tables: Sequence[Table]) -> list[tuple[tuple[str, ...], Any, str]]:
    """The keys, value and source of each setting that no narrower one replaces. A list has one for each part."""
    found: list[tuple[tuple[str, ...], Any, str]] = []
    for source, keys in tables:
        new = dict(flattened(keys))
        opened = {path[:length] for path in new for length in range(1, len(path))}
        found = [
            (path, value, place)
            for path, value, place in found
            if path not in opened
            and not any(new.get(path[:length], {}) != {} for length in range(1, len(path)))
            and (path not in new or (isinstance(value, list) and isinstance(new[path], list)))
        ]
        found += ((path, value, source) for path, value in new.items())
    return sorted(found, key=lambda each: each[0])
