"""`sandhost new`."""

import os
import re
from pathlib import Path

from sandhost import jsonio
from sandhost.decisions import HOST
from sandhost.errors import BadInput
from sandhost.files import replace_text
from sandhost.resources import STDLIB_LUA

_TEMPLATES = Path(__file__).parent / "templates"


def scaffold(folder: Path, name: str) -> list[Path]:
    """Writes a policy and its test, and editor settings if the folder has none. Returns the two."""
    if not re.fullmatch(r"\w[\w-]*", name) or name == HOST:
        raise BadInput(f'a policy\'s name is letters, digits, "-" and "_", and not "{HOST}"')
    files = {folder / f"{name}{suffix}": _TEMPLATES / f"policy{suffix}" for suffix in (".lua", ".test.lua")}
    for path in filter(os.path.lexists, files):
        raise BadInput(f"{path} already exists")
    for path, template in files.items():
        replace_text(path, template.read_text())
    if not os.path.lexists(settings := folder / ".luarc.json"):
        editor = {"runtime.version": "Lua 5.4", "workspace.library": [str(STDLIB_LUA / "types")]}
        replace_text(settings, jsonio.encode(editor).decode() + "\n")
    return list(files)
