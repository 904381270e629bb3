"""A policy's code: its file, and the modules that it requires from the `lib/` folder beside it."""

from pathlib import Path

from sandhost.config.roster import Entry
from sandhost.config.schema import KIB
from sandhost.decisions import HOST
from sandhost.errors import BadInput
from sandhost.files import read_text
from sandhost.languages import LANGUAGES
from sandhost.store.store import Version
from sandhost.text import byte_size


def read_version(entry: Entry) -> Version:
    if entry.problem:
        raise BadInput(entry.problem)
    if entry.hooks:
        return Version("", entry.settings.config, {})
    if entry.path.suffix not in LANGUAGES:
        raise BadInput(f"{entry.path}: a policy must be named NAME.lua or NAME.star")
    if entry.name == HOST or not entry.name.isprintable():
        raise BadInput(f"{entry.path}: a policy cannot have this name; rename the file")
    limit = int(entry.settings.limits.source_kib * KIB)
    if entry.source is not None:
        if len(entry.source.encode()) > limit:
            raise BadInput(f"{entry.path}: larger than the limit of {byte_size(limit)}")
        return Version(entry.source, entry.settings.config, {})
    source = read_text(entry.path, limit)
    return Version(source, entry.settings.config, _read_modules(entry.path, source, limit))


def _read_modules(policy: Path, source: str, limit: int) -> dict[str, str]:
    """A worker cannot open a file, so modules are found here, by the names that the source spells out."""
    required = LANGUAGES[policy.suffix].required
    modules: dict[str, str] = {}
    size, wanted = len(source), required.findall(source)
    while wanted:
        name = wanted.pop()
        path = policy.parent / "lib" / f"{name.replace('.', '/')}{policy.suffix}"
        if name not in modules and not name.startswith(("sandhost.", "sandhost/")) and path.exists():
            modules[name] = read_text(path, limit)
            wanted += required.findall(modules[name])
            size += len(modules[name])
            if size > limit:
                raise BadInput(f"{policy}: with its modules, larger than the limit of {byte_size(limit)}")
    return dict(sorted(modules.items()))
