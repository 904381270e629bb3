"""The shell commands through which an agent reaches the relay. Standard library only.

A user's and an administrator's hooks name the relay. A project's get committed, so they name only a launcher in the
user's home, and have no objection on a machine that lacks it.
"""

import json
import os
import re
import shlex
import sys
from pathlib import Path
from typing import NamedTuple

from sandhost.adapters.agents.dialect import Template, gate_refusal
from sandhost.adapters.agents.dialects import DIALECTS
from sandhost.errors import BadInput
from sandhost.home import Home
from sandhost.library.agents import LAUNCHERS
from sandhost.relay import main
from sandhost.relay.client import CHOSEN_FOLDERS, WAITS, users_folders, usual_folders
from sandhost.util.files import read_text, replace_text

_SCRIPT = "/sandhost/relay/main.py"
_WRITTEN_BY = "Written by `sandhost install"
_PROJECT = "# Project: "
# Stands in an administrator's lines.
EACH_USERS_HOME = Home(Path("-"), Path("-"))


def is_ours(command: str) -> bool:
    return _SCRIPT in command or LAUNCHERS in command


def waits(command: str) -> bool:
    """Whether a line in a settings file waits for tasks. Those of earlier releases do not."""
    return re.search(rf" {WAITS}(?:$|;| \|\| true$)", command) is not None


def is_written_for(command: str, agent: str, event: str) -> bool:
    """Not so of a line that was copied from the settings of another agent, or from another event."""
    return f"{agent} {event} " in command or f"{agent} {event};" in command


def _waiting(agent: str, event: str, may_wait: bool) -> str:
    return f" {WAITS}" if may_wait and DIALECTS[agent].events[event].moment.waits_for_tasks else ""


def _echo(answer: Template) -> str:
    return f"echo {shlex.quote(json.dumps(answer, separators=(',', ':')))}"


def _script(agent: str, *lines: str) -> str:
    return "\n".join(["#!/bin/sh", f"# {_WRITTEN_BY} {agent}`.", *lines, ""])


def read_own_file(path: Path) -> str:
    """Empty unless sandhost wrote it."""
    try:
        text = read_text(path)
    except BadInput:
        return ""
    return text if _WRITTEN_BY in text else ""


def is_empty(path: Path) -> bool:
    """As a crash or a full disk can leave a file. Whoever wrote it, nothing is lost by replacing it."""
    return path.is_file() and path.stat().st_size == 0


def read_script(path: Path) -> str:
    return text if is_ours(text := read_own_file(path)) else ""


def write_script(path: Path, text: str) -> bool:
    """Returns whether anything changed."""
    if read_script(path) == text and os.access(path, os.X_OK) and not path.is_symlink():
        return False
    # Cline ignores a link.
    if path.is_symlink():
        path.unlink()
    replace_text(path, text, new_mode=0o755)
    path.chmod(0o755)
    return True


class Relay(NamedTuple):
    """One copy of sandhost, and the home that it is to use."""

    python: str
    script: str
    home: Home

    @classmethod
    def of(cls, home: Home) -> "Relay":
        relay = cls(sys.executable, os.path.abspath(main.__file__), home)
        for path in (relay.python, relay.script, *map(str, home)):
            if re.search("[\ud800-\udfff]", path):
                raise BadInput(f"{path}: an agent's settings cannot name a path that is not UTF-8")
        return relay

    @classmethod
    def named_in(cls, text: str) -> "Relay | None":
        """`text` is a command or a script."""
        try:
            words = shlex.split(text, comments=True)
            start = words.index("-I")
            python, _, _, script, settings, data = words[start - 1 : start + 5]
        except ValueError:
            return None
        return cls(python, script, Home(Path(settings), Path(data)))

    @property
    def home_here(self) -> Home:
        """The home that it uses for this user."""
        return Home(*map(Path, users_folders(str(Path.home())))) if self.home == EACH_USERS_HOME else self.home

    def uses(self, home: Home) -> bool:
        return [*map(os.path.realpath, self.home_here)] == [*map(os.path.realpath, home)]

    def _start(self, agent: str) -> str:
        return shlex.join([self.python, "-I", "-S", self.script, *map(str, self.home), agent])

    def if_present(self, agent: str, event_and_scope: str) -> str:
        present = f"[ -x {shlex.quote(self.python)} ] && [ -r {shlex.quote(self.script)} ]"
        return f"{present} &&\n  exec {self._start(agent)} {event_and_scope}"

    def command(self, agent: str, event: str, scope: str, may_wait: bool) -> str:
        on = DIALECTS[agent].events[event]
        # If sandhost is deleted, an exit code of 2 on the turn's end would keep the agent working for ever.
        tail = "" if on.moment.is_gate or (on.withhold and may_wait) else " || true"
        return f"{self._start(agent)} {event} {scope}{_waiting(agent, event, may_wait)}{tail}"

    def hook_file(self, agent: str, event: str, scope: str) -> str:
        # The agents that run these ignore exit codes, and Cline swaps a Python shebang for its own.
        gone = "sandhost is no longer where it was installed. Run `sandhost install` again, or delete this hook."
        return _script(
            agent, self.if_present(agent, f"{event} {scope}"), _echo(gate_refusal(DIALECTS[agent], event, gone))
        )


def choose_home(home: Home) -> None:
    """Has an administrator's hooks use `home` for this user."""
    path, folders = Path.home() / CHOSEN_FOLDERS, [*map(str, home)]
    if folders == usual_folders(str(Path.home())):
        path.unlink(missing_ok=True)
    else:
        replace_text(path, "\n".join([*folders, ""]))


def portable_command(agent: str, event: str, may_wait: bool) -> str:
    # It has no variables, so that fish can run it too. An event that is left unread counts as a failed hook.
    launcher, neutral = f"~/{LAUNCHERS}/{agent}", DIALECTS[agent].events[event].neutral
    arguments = event + _waiting(agent, event, may_wait)
    return f"test -e {launcher} && exec /bin/sh {launcher} {arguments}; cat >/dev/null; {_echo(neutral)}"


def portable_hook_file(agent: str, event: str) -> str:
    return _script(agent, portable_command(agent, event, may_wait=False))


class Launcher:
    """Serves all of a user's projects for one agent, and lists them, so that the last to go takes it along."""

    def __init__(self, agent: str) -> None:
        self._agent = agent
        self.path = Path.home() / LAUNCHERS / agent
        self._text = read_script(self.path)
        self.relay = Relay.named_in(self._text)
        self._projects = set(re.findall(f"^{_PROJECT}.*", self._text, re.MULTILINE))

    def add(self, project: Path, relay: Relay) -> bool:
        dialect = DIALECTS[self._agent]
        gone = f"sandhost is no longer where it was installed. Run `sandhost install` again, or delete {self.path}."
        answers = [f"  {event}) {_echo(gate_refusal(dialect, event, gone))} ;;" for event in dialect.events]
        projects = sorted(self._projects | {_label(project)})
        start = relay.if_present(self._agent, '"$1" project "$2"')
        text = _script(self._agent, *projects, start, "cat >/dev/null", 'case "$1" in', *answers, "esac")
        return write_script(self.path, text)

    def remove(self, project: Path) -> None:
        if self._projects == {_label(project)}:
            self.path.unlink()
        elif _label(project) in self._projects:
            write_script(self.path, self._text.replace(_label(project) + "\n", ""))


def _label(project: Path) -> str:
    return _PROJECT + json.dumps(str(project.resolve()))
