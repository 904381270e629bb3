"""A policy's code: its file, and the modules that it requires from the `lib/` folder beside it."""

import os
import re
from pathlib import Path

from sandhost.config.entry import Entry
from sandhost.config.projects import is_own_regular_file, is_project_name
from sandhost.config.schema import KIB
from sandhost.errors import BadInput
from sandhost.model.decisions import HOST
from sandhost.model.languages import LANGUAGES
from sandhost.storage.versions import Version
from sandhost.util.files import read_text
from sandhost.util.text import byte_size

MODULE_FILE = re.compile(r"lib(/[\w-]+)+\.(lua|star)", re.ASCII)


def read_version(entry: Entry) -> Version:
    if entry.problem:
        raise BadInput(entry.problem)
    if entry.hooks:
        return Version("", entry.settings.config, {})
    if entry.suffix not in LANGUAGES:
        raise BadInput(f"{entry.path}: a policy must be named NAME.lua or NAME.star")
    if entry.name == HOST or not entry.name.isprintable():
        raise BadInput(f"{entry.path}: a policy cannot have this name; rename the file")
    limit = int(entry.settings.limits.source_kib * KIB)
    if entry.source is not None:
        if len(entry.source.encode()) > limit:
            raise BadInput(f"{entry.path}: larger than the limit of {byte_size(limit)}")
        return Version(entry.source, entry.settings.config, _read_modules(entry, entry.source, limit))
    restore = "`sandhost trust`" if is_project_name(entry.name) else "`sandhost add`"
    if entry.pin and not entry.path.exists():
        raise BadInput(f"{entry.path.name} is in the lock file, but not on this machine; run {restore}")
    source = _read(entry, entry.path, limit)
    version = Version(source, entry.settings.config, _read_modules(entry, source, limit))
    if entry.pin not in (None, version.digest):
        raise BadInput(f"{entry.path}: differs from its pin in the lock file; {restore} restores it")
    return version


def module_file(policy: Path, name: str) -> str:
    """Relative to the policy's folder."""
    return f"lib/{name.replace('.', '/')}{policy.suffix.lower()}"


def module_files(policy: Path, version: Version) -> dict[str, str]:
    return {module_file(policy, name): text for name, text in version.modules.items()}


def _read(entry: Entry, path: Path, limit: int) -> str:
    if entry.origin == "project" and not is_own_regular_file(path):
        raise BadInput(f"{path}: not a regular file of yours")
    if entry.origin == "added" and path.resolve() != path:
        raise BadInput(f"{path}: a shared policy cannot use symbolic links")
    return read_text(path, limit)


def _read_module(entry: Entry, file: str, limit: int) -> str | None:
    if entry.source is not None:
        return (entry.modules or {}).get(file)
    path = entry.path.parent / file
    return _read(entry, path, limit) if os.path.exists(path) else None


def _read_modules(entry: Entry, source: str, limit: int) -> dict[str, str]:
    """A worker cannot open a file, so modules are found here, by the names that the source spells out."""
    policy = entry.path
    required = LANGUAGES[entry.suffix].required
    modules: dict[str, str] = {}
    size, wanted = len(source), required.findall(source)
    while wanted:
        name = wanted.pop()
        if name in modules or name.startswith(("sandhost.", "sandhost/")):
            continue
        if (text := _read_module(entry, module_file(policy, name), limit)) is not None:
            modules[name] = text
            wanted += required.findall(modules[name])
            size += len(modules[name])
            if size > limit:
                raise BadInput(f"{policy}: with its modules, larger than the limit of {byte_size(limit)}")
    return dict(sorted(modules.items()))
