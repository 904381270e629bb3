"""The `*** Begin Patch` format of `apply_patch` tools."""

import re
from typing import Literal

# Agents' parsers trim each line before they match it.
_FILE = re.compile(r"^[^\S\n]*\*\*\* (Add File|Update File|Delete File|Move to):(.*)", re.MULTILINE)
_ADDED = re.compile(r"^\+(.*)", re.MULTILINE)

_Access = Literal["write", "edit", "delete"]
_ACCESS: dict[str, _Access] = {"Add File": "write", "Update File": "edit", "Delete File": "delete", "Move to": "write"}


def patched_files(text: str) -> list[tuple[str, _Access]]:
    return [(path.strip(), _ACCESS[action]) for action, path in _FILE.findall(text)]


def added_text(text: str) -> str:
    return "\n".join(_ADDED.findall(text))
