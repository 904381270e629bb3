"""Wires the relay into an agent's settings, and takes it out again."""

import os
import shlex
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from sandhost.adapters.agents.dialect import Moment, On
from sandhost.adapters.agents.dialects import DIALECTS
from sandhost.errors import BadInput
from sandhost.files import read_text, replace_text
from sandhost.home import Home
from sandhost.jsonfile import edit_json, member
from sandhost.jsonio import Json, as_list, as_object, as_text, encode
from sandhost.relay import main as relay
from sandhost.relay.client import DEADLINE_SECONDS

# Longer than the relay's own deadline: an agent that gives up first lets the call through.
_TIMEOUT_SECONDS = DEADLINE_SECONDS + 10
# Codex allows no more on this event.
_END_TIMEOUT_SECONDS = 3
_MARK = "/sandhost/relay/main.py"


class Site(NamedTuple):
    """Where an agent keeps its hooks."""

    user: tuple[str, ...]
    project: str
    # Makes the settings entry from a command and its event. None where each event is a file of its own.
    entry: Callable[[str, On], Json] | None = None
    # A variable that moves the first folder of `user`, and whether it names that folder or its parent.
    moved_by: tuple[str, str] | None = None
    versioned: bool = False
    # What the user must still do, or should know.
    advice: str = ""


def _seconds(on: On) -> int:
    return _END_TIMEOUT_SECONDS if on.moment is Moment.END else _TIMEOUT_SECONDS


def _claude_entry(command: str, on: On) -> Json:
    fail_closed = {"onFailure": "block"} if on.moment.is_gate else {}
    return {"hooks": [{"type": "command", "command": command, "timeout": _seconds(on), **fail_closed}]}


def _gemini_entry(command: str, on: On) -> Json:
    return {"hooks": [{"type": "command", "name": "sandhost", "command": command, "timeout": 1000 * _seconds(on)}]}


def _copilot_entry(command: str, on: On) -> Json:
    return {"type": "command", "bash": command, "timeoutSec": _seconds(on)}


def _cursor_entry(command: str, on: On) -> Json:
    return {"command": command, "timeout": _seconds(on), **({"failClosed": True} if on.moment.is_gate else {})}


_ENDS_THE_RUN = "A refusal ends the whole run there; `sandhost log` has the reason."
SITES = {
    # Sypha's manual names the first folder. The Cline release that it matches documents that one and reads the second.
    "sypha": Site(
        ("Documents/Sypha/Rules/Hooks", "Documents/Sypha/Hooks"),
        ".sypharules/hooks",
        advice=f'Tick "Enable Hooks" in Sypha\'s settings, under Feature. {_ENDS_THE_RUN}',
    ),
    "cline": Site(("Documents/Cline/Hooks",), ".clinerules/hooks", advice=_ENDS_THE_RUN),
    "claude": Site(
        (".claude/settings.json",),
        ".claude/settings.json",
        _claude_entry,
        ("CLAUDE_CONFIG_DIR", ""),
        advice="A Claude Code session that was open during the install needs a restart.",
    ),
    "codex": Site(
        (".codex/hooks.json",),
        ".codex/hooks.json",
        _claude_entry,
        ("CODEX_HOME", ""),
        advice="Open /hooks in Codex and trust the new hooks. Until you do, Codex skips them without a warning.",
    ),
    "gemini": Site(
        (".gemini/settings.json",),
        ".gemini/settings.json",
        _gemini_entry,
        ("GEMINI_CLI_HOME", ".gemini"),
        advice="Gemini runs no tool hooks when it is started with --acp.",
    ),
    "copilot": Site(
        (".copilot/hooks/sandhost.json",),
        ".github/hooks/sandhost.json",
        _copilot_entry,
        ("COPILOT_HOME", ""),
        versioned=True,
        advice="Copilot runs a project's hooks only in a trusted folder.",
    ),
    "cursor": Site(
        (".cursor/hooks.json",),
        ".cursor/hooks.json",
        _cursor_entry,
        versioned=True,
        advice="Cursor runs a project's hooks only in a trusted workspace.",
    ),
}


class Installation(NamedTuple):
    """One settings file, or one folder of hook files."""

    agent: str
    path: Path
    # Tells apart the installations that an agent may run for one event.
    scope: str

    @property
    def _site(self) -> Site:
        return SITES[self.agent]

    def _command(self, home: Home, event: str) -> str:
        script = os.path.abspath(relay.__file__)
        arguments = [str(home.settings), str(home.data), self.agent, event, self.scope]
        return shlex.join([sys.executable, "-I", "-S", script, *arguments])

    def _events(self) -> dict[str, On]:
        return {name: on for name, on in DIALECTS[self.agent].events.items() if on.installed}

    def commands(self) -> dict[str, str]:
        """By event: the shell command that the agent would run for sandhost."""
        if self._site.entry is None:
            return {file.name: shlex.quote(str(file)) for file in self._hook_files() if _is_our_file(file)}
        with edit_json(self.path) as file:
            events = as_object(file.document.get("hooks")).items()
            return {name: command for name, entries in events for command in _commands(entries) if _MARK in command}

    def check(self) -> None:
        """Raises `BadInput` if installing would overwrite a file that is not sandhost's."""
        for file in self._hook_files() if self._site.entry is None else ():
            if not _is_our_file(file):
                raise BadInput(
                    f"{file} is another hook, and {self.agent} runs one file per event; nothing was changed."
                    " Move it away, or install sandhost in the other scope (with or without --project)"
                )

    def install(self, home: Home) -> bool:
        """Returns whether anything changed."""
        if self._site.entry is None:
            return any([self._write_hook_file(home, name, on) for name, on in self._events().items()])  # noqa: C419
        with edit_json(self.path) as file:
            if self._site.versioned:
                file.document.setdefault("version", 1)
            hooks = member(file.document, "hooks", dict)
            for name, on in self._events().items():
                # If sandhost is deleted, an exit code of 2 on the turn's end would keep the agent working for ever.
                entry = self._site.entry(self._command(home, name) + ("" if on.moment.is_gate else " || true"), on)
                entries = member(hooks, name, list)
                if entry not in entries or len(_without_ours(entries)) != len(entries) - 1:
                    hooks[name] = [*_without_ours(entries), entry]
        return file.changed

    def uninstall(self) -> bool:
        if self._site.entry is None:
            ours = [file for file in self._hook_files() if _is_our_file(file)]
            for path in ours:
                path.unlink()
            return bool(ours)
        with edit_json(self.path) as file:
            hooks = as_object(file.document.get("hooks"))
            for name in [name for name, entries in hooks.items() if _MARK in "".join(_commands(entries))]:
                hooks[name] = _without_ours(hooks[name])
                if not hooks[name]:
                    del hooks[name]
                if not hooks:
                    del file.document["hooks"]
        if file.changed and file.document.keys() <= {"version"} and not self.path.is_symlink():
            self.path.unlink()
        return file.changed

    def _hook_files(self) -> list[Path]:
        return [self.path / name for name in self._events() if os.path.lexists(self.path / name)]

    def _write_hook_file(self, home: Home, event: str, on: On) -> bool:
        # These agents ignore exit codes and links, and Cline swaps a Python shebang for its own.
        gone = "sandhost is no longer where it was installed. Run `sandhost install` again, or delete this hook."
        answer = encode({"cancel": True, "errorMessage": gone} if on.moment.is_gate else on.neutral).decode()
        text = (
            "#!/bin/sh\n"
            f"# Written by `sandhost install {self.agent}`.\n"
            f"[ -x {shlex.quote(sys.executable)} ] && [ -r {shlex.quote(os.path.abspath(relay.__file__))} ] &&\n"
            f"  exec {self._command(home, event)}\n"
            f"echo {shlex.quote(answer)}\n"
        )
        path = self.path / event
        if path.exists() and read_text(path) == text and os.access(path, os.X_OK):
            return False
        replace_text(path, text, new_mode=0o755)
        path.chmod(0o755)
        return True


def installations(agent: str, project: Path | None) -> list[Installation]:
    site = SITES[agent]
    if project:
        return [Installation(agent, project / site.project, "project")]
    paths = [Path.home() / place for place in site.user]
    if site.moved_by and (moved := os.environ.get(site.moved_by[0])):
        paths = [Path(moved).expanduser().joinpath(site.moved_by[1], *Path(place).parts[1:]) for place in site.user]
    return [Installation(agent, path, "user" + "+" * index) for index, path in enumerate(paths)]


def _is_our_file(path: Path) -> bool:
    try:
        text = read_text(path)
    except BadInput:
        return False
    return "# Written by `sandhost install" in text and _MARK in text


def _commands(entries: Any) -> Iterator[str]:
    for entry in map(as_object, as_list(entries)):
        yield as_text(entry.get("command") or entry.get("bash"))
        yield from _commands(entry.get("hooks"))


def _without_ours(entries: list[Any]) -> list[Any]:
    """Also where the user has put other hooks in the same group."""
    kept = []
    for entry in entries:
        if _MARK not in "".join(_commands([entry])):
            kept.append(entry)
        elif others := _without_ours(as_list(entry.get("hooks"))):
            kept.append(entry | {"hooks": others})
    return kept
