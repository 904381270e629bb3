"""The `*** Begin Patch` format of `apply_patch` tools."""

import re
from typing import NamedTuple

# Agents' parsers trim each line before they match it.
_FILE = re.compile(r"^[^\S\n]*\*\*\* (?:Add File|Update File|Delete File|Move to):(.*)", re.MULTILINE)
_ADDED = re.compile(r"^\+(.*)", re.MULTILINE)


class Patch(NamedTuple):
    paths: list[str]
    added: str


def read_patch(text: str) -> Patch:
    return Patch([path.strip() for path in _FILE.findall(text)], "\n".join(_ADDED.findall(text)))
