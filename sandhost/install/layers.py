"""The settings files that an agent reads when it is started in a folder, and whether it trusts that folder."""

import contextlib
import glob
import os
import tomllib
from pathlib import Path
from typing import Any, NamedTuple

from sandhost.errors import BadInput
from sandhost.install.sites import SITES
from sandhost.install.validity import why_dropped
from sandhost.library.agents import LAYOUTS
from sandhost.util.files import read_text
from sandhost.util.jsonfile import LENIENT, dig, read_json
from sandhost.util.repository import up_to_root


class Layer(NamedTuple):
    path: Path
    # "user", "project" or "admin".
    owner: str
    # Empty if the agent cannot read the file.
    settings: dict[str, Any]
    problem: str | None = None


def read_layer(agent: str, path: Path, owner: str) -> Layer:
    try:
        if path.suffix == ".toml":
            return Layer(path, owner, tomllib.loads(read_text(path)))
        # Copilot puts comments in its own files, and takes none in a repository's.
        settings = read_json(path, LENIENT if (agent, owner) == ("copilot", "user") else SITES[agent].syntax)
    except BadInput as error:
        return Layer(path, owner, {}, str(error))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        return Layer(path, owner, {}, f"{path}: not valid TOML ({error})")
    if path.name == ".claude.json":
        return Layer(path, owner, {"env": settings.get("env")})  # the rest is Claude's own state
    if agent == "claude" and owner != "admin" and (problem := why_dropped(agent, settings)):
        return Layer(path, owner, {}, f"{path}: {problem}")
    return Layer(path, owner, settings)


def project_folders(agent: str, path: str, start: Path) -> list[Path]:
    """Where an agent that is started in `start` looks for the project's `path`, weakest first."""
    steps = [Path(step) for step in reversed(up_to_root(str(start)))] or [start]
    if agent == "copilot":
        return steps[:1]
    if agent in ("gemini", "qwen", "pi") or (agent, path) == ("claude", ".claude/settings.json"):
        return [start]
    # The rest are editors, whose workspace may be either, and Claude's local settings.
    return steps if agent in ("codex", "opencode") else list(dict.fromkeys([start, steps[0]]))


def read_layers(agent: str, start: Path) -> list[Layer]:
    """Those that exist, weakest first. A project's count unless the person has refused to trust it."""
    layout, found = LAYOUTS[agent], dict[Path, str]()
    for name in layout.layers:
        if name.startswith("~"):
            # The organisation's settings are cached in the user's folder.
            found[layout.locate(name)] = "admin" if name.endswith("remote-settings.json") else "user"
        elif name.startswith("/"):
            paths = map(Path, sorted(glob.glob(name))) if "*" in name else [layout.locate(name)]
            found |= dict.fromkeys(paths, "admin")
        else:
            for folder in project_folders(agent, name, start):
                found.setdefault(folder / name, "project")
    layers = [read_layer(agent, path, owner) for path, owner in found.items() if os.path.exists(path)]
    is_refused = trusts(agent, start, layers) is False
    return [layer for layer in layers if not (is_refused and layer.owner == "project")]


def deciding(layers: list[Layer], *key: str) -> tuple[Layer, Any] | None:
    """The strongest layer that sets `key`, and its value."""
    values = [(layer, dig(layer.settings, *key)) for layer in layers]
    return next(((layer, value) for layer, value in reversed(values) if value is not None), None)


def trusts(agent: str, start: Path, layers: list[Layer]) -> bool | None:
    """None if the agent has yet to ask."""
    layers = [layer for layer in layers if layer.owner != "project"]
    if agent == "gemini":
        return _gemini_trusts(start, layers)
    if agent == "qwen" and (enabled := deciding(layers, "security", "folderTrust", "enabled")) and enabled[1]:
        return _by_trust_file(agent, LAYOUTS[agent].locate("~/.qwen/trustedFolders.json"), start)
    if agent == "codex":
        for folder in up_to_root(str(start)) or [str(start)]:
            if level := deciding(layers, "projects", folder, "trust_level"):
                return bool(level[1] == "trusted")
        return None
    if agent == "copilot":
        _, folders = deciding(layers, "trustedFolders") or (None, [])
        return (isinstance(folders, list) and any(_holds(str(folder), start) for folder in folders)) or None
    return True


def gemini_trust_file() -> Path:
    return LAYOUTS["gemini"].locate("~/.gemini/trustedFolders.json")


def _gemini_trusts(start: Path, layers: list[Layer]) -> bool | None:
    if (told := os.environ.get("GEMINI_CLI_TRUST_WORKSPACE")) in ("true", "false"):
        return told == "true"
    if (enabled := deciding(layers, "security", "folderTrust", "enabled")) and not enabled[1]:
        return True
    return _by_trust_file("gemini", gemini_trust_file(), start)


def _by_trust_file(agent: str, path: Path, start: Path) -> bool | None:
    with contextlib.suppress(BadInput):
        rules = read_json(path, SITES[agent].syntax)
        for folder in sorted(rules, key=len, reverse=True):
            if _holds(os.path.dirname(folder) if rules[folder] == "TRUST_PARENT" else folder, start):
                return bool(rules[folder] != "DO_NOT_TRUST")
    return None


def _holds(folder: str, path: Path) -> bool:
    return "\0" not in folder and path.resolve().is_relative_to(os.path.realpath(folder))
