"""The form that each agent wants its hooks in. `library.agents` says where they go."""

from collections.abc import Callable
from typing import Any, NamedTuple

from sandhost.adapters.agents.dialect import Moment, On
from sandhost.install.hooklines import waits
from sandhost.relay.client import DEADLINE_SECONDS
from sandhost.util.jsonfile import STRICT, Syntax

# Longer than the relay's own deadline: an agent that gives up first lets the call through.
_TIMEOUT_SECONDS = DEADLINE_SECONDS + 10
# For a line that waits for tasks, which may take ten minutes for one event.
_WAITING_TIMEOUT_SECONDS = 600 + 2 * _TIMEOUT_SECONDS
# Codex allows no more on these events.
_END_TIMEOUT_SECONDS = 3


class Site(NamedTuple):
    # Makes the settings entry from a command and its event. None where each event is a file of its own.
    entry: Callable[[str, On], dict[str, Any]] | None = None
    syntax: Syntax = STRICT
    versioned: bool = False
    # What the user must still do, or should know.
    advice: str = ""
    # Whether the agent takes one JavaScript plugin in place of hooks.
    is_plugin: bool = False


def _seconds(command: str, on: On) -> int:
    if on.moment in (Moment.END, Moment.CANCEL):
        return _END_TIMEOUT_SECONDS
    return _WAITING_TIMEOUT_SECONDS if waits(command) else _TIMEOUT_SECONDS


def _claude_entry(command: str, on: On) -> dict[str, Any]:
    # After a tool, Codex then withholds the output. The lines of earlier releases did not ask for that.
    fail_closed = {"onFailure": "block"} if on.moment.is_gate or (on.withhold and waits(command)) else {}
    return {"hooks": [{"type": "command", "command": command, "timeout": _seconds(command, on), **fail_closed}]}


def _gemini_entry(command: str, on: On) -> dict[str, Any]:
    return {
        "hooks": [{"type": "command", "name": "sandhost", "command": command, "timeout": 1000 * _seconds(command, on)}]
    }


def _qwen_entry(command: str, on: On) -> dict[str, Any]:
    return {"hooks": [{"type": "command", "name": "sandhost", "command": command, "timeout": _seconds(command, on)}]}


def _copilot_entry(command: str, on: On) -> dict[str, Any]:
    return {"type": "command", "bash": command, "timeoutSec": _seconds(command, on)}


def _cursor_entry(command: str, on: On) -> dict[str, Any]:
    return {"command": command, "timeout": _seconds(command, on), **({"failClosed": True} if on.moment.is_gate else {})}


SITES = {
    "sypha": Site(
        advice='Tick "Enable Hooks" in Sypha\'s settings, under Feature.'
        " A refusal ends the whole run there; `sandhost log` has the reason."
    ),
    "cline": Site(
        advice="In the editor, and with --project, a refusal ends the whole run; `sandhost log` has the reason."
    ),
    "claude": Site(
        _claude_entry,
        Syntax(bom=True),
        advice="A Claude Code session that was open during the install needs a restart."
        " It runs no hooks under --bare or --safe-mode.",
    ),
    "codex": Site(
        _claude_entry,
        advice="Open /hooks in Codex and trust the new hooks. Until you do, Codex skips them without a warning.",
    ),
    "gemini": Site(
        _gemini_entry, Syntax(comments=True), advice="Gemini runs no tool hooks when it is started with --acp."
    ),
    "copilot": Site(_copilot_entry, versioned=True, advice="Copilot runs a project's hooks only in a trusted folder."),
    "cursor": Site(_cursor_entry, versioned=True, advice="Cursor runs a project's hooks only in a trusted workspace."),
    "opencode": Site(advice="Restart OpenCode if it is open. It loads no plugins under --pure.", is_plugin=True),
    "qwen": Site(
        _qwen_entry,
        Syntax(comments=True, bom=True),
        advice="Restart Qwen Code if it is open. It runs no hooks under --bare or --safe-mode.",
    ),
    "pi": Site(
        advice="Type /reload in pi if it is open. It loads no extensions under --no-extensions.", is_plugin=True
    ),
}
