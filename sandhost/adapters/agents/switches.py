"""What in an agent's settings keeps sandhost's hooks from running."""

from pathlib import Path

from sandhost.adapters.agents.dialects import DIALECTS
from sandhost.adapters.agents.install import Installation
from sandhost.adapters.agents.receipts import receipts
from sandhost.errors import BadInput
from sandhost.home import Home
from sandhost.jsonfile import edit_json


def refusal_of_change(home: Home, file: str) -> str | None:
    """Why a running Claude Code must not take up the settings that are now in `file`, its event's `file_path`."""
    path = Path(file)
    if path.suffix != ".json":
        return None
    holds_hooks = any(receipt.path == str(path.resolve()) for receipt in receipts(home))
    try:
        with edit_json(path) as settings:
            if settings.document.get("disableAllHooks"):
                return f"{path} now switches sandhost's hooks off"
        commands = Installation("claude", path, "user").commands()
    except BadInput as error:
        return str(error) if holds_hooks else None
    gates = [name for name, on in DIALECTS["claude"].events.items() if on.installed and on.moment.is_gate]
    return f"{path} has lost sandhost's hooks" if holds_hooks and set(gates) - set(commands) else None
