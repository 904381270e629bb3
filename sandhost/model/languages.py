"""What the host must know of each script language."""

import re
from typing import NamedTuple


class Language(NamedTuple):
    name: str
    map_type: str
    list_type: str
    # Finds the names of the modules that a source requires from `lib/`.
    required: re.Pattern[str]
    # Finds a comment or a string. One that does not end runs to the end of the source, so this takes linear time.
    inert: str

    def really_required(self, source: str) -> list[str]:
        """Without the names that only a comment or a string holds."""
        found = re.finditer(f"{self.required.pattern}|{self.inert}", source, re.DOTALL)
        return [each[1] for each in found if each[1]]


_QUOTED = r"""(?P<quote>["'])(?:\\.|(?!(?P=quote)).)*+.?"""

LANGUAGES = {
    ".lua": Language(
        "Lua",
        "table",
        "table",
        re.compile(r"""\brequire\s*\(?\s*["'](?:lib[./])?([\w-]+(?:[./][\w-]+)*)["']"""),
        rf"(?:--)?\[(?P<level>=*+)\[.*?(?:\](?P=level)\]|\Z)|--[^\r\n]*|{_QUOTED}",
    ),
    ".star": Language(
        "Starlark",
        "dict",
        "list",
        re.compile(r"""\bload\(\s*["'](?:lib/)?([\w-]+(?:/[\w-]+)*)(?:\.star)?["']"""),
        rf"""#[^\n]*|(?P<long>"{{3}}|'{{3}})(?:\\.|(?!(?P=long)).)*+.{{0,3}}|{_QUOTED}""",
    ),
}
