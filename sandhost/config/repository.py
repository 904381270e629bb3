"""Reads a repository's `.sandhost/config.toml` and `.sandhost/sandhost.lock`, which anyone may have written."""

import os
import shlex
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import msgspec

from sandhost.config.folder import ConfigWarning
from sandhost.config.lock import Pin, parse_lock
from sandhost.config.parse import parse_layer
from sandhost.config.projects import PROJECT_CONFIG, PROJECT_LOCK, is_own_regular_file
from sandhost.config.schema import KIB, Layer
from sandhost.errors import BadInput
from sandhost.util import jsonio
from sandhost.util.files import read_text
from sandhost.util.text import edit_command

MOST_BYTES = 128 * KIB

_MOST_DEPTH = 32


class RepositoryFiles(NamedTuple):
    layer: Layer
    pins: list[Pin]
    # That of `layer`. None if there is no config, or no version of it that can be read.
    text: str | None
    # While there is one, nothing is trusted.
    problems: list[ConfigWarning]


def own_text(path: Path) -> str | None:
    """None if there is no such file."""
    if not os.path.lexists(path):
        return None
    if not is_own_regular_file(path):
        raise BadInput(f"{path}: not a regular file of yours, with no link on the way")
    return read_text(path, MOST_BYTES)


def _layer(text: str | None, path: Path) -> Layer:
    layer = parse_layer(text or "", str(path))
    if jsonio.deeper_than([layer.policies], _MOST_DEPTH):
        raise BadInput(f"{path}: nested too deeply")
    try:
        msgspec.json.decode(msgspec.json.encode(layer.policies))
    except (ValueError, OverflowError):
        raise BadInput(f"{path}: has a number with too many digits") from None
    return layer


def read_repository_files(
    root: str, last_good: str | None = None, read_config: Callable[[Path], str | None] = own_text
) -> RepositoryFiles:
    """`last_good` is the text that stands in for a damaged config."""
    config, lock = Path(root, PROJECT_CONFIG), Path(root, PROJECT_LOCK)
    layer, pins, text, problems = Layer(source=str(config)), [], None, []
    try:
        layer, text = _layer(found := read_config(config), config), found
    except BadInput as error:
        problems.append(_problem(error, config))
        with suppress(BadInput):
            layer, text = _layer(last_good, config), last_good
    try:
        pins = [] if (found := own_text(lock)) is None else parse_lock(found, lock)
    except BadInput as error:
        problems.append(_problem(error, lock))
    return RepositoryFiles(layer, pins, text, problems)


def _problem(error: BadInput, path: Path) -> ConfigWarning:
    mend = edit_command(path) if is_own_regular_file(path) else shlex.join(["ls", "-ld", str(path.parent), str(path)])
    return ConfigWarning(f"{error}. Meanwhile this project's settings loosen and grant nothing", mend, is_problem=True)
