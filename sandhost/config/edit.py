"""Changes to `config.toml` that keep its comments and layout."""

import fcntl
import os
from collections.abc import Iterator, MutableMapping
from contextlib import contextmanager
from typing import Any

import tomlkit

from sandhost.config.schema import parse_config
from sandhost.files import read_text, replace_text
from sandhost.home import Home


@contextmanager
def policy_table(home: Home, policy: str) -> Iterator[MutableMapping[str, Any]]:
    """Lends the table `[policies.NAME]` for editing, and saves the file if it is valid before and after."""
    home.create()
    lock = os.open(home.settings, os.O_RDONLY)
    try:
        fcntl.flock(lock, fcntl.LOCK_EX)
        before = read_text(home.config) if home.config.exists() else ""
        known = parse_config(before, str(home.config)).policies
        document = tomlkit.parse(before)
        policies = document.setdefault("policies", tomlkit.table(is_super_table=True))
        table = policies[policy] if policy in known else {}
        yield table
        if policy not in known and table:
            policies[policy] = table
        if (after := tomlkit.dumps(document)) != before:
            parse_config(after, str(home.config))
            replace_text(home.config, after)
    finally:
        os.close(lock)
