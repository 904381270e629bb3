"""Where each agent keeps its hooks, and every other file that can switch a hook off.

This one table feeds `install`, `doctor` and the guard that protects those files.
"""

import glob
import os
from pathlib import Path, PurePath
from typing import NamedTuple

# Below the user's home: the scripts through which a project's hooks find sandhost.
LAUNCHERS = ".local/share/sandhost/launchers"


class Layout(NamedTuple):
    """Paths are the user's (`~/...`), the administrator's (`/...`), or relative to a project."""

    # What `install` writes, for the user and for a project: a settings file, a plugin, or a folder of hook files.
    user_hooks: tuple[str, ...]
    project_hooks: str | None
    # The settings that decide whether those hooks run, weakest first.
    layers: tuple[str, ...] = ()
    # Globs of whatever else can stop them: trust, profiles, their environment, and code that the agent loads.
    others: tuple[str, ...] = ()
    # A variable, and the path that it stands in for.
    moved_by: tuple[tuple[str, str], ...] = ()

    @property
    def paths(self) -> tuple[str, ...]:
        hooks = (*self.user_hooks, *filter(None, [self.project_hooks]))
        return (
            *(path if path.endswith((".json", ".js")) else f"{path}/**" for path in hooks),
            *self.layers,
            *self.others,
        )

    def locate(self, path: str) -> Path:
        """Where one of the user's or the administrator's paths is, in this environment."""
        # This one is beside Claude's folder, and goes into it when that is moved.
        if path == "~/.claude.json" and os.environ.get("CLAUDE_CONFIG_DIR"):
            path = "~/.claude/.claude.json"
        for variable, usual in self.moved_by:
            if (moved := os.environ.get(variable)) and f"{path}/".startswith(f"{usual}/"):
                return Path(moved + path.removeprefix(usual)).expanduser().absolute()
        return Path(path).expanduser()

    def moved_paths(self) -> list[str]:
        """The files and folders that a variable has moved to where `settings_files` would not match."""
        paths = [path.removesuffix("/**") for path in self.paths if path[0] in "~/"]
        moved = [str(self.locate(path)) for path in paths if not str(self.locate(path)).endswith(path.lstrip("~"))]
        return list(dict.fromkeys(found for path in moved for found in (glob.glob(path) if "*" in path else [path])))


_MAC = "/Library/Application Support"

LAYOUTS = {
    # Sypha's manual names the first folder. The Cline release that it matches documents that one and reads the second.
    "sypha": Layout(("~/Documents/Sypha/Rules/Hooks", "~/Documents/Sypha/Hooks"), ".sypharules/hooks"),
    "cline": Layout(
        ("~/Documents/Cline/Hooks",),
        ".clinerules/hooks",
        layers=("~/.cline/data/globalState.json",),
        others=(
            "~/.cline/hooks/**",
            "~/.cline/plugins/**",
            "~/.cline/data/settings/global-settings.json",
            "~/Documents/Cline/Plugins/**",
            ".cline/hooks/**",
            ".cline/plugins/**",
        ),
        moved_by=(("CLINE_DATA_DIR", "~/.cline/data"), ("CLINE_DIR", "~/.cline")),
    ),
    "claude": Layout(
        ("~/.claude/settings.json",),
        ".claude/settings.json",
        layers=(
            "~/.claude.json",
            "~/.claude/settings.json",
            ".claude/settings.json",
            ".claude/settings.local.json",
            "/etc/claude-code/managed-settings.json",
            "/etc/claude-code/managed-settings.d/*.json",
            f"{_MAC}/ClaudeCode/managed-settings.json",
            f"{_MAC}/ClaudeCode/managed-settings.d/*.json",
            "~/.claude/remote-settings.json",
        ),
        others=(".claude/settings*.json",),
        moved_by=(("CLAUDE_CONFIG_DIR", "~/.claude"),),
    ),
    "codex": Layout(
        ("~/.codex/hooks.json",),
        ".codex/hooks.json",
        layers=(
            "/etc/codex/config.toml",
            "~/.codex/config.toml",
            ".codex/config.toml",
            "/etc/codex/managed_config.toml",
            "/etc/codex/requirements.toml",
        ),
        others=("~/.codex/*.config.toml", "~/.codex/.env"),
        moved_by=(("CODEX_HOME", "~/.codex"),),
    ),
    "gemini": Layout(
        ("~/.gemini/settings.json",),
        ".gemini/settings.json",
        layers=(
            "/etc/gemini-cli/system-defaults.json",
            f"{_MAC}/GeminiCli/system-defaults.json",
            "~/.gemini/settings.json",
            ".gemini/settings.json",
            "/etc/gemini-cli/settings.json",
            f"{_MAC}/GeminiCli/settings.json",
        ),
        others=("~/.gemini/trustedFolders.json", "~/.gemini/.env", ".gemini/.env", ".gemini/settings*.json"),
        moved_by=(
            ("GEMINI_CLI_SYSTEM_SETTINGS_PATH", "/etc/gemini-cli/settings.json"),
            ("GEMINI_CLI_SYSTEM_DEFAULTS_PATH", "/etc/gemini-cli/system-defaults.json"),
            ("GEMINI_CLI_TRUSTED_FOLDERS_PATH", "~/.gemini/trustedFolders.json"),
            ("GEMINI_CLI_HOME", "~"),
        ),
    ),
    "copilot": Layout(
        ("~/.copilot/hooks/sandhost.json",),
        ".github/hooks/sandhost.json",
        layers=(
            "~/.copilot/settings.json",
            "~/.copilot/config.json",
            ".claude/settings.json",
            ".claude/settings.local.json",
            ".github/copilot/settings.json",
            ".github/copilot/settings.local.json",
            "/etc/github-copilot/managed-settings.json",
            f"{_MAC}/GitHubCopilot/managed-settings.json",
        ),
        others=("~/.copilot/hooks/**", ".copilot/hooks/**", ".github/hooks/**", "/etc/github-copilot/**"),
        moved_by=(("COPILOT_HOME", "~/.copilot"),),
    ),
    "cursor": Layout(
        ("~/.cursor/hooks.json",),
        ".cursor/hooks.json",
        others=("/etc/cursor/hooks.json", f"{_MAC}/Cursor/hooks.json"),
    ),
    "opencode": Layout(
        ("~/.config/opencode/plugins/sandhost.js",),
        ".opencode/plugins/sandhost.js",
        # Another plugin or a tool runs in the same process, and can change a call after it was judged.
        others=(
            *(
                f"{folder}/{name}"
                for folder in ("~/.config/opencode", ".opencode")
                for name in ("plugin/**", "plugins/**", "tool/**", "tools/**", "package.json")
            ),
            "~/.config/opencode/config.json",
            "~/.config/opencode/opencode.json*",
            "opencode.json",
            "opencode.jsonc",
            "/etc/opencode/**",
            f"{_MAC}/opencode/**",
        ),
        moved_by=(("XDG_CONFIG_HOME", "~/.config"),),
    ),
    "qwen": Layout(
        ("~/.qwen/settings.json",),
        ".qwen/settings.json",
        layers=(
            "/etc/qwen-code/system-defaults.json",
            f"{_MAC}/QwenCode/system-defaults.json",
            "~/.qwen/settings.json",
            ".qwen/settings.json",
            "/etc/qwen-code/settings.json",
            f"{_MAC}/QwenCode/settings.json",
        ),
        others=("~/.qwen/trustedFolders.json", "~/.qwen/.env", ".qwen/.env", "~/.qwen/extensions/**"),
        moved_by=(
            ("QWEN_CODE_SYSTEM_SETTINGS_PATH", "/etc/qwen-code/settings.json"),
            ("QWEN_CODE_SYSTEM_DEFAULTS_PATH", "/etc/qwen-code/system-defaults.json"),
            ("QWEN_CODE_TRUSTED_FOLDERS_PATH", "~/.qwen/trustedFolders.json"),
            ("QWEN_HOME", "~/.qwen"),
        ),
    ),
    "pi": Layout(
        ("~/.pi/agent/extensions/sandhost.js",),
        ".pi/extensions/sandhost.js",
        layers=("~/.pi/agent/settings.json", ".pi/settings.json"),
        others=("~/.pi/agent/extensions/**", "~/.pi/agent/git/**", ".pi/extensions/**", ".pi/git/**", ".pi/npm/**"),
        moved_by=(("PI_CODING_AGENT_DIR", "~/.pi/agent"),),
    ),
    "hydra": Layout(
        ("~/.hydra-acp/config.json",),
        None,
        others=("~/.hydra-acp/transformer.config.*",),
        moved_by=(("HYDRA_ACP_HOME", "~/.hydra-acp"),),
    ),
}

# These hold much else, and other guards judge their removal.
_GENERAL_FOLDERS = {
    *(".", ".github", "/", "/etc", "/Library", _MAC),
    *("~", "~/Documents", "~/.config", "~/.local", "~/.local/share"),
}


def _paths() -> list[str]:
    return [f"~/{LAUNCHERS}/**", *(path for layout in LAYOUTS.values() for path in layout.paths)]


def _anywhere(paths: list[str]) -> list[str]:
    # The agent's home may not be the one that sandhost was told of.
    return list(dict.fromkeys(path.removeprefix("~/") for path in paths))


def settings_files() -> list[str]:
    """Globs of each file that can switch a hook off."""
    return _anywhere(_paths())


def settings_folders() -> list[str]:
    """Globs of the folders whose removal would."""
    folders = (str(folder) for path in _paths() for folder in PurePath(path).parents)
    return _anywhere([folder for folder in folders if folder not in _GENERAL_FOLDERS])
