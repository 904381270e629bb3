"""Finds the agents on this machine by their programs and their files. It runs none of them."""

import os
import shutil
from pathlib import Path
from typing import NamedTuple

from sandhost.library.agents import LAYOUTS


class _Traces(NamedTuple):
    # Not those whose name other well-known programs have too.
    programs: tuple[str, ...]
    folders: tuple[str, ...]
    # A glob of its folder among an editor's extensions.
    extension: str = ""


_TRACES = {
    "claude": _Traces(("claude",), ("~/.claude",), "anthropic.claude-code-*"),
    "codex": _Traces(("codex",), ("~/.codex",), "openai.chatgpt-*"),
    "gemini": _Traces(("gemini",), ("~/.gemini",)),
    "copilot": _Traces(("copilot",), ("~/.copilot",)),
    "cursor": _Traces(("cursor", "cursor-agent"), ("~/.cursor",)),
    "cline": _Traces(("cline",), ("~/.cline", "~/Documents/Cline"), "saoudrizwan.claude-dev-*"),
    "sypha": _Traces(("sypha",), ("~/Documents/Sypha",), "*sypha*"),
    "opencode": _Traces(("opencode",), ("~/.config/opencode",)),
    "qwen": _Traces(("qwen",), ("~/.qwen",)),
    "pi": _Traces((), ("~/.pi/agent",)),
    "hydra": _Traces(("hydra-acp",), ("~/.hydra-acp",)),
}
_EDITORS = (".vscode", ".vscode-insiders", ".vscode-server", ".vscode-oss", ".cursor", ".windsurf")


def _is_used(folder: Path) -> bool:
    """`uninstall` leaves empty folders behind, where no agent may ever have been."""
    return any(files for _, _, files in os.walk(folder))


def _trace_of(agent: str) -> Path | None:
    programs, folders, extension = _TRACES[agent]
    found = [
        *map(Path, filter(None, map(shutil.which, programs))),
        *filter(_is_used, map(LAYOUTS[agent].locate, folders)),
        *(path for editor in _EDITORS if extension for path in (Path.home() / editor / "extensions").glob(extension)),
    ]
    return found[0] if found else None


def find_agents() -> dict[str, Path]:
    """By agent: what shows that it is here."""
    return {agent: trace for agent in LAYOUTS if (trace := _trace_of(agent))}
