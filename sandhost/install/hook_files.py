"""Wires the relay into an agent's settings, and takes it out again. Standard library only."""

import os
from collections.abc import Iterator
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, NamedTuple

from sandhost.adapters.agents.dialect import On
from sandhost.adapters.agents.dialects import DIALECTS
from sandhost.errors import BadInput
from sandhost.home import Home
from sandhost.install import plugins
from sandhost.install.hooklines import (
    Launcher,
    Relay,
    is_empty,
    is_ours,
    portable_command,
    portable_hook_file,
    read_own_file,
    read_script,
    write_script,
)
from sandhost.install.sites import SITES, Site
from sandhost.library.agents import LAYOUTS
from sandhost.util.jsonfile import LENIENT, JsonFile, Syntax, dig, edit_json, member, read_json


class Handler(NamedTuple):
    """One of sandhost's hooks, as it stands in a settings file."""

    event: str
    # The element of the event's list. Where that is a group of hooks, `fields` is one of them.
    entry: dict[str, Any]
    fields: dict[str, Any]
    position: tuple[int, int]

    @property
    def command(self) -> str:
        return _command(self.fields)


class Installation(NamedTuple):
    """One settings file, or one folder of hook files."""

    agent: str
    path: Path
    # Tells apart the installations that an agent may run for one event.
    scope: str
    project: Path | None = None

    @property
    def site(self) -> Site:
        return SITES[self.agent]

    @property
    def events(self) -> dict[str, On]:
        return {name: on for name, on in DIALECTS[self.agent].events.items() if on.installed}

    @property
    def adds_cline_plugin(self) -> bool:
        return self.agent == "cline" and not self.project

    def read(self, syntax: Syntax) -> dict[str, Any]:
        return read_json(self.path, syntax)

    def edit(self, syntax: Syntax) -> AbstractContextManager[JsonFile]:
        return edit_json(self.path, syntax)

    def handlers(self) -> list[Handler]:
        return list(_handlers(self.read(LENIENT))) if self.site.entry else []

    def commands(self) -> dict[str, str]:
        """By event: the shell code that the agent would run for sandhost."""
        if self.site.entry is None:
            return {file.name: text for file in self._hook_files() if (text := read_script(file))}
        return {handler.event: handler.command for handler in self.handlers()}

    def every_command(self) -> list[tuple[str, str]]:
        """Each with its event. An event has several if the settings of two machines were merged."""
        return [(handler.event, handler.command) for handler in self.handlers()] or list(self.commands().items())

    def relays(self) -> set[Relay]:
        """Those that its hooks lead to."""
        found = (Relay.named_in(command) or Launcher(self.agent).relay for _, command in self.every_command())
        return set(filter(None, found))

    def command_for(self, event: str, relay: Relay | None, may_wait: bool = True) -> str:
        """Without a relay, the command that names nothing of this machine."""
        agent, scope = self.agent, self.scope
        # The agents that run a file for each event have fixed time-outs.
        if self.site.entry is None:
            return relay.hook_file(agent, event, scope) if relay else portable_hook_file(agent, event)
        return relay.command(agent, event, scope, may_wait) if relay else portable_command(agent, event, may_wait)

    def check(self) -> None:
        """Raises `BadInput` if installing would overwrite a file that is not sandhost's."""
        if self.adds_cline_plugin:
            plugins.check_free(plugins.cline_plugin())
        for file in self._hook_files() if self.site.entry is None else ():
            if not (read_script(file) or is_empty(file)):
                raise BadInput(
                    f"{file} is another hook, and {self.agent} runs one file per event; nothing was changed."
                    " Move it away, or install sandhost in the other scope (with or without --project)"
                )

    def install(self, home: Home) -> bool:
        """Returns whether anything changed."""
        relay = Relay.of(home)
        changed = self._write({name: self.command_for(name, None if self.project else relay) for name in self.events})
        if self.adds_cline_plugin:
            changed |= plugins.write_plugin(plugins.cline_plugin(), plugins.plugin_text(self.agent, self.scope, relay))
        return bool(self.project and Launcher(self.agent).add(self.project, relay)) or changed

    def _write(self, commands: dict[str, str]) -> bool:
        if self.site.entry is None:
            return any([write_script(self.path / name, text) for name, text in commands.items()])  # noqa: C419
        with self.edit(self.site.syntax) as file:
            if self.site.versioned:
                file.document.setdefault("version", 1)
            hooks = member(file.document, "hooks", dict)
            for name, on in self.events.items():
                entry, entries = self.site.entry(commands[name], on), member(hooks, name, list)
                others = _without_ours(entries)
                if entry not in entries or len(others) != len(entries) - 1:
                    # In its old place, because Codex keeps its trust in the other hooks by their places.
                    place = min((i for i, each in enumerate(entries) if not _without_ours([each])), default=len(others))
                    hooks[name] = [*others[:place], entry, *others[place:]]
        return file.changed

    def uninstall(self) -> bool:
        changed = self._remove_entries() if self.site.entry else self._remove_files()
        if self.adds_cline_plugin:
            changed |= plugins.remove_plugin(plugins.cline_plugin())
        if self.project:
            Launcher(self.agent).remove(self.project)
        return changed

    def _remove_files(self) -> bool:
        ours = self.commands()
        for name in ours:
            (self.path / name).unlink()
        return bool(ours)

    def _remove_entries(self) -> bool:
        with self.edit(LENIENT) as file:
            for name in {handler.event for handler in _handlers(file.document)}:
                hooks = file.document["hooks"]
                hooks[name] = _without_ours(hooks[name])
                if not hooks[name]:
                    del hooks[name]
                if not hooks:
                    del file.document["hooks"]
        if file.changed and file.document.keys() <= {"version"} and not (file.has_comments or self.path.is_symlink()):
            self.path.unlink()
        return file.changed

    def _hook_files(self) -> list[Path]:
        return [self.path / name for name in self.events if os.path.lexists(self.path / name)]


class PluginInstallation(Installation):
    """One JavaScript file. A project's only loads the plugin that is beside the launcher."""

    @property
    def plugin(self) -> Path:
        return plugins.loaded_by_projects(self.agent) if self.project else self.path

    def commands(self) -> dict[str, str]:
        """By event: shell code that takes the way on which the plugin starts the host."""
        relay = None if self.project else plugins.relay_of(self.path)
        return {name: self.command_for(name, relay) for name in self.events} if read_own_file(self.path) else {}

    def relays(self) -> set[Relay]:
        return set(filter(None, [plugins.relay_of(self.plugin)]))

    def command_for(self, event: str, relay: Relay | None, may_wait: bool = True) -> str:
        agent = self.agent
        return relay.command(agent, event, self.scope, may_wait) if relay else portable_command(agent, event, may_wait)

    def check(self) -> None:
        plugins.check_free(self.path)

    def install(self, home: Home) -> bool:
        relay = Relay.of(home)
        changed = plugins.write_plugin(self.plugin, plugins.plugin_text(self.agent, self.scope, relay))
        if self.project:
            changed |= plugins.write_plugin(self.path, plugins.loader_text(self.agent))
            changed |= Launcher(self.agent).add(self.project, relay)
        return changed

    def uninstall(self) -> bool:
        changed = plugins.remove_plugin(self.path)
        if self.project:
            (launcher := Launcher(self.agent)).remove(self.project)
            if not launcher.path.exists():
                plugins.remove_plugin(self.plugin)
        return changed


def installations(agent: str, project: Path | None) -> list[Installation]:
    layout, kind = LAYOUTS[agent], PluginInstallation if SITES[agent].is_plugin else Installation
    if project:
        return [kind(agent, project / str(layout.project_hooks), "project", project)]
    paths = map(layout.locate, layout.user_hooks)
    # Sypha has two folders, and each needs a scope of its own.
    return [kind(agent, path, "user" + "+" * index) for index, path in enumerate(paths)]


def _command(fields: object) -> str:
    return str(dig(fields, "command") or dig(fields, "bash"))


def _group(entry: object) -> list[Any]:
    inner = dig(entry, "hooks")
    return inner if isinstance(inner, list) else [entry]


def _handlers(document: dict[str, Any]) -> Iterator[Handler]:
    hooks = document.get("hooks")
    for event, entries in hooks.items() if isinstance(hooks, dict) else ():
        for outer, entry in enumerate(entries if isinstance(entries, list) else ()):
            for inner, fields in enumerate(_group(entry)):
                if is_ours(_command(fields)):
                    yield Handler(event, entry, fields, (outer, inner))


def _without_ours(entries: list[Any]) -> list[Any]:
    """Also where the user has put other hooks in the same group."""
    kept = []
    for entry in entries:
        others = [fields for fields in _group(entry) if not is_ours(_command(fields))]
        if len(others) == len(_group(entry)):
            kept.append(entry)
        elif others:
            kept.append(entry | {"hooks": others})
    return kept
