"""What `install` has written and `uninstall` has not taken out. Standard library only."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from sandhost.errors import BadInput
from sandhost.util.files import read_text, replace_text

if TYPE_CHECKING:
    from sandhost.home import Home


class Receipt(NamedTuple):
    agent: str
    scope: str
    # The real path of the settings file, or of the folder of hook files.
    path: str
    # The agent's settings that a variable such as CODEX_HOME had moved. The host never sees those variables.
    moved: list[str]


def _file(home: "Home") -> Path:
    return home.data / "installed.json"


def receipts(home: "Home") -> list[Receipt]:
    try:
        return [Receipt(**fields) for fields in json.loads(read_text(_file(home)))]
    except (BadInput, ValueError, TypeError):
        return []  # `install` writes them anew, and `doctor` asks for that


def set_receipt(home: "Home", path: Path, receipt: Receipt | None) -> None:
    before = receipts(home)
    after = [each for each in before if each.path != str(path.resolve())] + ([receipt] if receipt else [])
    if sorted(after) != sorted(before):
        replace_text(_file(home), json.dumps([each._asdict() for each in after], indent=2) + "\n")


def moved_settings(home: "Home") -> list[str]:
    """Files and folders to protect, beside those in their usual places."""
    return [path for receipt in receipts(home) for path in receipt.moved]
