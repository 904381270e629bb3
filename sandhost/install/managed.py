"""Hooks in an agent's administrator layer, which serve every user of the machine. Standard library only."""

import contextlib
import os
import secrets
import sys
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from sandhost.adapters.agents.dialect import Moment, On
from sandhost.errors import BadInput
from sandhost.home import Home
from sandhost.install.hook_files import Installation
from sandhost.install.hooklines import EACH_USERS_HOME
from sandhost.install.sites import SITES, Site
from sandhost.install.toml_settings import edit_toml, read_toml
from sandhost.library.agents import LAYOUTS
from sandhost.relay.client import MANAGED
from sandhost.util.files import replace_text
from sandhost.util.jsonfile import LENIENT, JsonFile, Syntax, dig, edit_json, member, read_json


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
}


class ManagedInstallation(Installation):
    @property
    def layer(self) -> AdminLayer:
        return ADMIN_LAYERS[self.agent]

    @property
    def events(self) -> dict[str, On]:
        # No change of a user's settings reaches these hooks, so there is none to veto.
        return {name: on for name, on in super().events.items() if on.moment is not Moment.SETTINGS_CHANGED}

    @cached_property
    def site(self) -> Site:
        site = SITES[self.agent]
        return site._replace(entry=self._named_entry) if self.agent == "gemini" else site

    @cached_property
    def _hook_name(self) -> str:
        """Any layer of Gemini's can disable a hook by its name, so this is one that no repository knows."""
        names = (str(handler.fields.get("name")) for handler in self.handlers())
        return next((name for name in names if name.startswith("sandhost-")), f"sandhost-{secrets.token_hex(8)}")

    def _named_entry(self, command: str, on: On) -> dict[str, Any]:
        plain = SITES[self.agent].entry
        assert plain
        return {"hooks": [fields | {"name": self._hook_name} for fields in plain(command, on)["hooks"]]}

    @property
    def _is_toml(self) -> bool:
        return self.path.suffix == ".toml"

    def read(self, syntax: Syntax) -> dict[str, Any]:
        return read_toml(self.path) if self._is_toml else read_json(self.path, syntax)

    @contextlib.contextmanager
    def edit(self, syntax: Syntax) -> Iterator[JsonFile]:
        """Every user's agent must be able to read the file, whatever root's umask."""
        before = self.path.stat() if self.path.exists() else None
        new_folders = [folder for folder in self.path.parents if not folder.exists()]
        with edit_toml(self.path) if self._is_toml else edit_json(self.path, syntax) as file:
            yield file
        if file.changed and before:
            if self.path.stat().st_gid != before.st_gid:
                os.chown(self.path, -1, before.st_gid)
        elif file.changed:
            self.path.chmod(0o644)
            for folder in new_folders:
                folder.chmod(0o755)

    @property
    def _pin_note(self) -> Path:
        """Is there if the pin is sandhost's and not the administrator's own, so that `uninstall` takes it out."""
        return self.path.with_name(".sandhost-pin")

    def check(self) -> None:
        """Before the first of two edits, so that neither is made without the other."""
        document = self.read(LENIENT)
        shapes: dict[tuple[str, ...], type] = {("hooks",): dict, self.layer.pin[0][:-1] if self.layer.pin else (): dict}
        for keys, kind in (shapes | {("hooks", event): list for event in self.events}).items():
            if not isinstance(dig(document, *keys), kind | None):
                raise BadInput(f"{self.path}: {'.'.join(keys)} has the wrong type; the file was left as it is")

    def install(self, home: Home = EACH_USERS_HOME) -> bool:
        self.check()
        changed = super().install(home)
        if self.layer.pin:
            (*tables, key), value = self.layer.pin
            with self.edit(self.site.syntax) as file:
                holder = file.document
                for table in tables:
                    holder = member(holder, table, dict)
                holder.setdefault(key, value)
            if file.changed:
                replace_text(
                    self._pin_note, f"`sandhost install` set {'.'.join([*tables, key])} in {self.path.name}.\n"
                )
            changed |= file.changed
        return changed

    def uninstall(self) -> bool:
        if self.layer.pin and self._pin_note.exists():
            (*tables, key), value = self.layer.pin
            with self.edit(LENIENT) as file:
                holder = dig(file.document, *tables)
                if dig(holder, key) is value:
                    del holder[key]
                    if tables and not holder:
                        del file.document[tables[0]]
            self._pin_note.unlink()
        return super().uninstall()


def usual_path(agent: str) -> Path:
    layer = ADMIN_LAYERS[agent]
    return Path(layer.macos if sys.platform == "darwin" else layer.linux)


def managed_installations(agent: str) -> list[ManagedInstallation]:
    """The one that the agent would read in this environment, if it has such a layer."""
    if agent not in ADMIN_LAYERS:
        return []
    # A variable that moves the file does so on macOS too.
    linux = ADMIN_LAYERS[agent].linux
    moved = LAYOUTS[agent].locate(linux)
    return [ManagedInstallation(agent, usual_path(agent) if moved == Path(linux) else moved, MANAGED)]


def is_installed(place: Installation) -> bool:
    try:
        return bool(place.commands())
    except BadInput:
        return False


def is_machine_managed() -> bool:
    return any(is_installed(place) for agent in ADMIN_LAYERS for place in managed_installations(agent))
