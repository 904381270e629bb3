"""The policies, settings and tasks of one folder, as a session that started there would have them. For commands."""

import os
from collections.abc import Iterator
from typing import Any, NamedTuple

from sandhost.config.entry import Entry, PolicyFinder
from sandhost.config.finders import InstalledFinder
from sandhost.config.folder import ConfigWarning
from sandhost.config.layers import origins, tables_for
from sandhost.config.parse import read_config
from sandhost.config.projects import find_projects, is_project_name
from sandhost.config.schema import Config
from sandhost.config.toml import toml_key
from sandhost.home import Home, hydra_policy_file
from sandhost.policies.project import ProjectFinder
from sandhost.policies.project_settings import ProjectSettings
from sandhost.util.repository import project_root


class InForce(NamedTuple):
    """A setting, or one place's part of a list."""

    # None for a task.
    policy: str | None
    key: str
    value: Any
    source: str


class Here:
    def __init__(self, home: Home, config: Config | None = None, folder: str | None = None) -> None:
        """By default, the current folder. Raises `BadInput` if the person's config does not load."""
        folder = os.path.realpath(folder or os.getcwd())
        self.home = home
        self.config = config or read_config(home.config)
        self.root = project_root(folder, os.path.expanduser("~"))
        self.users = InstalledFinder(home, hydra_policy_file())
        self.projects = [ProjectFinder(home, root, self.config) for root in find_projects(home, [folder])]
        main = next((project for project in self.projects if project.root == self.root), None)
        self.settings = ProjectSettings(self.users, self.config, self.root, main)
        self.tasks = self.settings.tasks

    def entries(self) -> dict[str, Entry]:
        """Enabled or not. Raises `Incomplete`."""
        self.users.entries(self.config)
        return self.listed()

    def listed(self) -> dict[str, Entry]:
        """Those that can be listed."""
        entries = {entry.name: entry for entry in self.users.adjustable(self.config)} | self.settings.changed
        for project in self.projects:
            entries |= project.entries() | {entry.name: entry for entry in project.active(self.config)}
        return entries

    def warnings(self) -> list[ConfigWarning]:
        finders: list[PolicyFinder] = [self.users, *self.projects, self.settings]
        return [warning for finder in finders for warning in finder.warnings(self.config)]

    def in_force(self, entry: Entry, digest: str | None) -> Iterator[InForce]:
        """`digest` is that of its code, without which no grant to particular code counts."""
        general = () if is_project_name(entry.name) else tables_for(entry.name, [self.config.written])
        tables = []
        for table in (*general, *entry.tables):
            holds = entry.accepts(table.keys.get("granted_to"), digest)
            keys = {key: value for key, value in table.keys.items() if key != "granted_to"}
            if not (holds and keys.get("grants")):
                keys.pop("grants", None)
            tables.append(table._replace(keys=keys))
        for path, value, source in origins(tables):
            yield InForce(entry.name, ".".join(map(toml_key, path)), value, source)

    def tasks_in_force(self) -> list[InForce]:
        sources = {name: layer.source for layer in self.settings.layers for name in layer.tasks}
        return [
            InForce(None, f"tasks.{toml_key(name)}", list(task.command), sources[name])
            for name, task in sorted(self.tasks.items())
        ]
