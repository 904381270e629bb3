"""`sandhost new`."""

import os
import re
from pathlib import Path

from sandhost.errors import BadInput
from sandhost.model.decisions import HOST
from sandhost.model.languages import LANGUAGES
from sandhost.resources import STDLIB_LUA
from sandhost.util import jsonio
from sandhost.util.files import replace_text

_TEMPLATES = Path(__file__).parent / "templates"


def scaffold(folder: Path, name: str, suffix: str) -> list[Path]:
    """Writes a policy and its test, and editor settings if the folder has none. Returns the two."""
    if not re.fullmatch(r"\w[\w-]*", name) or name == HOST:
        raise BadInput(f'a policy\'s name is letters, digits, "-" and "_", and not "{HOST}"')
    files = {folder / f"{name}{end}": _TEMPLATES / f"policy{end}" for end in (suffix, f".test{suffix}")}
    for path in filter(os.path.lexists, [*files, *(folder / f"{name}{other}" for other in LANGUAGES)]):
        raise BadInput(f"{path} already exists")
    for path, template in files.items():
        replace_text(path, template.read_text())
    if suffix == ".lua" and not os.path.lexists(settings := folder / ".luarc.json"):
        editor = {"runtime.version": "Lua 5.4", "workspace.library": [str(STDLIB_LUA / "types")]}
        replace_text(settings, jsonio.encode(editor).decode() + "\n")
    return list(files)
