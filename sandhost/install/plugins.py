"""The plugin files for agents that load JavaScript. Their parts are in `shim/`. Standard library only."""

import json
import re
from pathlib import Path

from sandhost.adapters.agents.dialect import refusal
from sandhost.adapters.agents.dialects import DIALECTS
from sandhost.errors import BadInput
from sandhost.home import Home
from sandhost.install.hooklines import EACH_USERS_HOME, Relay, is_empty, read_own_file
from sandhost.library.agents import LAUNCHERS, LAYOUTS
from sandhost.relay.client import DEADLINE_SECONDS, SOCKET
from sandhost.util.files import replace_text

# Cline goes on without a plugin that takes three seconds.
_CLINE_SECONDS = 2.5
_SETTINGS = re.compile(r"^const SETTINGS = (.*);$", re.MULTILINE)


def _joined(command: str, name: str, value: object, *parts: str) -> str:
    texts = ((Path(__file__).with_name("shim") / f"{part}.js").read_text() for part in parts)
    return "\n".join([f"// Written by `sandhost install {command}`.", f"const {name} = {json.dumps(value)};\n", *texts])


def plugin_text(agent: str, scope: str, relay: Relay) -> str:
    """It holds all that it needs, so that it still refuses when sandhost is gone."""
    dialect = DIALECTS[agent]
    reason = (
        "sandhost could not judge this, because its host gave no answer. The user can run `sandhost stop`, then"
        f" `sandhost doctor`; or `sandhost uninstall {agent}{f' --{scope}' * (scope != 'user')}` to go on without it."
    )
    events = [name for name, on in dialect.events.items() if on.from_plugin or agent != "cline"]
    settings = {
        "agent": agent,
        "scope": scope,
        # Only the relay finds each user's host.
        "socket": None if relay.home == EACH_USERS_HOME else str(relay.home.run / SOCKET),
        # By this file, the host tells that sandhost has been upgraded.
        "client": str(Path(relay.script).with_name("client.py")),
        "relay": [relay.python, "-I", "-S", relay.script, *map(str, relay.home), agent],
        "waits": agent != "cline",
        "milliseconds": 1000 * (_CLINE_SECONDS if agent == "cline" else DEADLINE_SECONDS),
        "refusals": {name: refusal(dialect, name, reason) for name in events},
    }
    return _joined(agent, "SETTINGS", settings, "shim", agent)


def loader_text(agent: str) -> str:
    """A project's plugin, which names no path of this machine."""
    return _joined(f"{agent} --project", "PLUGIN", f"{LAUNCHERS}/{agent}.mjs", "project")


def loaded_by_projects(agent: str) -> Path:
    return Path.home() / LAUNCHERS / f"{agent}.mjs"


def cline_plugin() -> Path:
    return LAYOUTS["cline"].locate("~/.cline/plugins/sandhost.js")


def relay_of(plugin: Path) -> Relay | None:
    found = _SETTINGS.search(read_own_file(plugin))
    try:
        python, _, _, script, settings, data, _ = map(str, json.loads(found[1] if found else "")["relay"])
    except (ValueError, LookupError, TypeError):
        return None
    return Relay(python, script, Home(Path(settings), Path(data)))


def is_intact(plugin: Path, agent: str, scope: str) -> bool:
    """Whether it is what this release writes."""
    relay = relay_of(plugin)
    return relay is not None and read_own_file(plugin) == plugin_text(agent, scope, relay)


def check_free(path: Path) -> None:
    if path.exists() and not (read_own_file(path) or is_empty(path)):
        raise BadInput(f"{path} is a plugin that sandhost did not write; nothing was changed. Move it away")


def write_plugin(path: Path, text: str) -> bool:
    """Returns whether anything changed."""
    if read_own_file(path) == text:
        return False
    replace_text(path, text)
    return True


def remove_plugin(path: Path) -> bool:
    if not read_own_file(path):
        return False
    path.unlink()
    return True
