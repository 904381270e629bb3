"""Where each agent reads an administrator's hooks, and how far they hold there."""

import sys
from pathlib import Path
from typing import NamedTuple


class AdminLayer(NamedTuple):
    linux: str
    macos: str
    # How far the hooks hold there.
    strength: str
    # A setting that keeps weaker layers from switching hooks off, and its value.
    pin: tuple[tuple[str, ...], bool] | None = None


_MAC = "/Library/Application Support"
_CODEX, _COPILOT = "/etc/codex/requirements.toml", "/etc/github-copilot/policy.d/sandhost.json"

ADMIN_LAYERS = {
    "claude": AdminLayer(
        "/etc/claude-code/managed-settings.json",
        f"{_MAC}/ClaudeCode/managed-settings.json",
        "No repository, user setting or flag switches these hooks off. Settings from a device manager or from your"
        ' organisation\'s account replace this file, unless they set managedSourcesBehavior to "merge".',
    ),
    "codex": AdminLayer(
        _CODEX,
        _CODEX,
        "No repository, user setting or flag switches these hooks off, and nobody has to trust them in /hooks.",
        (("features", "hooks"), True),
    ),
    "gemini": AdminLayer(
        "/etc/gemini-cli/settings.json",
        f"{_MAC}/GeminiCli/settings.json",
        "Gemini's administrator layer is weak. A trusted repository can still divert the hooks through .gemini/.env,"
        " or disable them if it learns their random name. GEMINI_CLI_SYSTEM_SETTINGS_PATH replaces the whole file.",
        (("hooksConfig", "enabled"), True),
    ),
    "copilot": AdminLayer(_COPILOT, _COPILOT, "No repository or user setting switches these hooks off."),
    "cursor": AdminLayer(
        "/etc/cursor/hooks.json",
        f"{_MAC}/Cursor/hooks.json",
        "By Cursor's manual these hooks outrank a project's and a user's. That has not been tested.",
    ),
    "qwen": AdminLayer(
        "/etc/qwen-code/settings.json",
        f"{_MAC}/QwenCode/settings.json",
        "Qwen Code's administrator layer is weak. No disableAllHooks switches these hooks off, but --bare and"
        " --safe-mode do, as can a repository's .env. QWEN_CODE_SYSTEM_SETTINGS_PATH replaces the whole file.",
        (("disableAllHooks",), False),
    ),
    "opencode": AdminLayer(
        "/etc/opencode/sandhost.js",
        f"{_MAC}/opencode/sandhost.js",
        "OpenCode's administrator layer is weak. No setting removes this plugin, but --pure skips it, and a"
        " repository's own plugins run in the same process.",
    ),
}


def usual_path(agent: str) -> Path:
    layer = ADMIN_LAYERS[agent]
    return Path(layer.macos if sys.platform == "darwin" else layer.linux)
