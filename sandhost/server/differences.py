"""What differs between two releases, and what a reader may see of one."""

from collections.abc import Iterator
from typing import Any

from sandhost.config.toml import toml_key, toml_value
from sandhost.detection import MASK, has_secrets, mask_secrets
from sandhost.server.releases import Change, Library

# The settings are shown as this file.
CONFIG = "config.toml"

_MOST_LINES = 20_000


def texts_of(library: Library) -> dict[str, str]:
    tables = [_table(("policies", name), table) for name, table in sorted(library.settings.items()) if table]
    return library.files | ({CONFIG: "\n".join(tables)} if tables else {})


def _table(path: tuple[str, ...], table: dict[str, Any]) -> str:
    """An item to a line, so that a difference shows only what changed."""
    lines, below = [f"[{'.'.join(map(toml_key, path))}]"], []
    for key, value in sorted(table.items()):
        if isinstance(value, dict) and value:
            below.append(_table((*path, key), value))
        elif isinstance(value, list) and len(value) > 3:
            lines += [f"{toml_key(key)} = [", *(f"  {toml_value(item)}," for item in value), "]"]
        else:
            lines.append(f"{toml_key(key)} = {toml_value(value)}")
    return "\n".join(["\n".join(lines) + "\n", *below])


def changes(before: Library, after: Library, with_diffs: bool = False) -> list[Change]:
    old, new = texts_of(before), texts_of(after)
    return [
        Change(
            file,
            "added" if file not in old else "changed" if file in new else "removed",
            "".join(_diff(file, old.get(file, ""), new.get(file, ""))) if with_diffs else None,
        )
        for file in sorted(old.keys() | new.keys())
        if old.get(file) != new.get(file)
    ]


def _diff(file: str, old: str, new: str) -> Iterator[str]:
    """By libgit2, as difflib can take minutes on a file whose lines repeat."""
    import pygit2
    from pygit2.enums import DiffOption

    yield f"--- old/{file}\n+++ new/{file}\n"
    if old.count("\n") + new.count("\n") > _MOST_LINES:
        yield "@@ too many lines to compare @@\n"
        return
    # The patch points into these.
    old_data, new_data = old.encode(), new.encode()
    for hunk in pygit2.Patch.create_from(old_data, new_data, flag=DiffOption.FORCE_TEXT).hunks:
        yield f"@@ -{hunk.old_start},{hunk.old_lines} +{hunk.new_start},{hunk.new_lines} @@\n"
        yield from (
            f"{line.origin}{line.content.removesuffix(chr(10))}\n" for line in hunk.lines if line.origin in " +-"
        )


def without_secrets(value: Any, key: str = "") -> Any:
    """Settings may hold the key for a service that a policy calls. A value is judged beside its name."""
    if isinstance(value, dict):
        return {mask_secrets(name): without_secrets(item, name) for name, item in value.items()}
    if isinstance(value, list):
        return [without_secrets(item, key) for item in value]
    return MASK if isinstance(value, str) and has_secrets(f"{toml_key(key)} = {toml_value(value)}") else value
