"""What the host must know of each script language."""

import re
from typing import NamedTuple


class Language(NamedTuple):
    name: str
    map_type: str
    list_type: str
    # Finds the names of the modules that a source requires from `lib/`.
    required: re.Pattern[str]


LANGUAGES = {
    ".lua": Language(
        "Lua", "table", "table", re.compile(r"""\brequire\s*\(?\s*["'](?:lib[./])?([\w-]+(?:[./][\w-]+)*)["']""")
    ),
    ".star": Language(
        "Starlark", "dict", "list", re.compile(r"""\bload\(\s*["'](?:lib/)?([\w-]+(?:/[\w-]+)*)(?:\.star)?["']""")
    ),
}
