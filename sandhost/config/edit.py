"""Changes to `config.toml` that keep its comments and layout."""

import fcntl
import os
from collections.abc import Iterator, MutableMapping
from contextlib import contextmanager
from typing import Any

import tomlkit
from tomlkit.items import InlineTable

from sandhost.config.layers import real_folder
from sandhost.config.parse import parse_config, read_config
from sandhost.config.schema import DEFAULT_GUARDS
from sandhost.home import Home
from sandhost.util.files import read_text, replace_text


def enable_default_guards(home: Home) -> list[str]:
    """Returns those that it enabled: all that the user has switched neither on nor off."""
    config = read_config(home.config)
    undecided = [name for name in DEFAULT_GUARDS if config.settings(name).enabled is None]
    for name in undecided:
        with policy_table(home, name) as table:
            table["enabled"] = True
    return undecided


class ConfigEdit:
    def __init__(self, text: str, file: str) -> None:
        self.before = parse_config(text, file)
        self._document = tomlkit.parse(text)

    @property
    def text(self) -> str:
        return tomlkit.dumps(self._document)

    def table(self, policy: str, project: str | None = None) -> MutableMapping[str, Any]:
        """`[policies.NAME]`, or that of a project, made if need be. It may be changed until the next call."""
        keys = ["policies", policy]
        if project:
            written = (path for path in self._document.get("projects", {}) if real_folder(path) == project)
            keys[:0] = ["projects", next(written, project)]
        if _find(self._document, keys) is None:
            self._document = _with_table(self.text, keys)
        table: MutableMapping[str, Any] = _find(self._document, keys)
        return table

    def drop(self, policy: str) -> None:
        if policy in self._document.get("policies", {}):
            del self._document["policies"][policy]


@contextmanager
def settings_lock(home: Home) -> Iterator[ConfigEdit]:
    """Keeps other commands from changing `config.toml` or the lock file meanwhile."""
    home.create()
    lock = os.open(home.settings, os.O_RDONLY)
    try:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield ConfigEdit(read_text(home.config) if home.config.exists() else "", str(home.config))
    finally:
        os.close(lock)


def save_config(home: Home, edit: ConfigEdit) -> None:
    parse_config(edit.text, str(home.config))
    replace_text(home.config, edit.text)


@contextmanager
def policy_table(home: Home, policy: str, project: str | None = None) -> Iterator[MutableMapping[str, Any]]:
    """Lends the table `[policies.NAME]` for editing, and saves the file if it is valid before and after."""
    with settings_lock(home) as edit:
        table = edit.table(policy, project)
        unchanged = edit.text
        yield table
        if edit.text != unchanged:
            save_config(home, edit)


def _find(table: Any, keys: list[str]) -> Any:
    for key in keys:
        table = None if table is None else table.get(key)
    return table


def _with_table(text: str, keys: list[str]) -> tomlkit.TOMLDocument:
    document = tomlkit.parse(text)
    for length in reversed(range(1, len(keys))):
        if isinstance(above := _find(document, keys[:length]), InlineTable):
            for key in keys[length:]:
                above = above.setdefault(key, tomlkit.inline_table())
            return document
    # Appended as text, because tomlkit would put a new table in the middle of dotted keys and capture them.
    newline = "\r\n" if "\r\n" in text else "\n"
    header = f"[{'.'.join(tomlkit.key(key).as_string() for key in keys)}]{newline}"
    return tomlkit.parse(text.rstrip() + 2 * newline + header if text.strip() else header)
