"""The person's policies and tasks as they are in one project: with its trusted settings, and then the private ones."""

from typing import Any

import msgspec

from sandhost.config.entry import Entry, PolicyFinder, Table
from sandhost.config.folder import ConfigWarning
from sandhost.config.layers import private_layers, tables_for, with_tables
from sandhost.config.schema import Config, Layer
from sandhost.policies.project import ProjectFinder
from sandhost.util.text import unknown

# By bundled policy: the lists that only add to what it stops.
_STRICTER_LISTS = {"protect-files": ("protect", "read_only")}
# Laxest first.
_MODES = ("audit", "ask", "enforce")
_MOST_WARNINGS = 4


class ProjectSettings(PolicyFinder):
    """Finds only the policies that differ here, as the rest are shared with all other sessions."""

    def __init__(self, users: PolicyFinder, config: Config, root: str, project: ProjectFinder | None) -> None:
        """`project` is that of the `.sandhost/` at the root."""
        self.config = config
        self._users = users
        self._project = project = project if project and project.whole().enabled else None
        self._private = private_layers(config, root)
        trust = project and project.trust
        # What the repository says of the person's policies, as it was last trusted, and whether that still holds.
        self.shared, self.is_trusted = Layer(), bool(trust and trust.held)
        if trust and trust.last:
            content, source = trust.last.content, trust.files.layer.source
            self.shared = msgspec.structs.replace(content.layer, policies=content.others, source=source)
        self.layers = [config.written, *[self.shared] * self.is_trusted, *self._private]
        self.tasks = {name: task for layer in self.layers for name, task in layer.tasks.items()}
        entries = users.adjustable(config) if self._private or self.shared != Layer() else []
        self._names = [entry.name for entry in entries]
        self.changed = {entry.name: new for entry in entries if (new := self._adjusted(entry)) != entry}

    def _adjusted(self, entry: Entry) -> Entry:
        private = list(tables_for(entry.name, self._private))
        if self.is_trusted:
            shared = list(tables_for(entry.name, [self.shared]))
        else:
            kept = _stricter_part(self.shared.policies.get(entry.name, {}), with_tables(entry, private))
            shared = [Table(f"{self.shared.source}, as last trusted", kept)] if kept else []
        return with_tables(entry, [*shared, *private])

    def active(self, config: Config) -> list[Entry]:
        return [entry for entry in self.changed.values() if entry.enabled or not self._users.has_switches]

    def warnings(self, config: Config) -> list[ConfigWarning]:
        """Of tables for no policy. One for a policy that has not arrived yet is no mistake."""
        if not self._users.has_switches:
            return []
        trust = self._project and self._project.trust
        names = {*self._names, *(trust.outline.pinned.union(trust.own) if trust else ())}
        orphans = [(each.source, name) for each in self.layers[1:] for name in each.policies if name not in names]
        return [
            ConfigWarning(
                f"{source}: a table has no effect, as it names an {unknown('policy', name, names)}",
                "sandhost list",
                False,
            )
            for source, name in [orphan for orphan in orphans if "@/" not in orphan[1]][:_MOST_WARNINGS]
        ]


def _stricter_part(keys: dict[str, Any], entry: Entry) -> dict[str, Any]:
    """Of a table that was trusted: what can only stop more than `entry`, which has the person's settings alone."""
    if not entry.enabled:
        # Whatever its settings, a policy with no grant can only ask and refuse.
        return keys if keys.get("enabled") and not (keys.get("grants") or entry.granted) else {}
    kept: dict[str, Any] = {"on_fault": "block"} if keys.get("on_fault") == "block" else {}
    if _MODES.index(keys.get("mode", "audit")) > _MODES.index(entry.settings.mode) and not entry.granted:
        kept["mode"] = keys["mode"]
    config = keys.get("config", {})
    lists = _STRICTER_LISTS.get(entry.name, ()) if entry.origin == "bundled" else ()
    stricter = {
        # A pattern that starts with `!` takes something out of the list.
        key: [item for item in config[key] if isinstance(item, str) and not item.startswith("!")]
        for key in lists
        if isinstance(config.get(key), list)
    }
    return kept | {"config": stricter} if stricter else kept
