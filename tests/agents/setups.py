"""Settings that do or do not keep an agent from running its hooks.

test_doctor.py holds `doctor` to this table, and clients/test_switches.py holds the real clients to it.
"""

import contextlib
import hashlib
import json
from pathlib import Path
from typing import NamedTuple

import pytest
import tomlkit

from sandhost.doctor.hooks import check_hooks
from sandhost.home import Home
from sandhost.install.hook_files import installations
from tests.agents.calls import SHELL_CALLS, recorded, send
from tests.support.home import sandhost

HOOKS = {
    "claude": "~/.claude/settings.json",
    "codex": "~/.codex/hooks.json",
    "gemini": "~/.gemini/settings.json",
    "copilot": "~/.copilot/hooks/sandhost.json",
    "qwen": "~/.qwen/settings.json",
}
PI_IGNORES = "~/.pi/agent/extensions/.gitignore"
GATE = {"claude": "PreToolUse", "codex": "PreToolUse", "gemini": "BeforeTool", "copilot": "preToolUse"}


class Scene:
    def __init__(self, agent, home, root):
        self.agent, self.home, self.root = agent, home, root
        # Where the agent is started.
        self.start = root

    def path(self, name):
        path = self.home / name[2:] if name.startswith("~/") else self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        return path

    def edit(self, name, change):
        path = self.path(name)
        codec = tomlkit if path.suffix == ".toml" else json
        document = codec.loads(path.read_text()) if path.exists() else {}
        change(document)
        path.write_text(codec.dumps(document))


def _merge(document, members):
    for key, value in members.items():
        if isinstance(value, dict) and isinstance(document.get(key), dict):
            _merge(document[key], value)
        else:
            document[key] = value


def put(name, members):
    return lambda scene: scene.edit(name, lambda document: _merge(document, members))


def retyped(change, name=None):
    def step(scene):
        path = scene.path(name or HOOKS[scene.agent])
        path.write_text(change(path.read_text() if path.exists() else ""))

    return step


def _gate(change):
    return lambda scene: scene.edit(HOOKS[scene.agent], lambda document: change(document["hooks"][GATE[scene.agent]]))


def theirs(event, entry):
    def add(document):
        document["hooks"].setdefault(event, []).append(entry)

    return lambda scene: scene.edit(HOOKS[scene.agent], add)


def in_subfolder(scene):
    scene.start = scene.path("src/x").parent


def only_in_project(scene):
    assert sandhost("uninstall", scene.agent).returncode == 0
    assert sandhost("install", scene.agent, "--project", cwd=scene.root).returncode == 0


def disabled_in_codex(scene):
    key = f"{scene.path(HOOKS['codex'])}:pre_tool_use:0:0"
    put("~/.codex/config.toml", {"hooks": {"state": {key: {"enabled": False}}}})(scene)


def disabled_in_copilot(scene):
    (hook,) = json.loads(scene.path(HOOKS["copilot"]).read_text())["hooks"]["preToolUse"]
    key = hashlib.sha256(f"preToolUse\0{json.dumps(hook, separators=(',', ':'))}".encode()).hexdigest()
    put("~/.copilot/settings.json", {"disabledHooks": ["another", key]})(scene)


def distrusted_by_codex(scene):
    put("~/.codex/config.toml", {"projects": {str(scene.root): {"trust_level": "untrusted"}}})(scene)


OFF, ON = {"disableAllHooks": True}, {"disableAllHooks": False}
CODEX_OFF = put(".codex/config.toml", {"features": {"hooks": False}})
GEMINI_OFF = {"hooksConfig": {"enabled": False}}
COMMENT = retyped(lambda text: "// mine\n" + text)
TRAILING_COMMA = retyped(lambda text: text.rstrip().removesuffix("}") + ",}")
BOM = retyped(lambda text: "\ufeff" + text)
NARROWED = _gate(lambda entries: entries[0].update(matcher="Edit"))
NO_COMMAND = {"hooks": [{"type": "command"}]}


class Setup(NamedTuple):
    agent: str
    name: str
    # What `doctor` must say when it fails. None where the hooks still run.
    words: str | None
    steps: tuple


def _table(agent, *rows):
    return [Setup(agent, name, words, tuple(steps)) for name, words, *steps in rows]


SETUPS = [
    *_table(
        "claude",
        ("off in the project", "disableAllHooks", put(".claude/settings.json", OFF)),
        ("off twice", "local.json", put(".claude/settings.json", OFF), put(".claude/settings.local.json", OFF)),
        ("on again locally", None, put(HOOKS["claude"], OFF), put(".claude/settings.local.json", ON)),
        ("off above", "local.json", put(".claude/settings.local.json", OFF), in_subfolder),
        ("off in an ignored file", None, retyped(lambda _: "//\n" + json.dumps(OFF), ".claude/settings.json")),
        ("managed only, in a project", None, put(".claude/settings.json", {"allowManagedHooksOnly": True})),
        ("bare", "CLAUDE_CODE_SIMPLE", put(HOOKS["claude"], {"env": {"CLAUDE_CODE_SIMPLE": "1"}})),
        ("safe mode", "CLAUDE_CODE_SAFE_MODE", put("~/.claude.json", {"env": {"CLAUDE_CODE_SAFE_MODE": "1"}})),
        ("bare, in a project", None, put(".claude/settings.json", {"env": {"CLAUDE_CODE_SIMPLE": "1"}})),
        ("narrowed", '"Edit"', NARROWED),
        ("not awaited", '"async"', _gate(lambda entries: entries[0]["hooks"][0].update({"async": True}))),
        ("a bad gate", "PreToolUse[1]", theirs("PreToolUse", NO_COMMAND)),
        ("a bad other hook", None, theirs("Stop", NO_COMMAND)),
        ("a wrong type", "permissions.allow", put(HOOKS["claude"], {"permissions": {"allow": "Bash"}})),
        ("a comment", "no comments", COMMENT),
        ("a trailing comma", "no trailing comma", TRAILING_COMMA),
        ("a BOM", None, BOM),
        ("project hooks", None, only_in_project),
        ("project hooks above", "does not read", only_in_project, in_subfolder),
    ),
    *_table(
        "codex",
        ("off above", "features.hooks", CODEX_OFF, in_subfolder),
        ("off by its old name", "codex_hooks", put(".codex/config.toml", {"features": {"codex_hooks": False}})),
        ("off in a distrusted project", None, CODEX_OFF, distrusted_by_codex),
        ("disabled by name", "pre_tool_use:0:0.enabled", disabled_in_codex),
        ("narrowed", '"Edit"', NARROWED),
        ("a bad other hook", "Stop[1]", theirs("Stop", NO_COMMAND)),
        ("an unknown key", "mine", put(HOOKS["codex"], {"mine": 1})),
        ("a comment", "no comments", COMMENT),
        ("a BOM", "byte order mark", BOM),
        ("project hooks above", None, only_in_project, in_subfolder),
    ),
    *_table(
        "gemini",
        ("off in the project", "hooksConfig.enabled", put(".gemini/settings.json", GEMINI_OFF)),
        (
            "on again",
            None,
            put(HOOKS["gemini"], GEMINI_OFF),
            put(".gemini/settings.json", {"hooksConfig": {"enabled": True}}),
        ),
        ("disabled by name", "disabled", put(".gemini/settings.json", {"hooksConfig": {"disabled": ["sandhost"]}})),
        ("another disabled", None, put(".gemini/settings.json", {"hooksConfig": {"disabled": ["lint"]}})),
        ("replaced", "by hooks in", put(".gemini/settings.json", {"hooks": None})),
        ("narrowed", '"Edit"', NARROWED),
        ("a comment", None, COMMENT),
        ("project hooks", None, only_in_project),
        ("project hooks above", "does not read", only_in_project, in_subfolder),
    ),
    *_table(
        "copilot",
        ("off above", "copilot/settings.json", put(".github/copilot/settings.json", OFF), in_subfolder),
        ("off in Claude's", ".claude/settings.json", put(".claude/settings.json", OFF)),
        ("off in the file", "sandhost.json", put(HOOKS["copilot"], OFF)),
        ("off below the root", None, put("src/.github/copilot/settings.json", OFF), in_subfolder),
        (
            "on again locally",
            None,
            put(".github/copilot/settings.json", OFF),
            put(".github/copilot/settings.local.json", ON),
        ),
        ("disabled by name", "disabledHooks", disabled_in_copilot),
        ("narrowed", '"Edit"', NARROWED),
        ("a bad gate", None, theirs("preToolUse", {"type": "command"})),
        ("an event that is no list", "hooks[", put(HOOKS["copilot"], {"hooks": {"notification": {}}})),
        ("a comment", "no comments", COMMENT),
        ("project hooks above", None, only_in_project, in_subfolder),
    ),
    *_table(
        "qwen",
        ("off in the project", "disableAllHooks", put(".qwen/settings.json", OFF)),
        ("a comment and a BOM", None, COMMENT, BOM),
        ("project hooks above", "does not read", only_in_project, in_subfolder),
    ),
    *_table(
        "pi",
        ("left out", "extensions in", put("~/.pi/agent/settings.json", {"extensions": ["!*.js"]})),
        ("left out by a project", None, put(".pi/settings.json", {"extensions": ["!*.js"]})),
        ("ignored", "to ignore", retyped(lambda _: "*.js\n", PI_IGNORES)),
        ("project hooks", None, only_in_project),
    ),
    *_table("opencode", ("project hooks above", None, only_in_project, in_subfolder)),
    *_table("cline", ("project hooks above", None, only_in_project, in_subfolder)),
]


def each_setup(first=lambda setup: ()):
    return [pytest.param(*first(setup), setup, id=f"{setup.agent}: {setup.name}") for setup in SETUPS]


def arrange(setup, home: Path, root: Path):
    scene = Scene(setup.agent, home, root)
    for step in setup.steps:
        step(scene)
    return scene


def failures(report):
    lines = [line for line in report.stdout.splitlines() if line.startswith("FAIL")]
    assert report.returncode == bool(lines), report.stdout + report.stderr
    return lines


def hook_report(agent, folder):
    """The lines of `doctor` on one agent's hooks. Its other checks take ten times as long."""
    with contextlib.chdir(folder):
        return [f"{each.level:4}  {each.text}" for each in check_hooks(Home.locate(), agent)]


def hook_failures(agent, folder):
    return [line for line in hook_report(agent, folder) if line.startswith("FAIL")]


def call_installed(agent, project, user, event=None, **changes):
    """Runs the hook that `install` wrote, as the user whose home is given, on a recorded shell call."""
    place = installations(agent, project)[0]
    event = event or SHELL_CALLS[agent].split("/")[1].split("-")[0]
    command = [place.path / event] if place.path.is_dir() else place.commands()[event]
    return send(command, recorded(SHELL_CALLS[agent], **changes), env={"PATH": "/usr/bin:/bin", "HOME": user}, cwd="/")
