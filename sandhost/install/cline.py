"""The plugin through which the Cline CLI takes a changed output. It runs the installed hook. Standard library only."""

import json
from pathlib import Path

from sandhost.install.hooklines import read_own_file
from sandhost.library.agents import LAYOUTS
from sandhost.model.results import REDACTED
from sandhost.util.files import replace_text


def plugin_path() -> Path:
    return LAYOUTS["cline"].locate("~/.cline/plugins/sandhost.js")


def _source(hooks: Path) -> str:
    template = Path(__file__).with_name("cline_plugin.js").read_text()
    return template.replace("@REDACTED@", REDACTED).replace('"@HOOK@"', json.dumps(str(hooks / "PostToolUse")))


def has_plugin(hooks: Path) -> bool:
    return read_own_file(plugin_path()) == _source(hooks)


def install_plugin(hooks: Path) -> bool:
    """Returns whether anything changed. A file of that name which is someone else's stays."""
    path = plugin_path()
    if has_plugin(hooks) or (path.exists() and not read_own_file(path)):
        return False
    replace_text(path, _source(hooks))
    return True


def remove_plugin() -> None:
    if read_own_file(plugin_path()):
        plugin_path().unlink()
