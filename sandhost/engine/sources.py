"""A policy's code: its file, and the modules that it requires from the `lib/` folder beside it."""

import re
from pathlib import Path

from sandhost.config.roster import Entry
from sandhost.config.schema import KIB
from sandhost.decisions import HOST
from sandhost.errors import BadInput
from sandhost.files import read_text
from sandhost.store.store import Version
from sandhost.text import byte_size

# A worker cannot open a file, so modules are found here, by the names that the source spells out.
_REQUIRED = re.compile(r"""\brequire\s*\(?\s*["'](?:lib[./])?([\w-]+(?:[./][\w-]+)*)["']""")


def read_version(entry: Entry) -> Version:
    if entry.problem:
        raise BadInput(entry.problem)
    if entry.path.suffix != ".lua":
        raise BadInput(f"{entry.path}: a policy must be a Lua file, named NAME.lua")
    if entry.name == HOST or not entry.name.isprintable():
        raise BadInput(f"{entry.path}: a policy cannot have this name; rename the file")
    limit = int(entry.settings.limits.source_kib * KIB)
    source = read_text(entry.path, limit)
    return Version(source, entry.settings.config, _read_modules(entry.path, source, limit))


def _read_modules(policy: Path, source: str, limit: int) -> dict[str, str]:
    modules: dict[str, str] = {}
    size, wanted = len(source), _REQUIRED.findall(source)
    while wanted:
        name = wanted.pop()
        path = policy.parent / "lib" / f"{name.replace('.', '/')}.lua"
        if name not in modules and not name.startswith("sandhost.") and path.exists():
            modules[name] = read_text(path, limit)
            wanted += _REQUIRED.findall(modules[name])
            size += len(modules[name])
            if size > limit:
                raise BadInput(f"{policy}: with its modules, larger than the limit of {byte_size(limit)}")
    return dict(sorted(modules.items()))
