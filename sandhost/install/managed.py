"""Hooks in an agent's administrator layer, which serve every user of the machine. Standard library only."""

import contextlib
import secrets
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

from sandhost.adapters.agents.dialect import Moment, On
from sandhost.errors import BadInput
from sandhost.home import Home
from sandhost.install.admin_layers import ADMIN_LAYERS, AdminLayer, usual_path
from sandhost.install.hook_files import Installation, PluginInstallation
from sandhost.install.ownership import readable_by_all
from sandhost.install.sites import SITES, Site
from sandhost.install.toml_settings import edit_toml, read_toml
from sandhost.library.agents import LAYOUTS
from sandhost.relay.client import MANAGED
from sandhost.util.files import replace_text
from sandhost.util.jsonfile import LENIENT, JsonFile, Syntax, dig, edit_json, member, read_json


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
        editing = edit_toml(self.path) if self._is_toml else edit_json(self.path, syntax)
        with readable_by_all(self.path), editing as file:
            yield file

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

    def install(self, home: Home) -> bool:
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


class ManagedPlugin(PluginInstallation):
    """OpenCode's, which loads the plugins that the administrator's settings list."""

    @property
    def settings(self) -> Path:
        return self.path.with_name("opencode.json")

    def commands(self) -> dict[str, str]:
        listed = dig(read_json(self.settings, LENIENT), "plugin")
        return super().commands() if isinstance(listed, list) and self.path.as_uri() in listed else {}

    def install(self, home: Home) -> bool:
        self.check()
        with readable_by_all(self.settings), edit_json(self.settings, LENIENT) as file, readable_by_all(self.path):
            if self.path.as_uri() not in (listed := member(file.document, "plugin", list)):
                listed.append(self.path.as_uri())
            changed = super().install(home)
        return changed or file.changed

    def uninstall(self) -> bool:
        with edit_json(self.settings, LENIENT) as file:
            if self.path.as_uri() in (listed := member(dict(file.document), "plugin", list)):
                listed.remove(self.path.as_uri())
                if not listed:
                    del file.document["plugin"]
        if file.changed and not (file.document or file.has_comments):
            self.settings.unlink()
        return super().uninstall() or file.changed


def managed_installations(agent: str) -> list[Installation]:
    """The one that the agent would read in this environment, if it has such a layer."""
    if agent not in ADMIN_LAYERS:
        return []
    # A variable that moves the file does so on macOS too.
    linux = ADMIN_LAYERS[agent].linux
    moved = LAYOUTS[agent].locate(linux)
    kind = ManagedPlugin if SITES[agent].is_plugin else ManagedInstallation
    return [kind(agent, usual_path(agent) if moved == Path(linux) else moved, MANAGED)]


def is_installed(place: Installation) -> bool:
    try:
        return bool(place.commands())
    except BadInput:
        return False


def is_machine_managed() -> bool:
    return any(is_installed(place) for agent in ADMIN_LAYERS for place in managed_installations(agent))
