"""Changes to `config.toml` that keep its comments and layout."""

import fcntl
import os
from collections.abc import Iterator, MutableMapping
from contextlib import contextmanager
from typing import Any

import tomlkit
from tomlkit.items import InlineTable

from sandhost.config.schema import parse_config, read_config
from sandhost.files import read_text, replace_text
from sandhost.home import Home

DEFAULT_GUARDS = ("shell-guard", "protect-files", "secrets")


def enable_default_guards(home: Home) -> list[str]:
    """Returns those that it enabled: all that the user has switched neither on nor off."""
    config = read_config(home.config)
    undecided = [name for name in DEFAULT_GUARDS if config.settings(name).enabled is None]
    for name in undecided:
        with policy_table(home, name) as table:
            table["enabled"] = True
    return undecided


@contextmanager
def policy_table(home: Home, policy: str) -> Iterator[MutableMapping[str, Any]]:
    """Lends the table `[policies.NAME]` for editing, and saves the file if it is valid before and after."""
    home.create()
    lock = os.open(home.settings, os.O_RDONLY)
    try:
        fcntl.flock(lock, fcntl.LOCK_EX)
        before = read_text(home.config) if home.config.exists() else ""
        is_new = policy not in parse_config(before, str(home.config)).policies
        document = _with_table(before, policy) if is_new else tomlkit.parse(before)
        unchanged = tomlkit.dumps(document)
        yield document["policies"][policy]
        if (after := tomlkit.dumps(document)) != unchanged:
            parse_config(after, str(home.config))
            replace_text(home.config, after)
    finally:
        os.close(lock)


def _with_table(text: str, policy: str) -> tomlkit.TOMLDocument:
    document = tomlkit.parse(text)
    if isinstance(policies := document.get("policies"), InlineTable):
        policies[policy] = {}
        return document
    # Appended as text, because tomlkit would put a new table in the middle of dotted keys and capture them.
    newline = "\r\n" if "\r\n" in text else "\n"
    header = f"[policies.{tomlkit.key(policy).as_string()}]{newline}"
    return tomlkit.parse(text.rstrip() + 2 * newline + header if text.strip() else header)
