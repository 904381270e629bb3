"""The policies that come with a repository: those in `.sandhost/policies/`, and the packs that it pins."""

import os
import shlex
from collections.abc import Callable, Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

import msgspec

from sandhost.config.entry import Entry, PolicyFinder, Table
from sandhost.config.finders import InstalledFinder
from sandhost.config.folder import ConfigWarning, policy_files, strays
from sandhost.config.layers import private_layers, tables_for, with_tables
from sandhost.config.projects import (
    MOST_POLICIES,
    PROJECT_CONFIG,
    PROJECT_FOLDER,
    PROJECT_LOCK,
    is_own_regular_file,
)
from sandhost.config.repository import own_text, read_repository_files
from sandhost.config.schema import Config, Layer, PolicySettings
from sandhost.config.trust import FREE_KEYS, TrustStore
from sandhost.errors import BadInput
from sandhost.home import Home, hydra_policy_file
from sandhost.policies.project_trust import ProjectTrust
from sandhost.util.repository import project_root

WORKER_MEMORY_MIB = 32
# The source of what trust itself grants.
BY_TRUST = "sandhost trust"

# Enabled or not: few enough to check on every call, whatever the repository holds.
_MOST_FILES = 128


class ProjectFinder(PolicyFinder):
    """One project's, as they are at one moment. Making one only lists the folder."""

    def __init__(self, home: Home, root: str, config: Config) -> None:
        self.root = root
        # Stands in for a damaged `.sandhost/config.toml`.
        self.last_good_text: str | None = None
        self.read_config: Callable[[Path], str | None] = own_text
        self._home = home
        self._config = config
        self._store = TrustStore(home)
        self._folder = Path(root, PROJECT_FOLDER)
        self.config_path = Path(root, PROJECT_CONFIG)
        self._files: list[Path] = []
        self._list()

    def _list(self) -> None:
        self._listing_problem: str | None = None
        before = self._files
        try:
            self._files = policy_files(self._folder)[:_MOST_FILES]
        except BadInput as error:
            self._files = []
            self._listing_problem = None if self._folder.parent.is_file() else str(error)
        if self._files != before:
            self.__dict__.pop("trust", None)

    def files(self) -> list[Path]:
        settings = [self.config_path, Path(self.root, PROJECT_LOCK), self._store.folder]
        return [*self._files, self._folder, self._folder.parent, *settings]

    def listed_by(self, policy: Path) -> Path | None:
        return policy if policy.parent == self._folder else None

    def whole(self, problem: str | None = None) -> Entry:
        """Stands for all of the project, in a fault and in the config."""
        name = f"*@{self.root}"
        return Entry(name, self._folder, "project", self._config.settings(name), problem)

    def crowded(self) -> Entry:
        return self.whole(f"{self._folder}: a session can have at most {MOST_POLICIES} project policies")

    def warnings(self, config: Config) -> list[ConfigWarning]:
        if not self.whole().enabled:
            return []
        found = [
            ConfigWarning(
                f"{path} does not run: it is not a regular file of yours", shlex.join(["ls", "-l", str(path)]), False
            )
            for path in [path for path in self._files if not is_own_regular_file(path)][:MOST_POLICIES]
        ]
        return found + self.trust.warnings() + strays(self._folder, around=self._folder.parent)

    @cached_property
    def trust(self) -> ProjectTrust:
        files = read_repository_files(self.root, self.last_good_text, self.read_config)
        own: dict[str, Entry] = {}
        for path in filter(is_own_regular_file, self._files):
            twin = own.get(path.stem)
            problem = twin and f"{path}: has the same name as {twin.path}; rename one"
            free = _free_keys(files.layer, path.stem)
            shipped = msgspec.json.encode(free, order="deterministic").decode() if free else ""
            own[path.stem] = self._entry(path)._replace(problem=problem, shipped=shipped)
        return ProjectTrust(self._store, self.root, files, own)

    def _entry(self, path: Path) -> Entry:
        return Entry(f"{path.stem}@{self.root}", path, "project", PolicySettings(limits=self._config.limits))

    def entries(self) -> dict[str, Entry]:
        """Enabled or not."""
        found = {name: with_tables(entry, self._own_tables(name)) for name, entry in self.trust.own.items()}
        for name, entry in self._pinned():
            clash = f"{found[name].path}: has the same name as a pinned policy; rename one" if name in found else None
            found[name] = found[name]._replace(problem=clash) if clash else entry
        return {entry.name: self._with_personal(name, entry) for name, entry in sorted(found.items())}

    def _own_tables(self, name: str) -> Iterator[Table]:
        trust, layer = self.trust, self.trust.files.layer
        if trust.held:
            keys = next(tables_for(name, [layer]), Table("", {})).keys
            yield from _bound(Table(layer.source, keys), trust.binding(name))
            return
        before = trust.last.content.layer if trust.last else Layer()
        # A damaged config with no last good version leaves only what was trusted.
        keys = _free_keys(before if trust.files.problems and trust.files.text is None else layer, name)
        if before.policies.get(name, {}).get("on_fault") == "block":
            keys["on_fault"] = "block"
        yield Table(layer.source, keys)

    def _pinned(self) -> Iterator[tuple[str, Entry]]:
        """The packs run as they were last trusted; after a change, with no grants."""
        if not self.trust.last:
            return
        content, source = self.trust.last.content, self.trust.files.layer.source
        for pin in content.pins:
            for file, digest in pin.policies.items():
                entry = self._entry(self._store.files_of(pin.sha256) / file)._replace(origin="added", pin=digest)
                name = entry.path.stem
                keys = next(tables_for(name, [content.layer]), Table("", {})).keys
                tables = [Table(pin.source, {"mode": pin.modes[name]})] if name in pin.modes else []
                tables += _bound(Table(source, keys), digest if self.trust.held else None)
                yield name, with_tables(entry, tables)

    @cached_property
    def _private(self) -> tuple[list[Layer], set[str]]:
        """The person's tables for this project, and the names that mean a policy of the person's there."""
        layers = private_layers(self._config, project_root(self.root, os.path.expanduser("~")))
        users = InstalledFinder(self._home, hydra_policy_file()).adjustable(Config()) if layers else ()
        return layers, {entry.name for entry in users}

    def _with_personal(self, name: str, entry: Entry) -> Entry:
        layers, taken = self._private
        tables = list(tables_for(None if name in taken else name, layers))
        for layer in (self._config.written, *layers):
            tables += [Table(layer.source, layer.policies[entry.name])] if entry.name in layer.policies else []
        entry = with_tables(entry, tables)
        settings = entry.settings
        if not self.whole().enabled:
            settings = msgspec.structs.replace(settings, enabled=False)
        if settings.limits.worker_memory_mib == self._config.limits.worker_memory_mib:  # nobody has set it for this one
            settings = settings.within(worker_memory_mib=WORKER_MEMORY_MIB)
        waiting = () if self.trust.held else self.trust.files.layer.policies.get(name, {}).get("grants", ())
        return entry._replace(settings=settings, untrusted_grants=tuple(waiting))

    def active(self, config: Config) -> list[Entry]:
        if not self.whole().enabled:
            return []
        self._list()
        if self._listing_problem:
            return [self.whole(self._listing_problem)]
        if len(self._files) >= _MOST_FILES:
            return [self.crowded()]
        entries = [entry for entry in self.entries().values() if entry.enabled]
        return entries if len(entries) <= MOST_POLICIES else [self.crowded()]


def _free_keys(layer: Layer, name: str) -> dict[str, Any]:
    return {key: value for key, value in layer.policies.get(name, {}).items() if key in FREE_KEYS}


def _bound(table: Table, binding: str | None) -> list[Table]:
    """Trust lets a policy explain itself, as the person's own may. With no binding, it holds nothing."""
    if binding is None:
        return [table._replace(keys={key: value for key, value in table.keys.items() if key != "grants"})]
    bound = {"granted_to": binding}
    return [Table(BY_TRUST, {"grants": ["explain"]} | bound), table._replace(keys=table.keys | bound)]
