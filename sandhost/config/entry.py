"""A policy as it is found, before it is read."""

import hashlib
from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any, Literal, NamedTuple

import msgspec

from sandhost.config.definitions import Transformer
from sandhost.config.folder import ConfigWarning
from sandhost.config.schema import Config, PolicySettings
from sandhost.errors import BadInput
from sandhost.model.permissions import BUNDLED


class Table(NamedTuple):
    """What one place says of one policy."""

    source: str
    keys: dict[str, Any]


class Entry(NamedTuple):
    name: str
    path: Path
    origin: Literal["own", "bundled", "embedded", "added", "project", "tenant"]
    settings: PolicySettings
    # Why it cannot load, where that is known without reading it.
    problem: str | None = None
    # In place of the file: its text, or hooks written in Python.
    source: str | None = None
    hooks: Transformer | None = None
    # With `source`, in place of the folder: the text of each module, by its path from there.
    modules: dict[str, str] | None = None
    # The digest that its code must have.
    pin: str | None = None
    # An operator's. Its faults block, or a tenant could turn a block into a question by making it fail.
    is_mandatory: bool = False
    # What a project or a pack says of it, narrowest last. All but the grants is in `settings` too.
    tables: tuple[Table, ...] = ()
    # The `config` and `mode` that its own repository gives it, as text.
    shipped: str = ""
    # What its own repository grants it, and the person has yet to trust.
    untrusted_grants: tuple[str, ...] = ()

    @property
    def suffix(self) -> str:
        return self.path.suffix.lower()

    @property
    def enabled(self) -> bool:
        return self.origin != "bundled" if self.settings.enabled is None else self.settings.enabled

    @property
    def is_foreign(self) -> bool:
        """Someone else wrote it."""
        return self.origin in ("added", "project")

    @property
    def granted(self) -> set[str]:
        """For whichever code."""
        return {*self.settings.grants, *(each for table in self.tables for each in table.keys.get("grants", ()))}

    def ungranted(self) -> "Entry":
        tables = tuple(table._replace(keys=table.keys | {"grants": []}) for table in self.tables)
        return self._replace(settings=msgspec.structs.replace(self.settings, grants=()), tables=tables)

    def binding(self, digest: str) -> str:
        """What `granted_to` must be. A repository steers its policy by settings as well as by code."""
        return hashlib.sha256(f"{digest}{self.shipped}".encode()).hexdigest() if self.shipped else digest

    def accepts(self, granted_to: str | None, digest: str | None) -> bool:
        """Whether grants with this `granted_to` hold for the code with this digest."""
        return not self.is_foreign if granted_to is None else bool(digest and granted_to == self.binding(digest))

    def grants(self, digest: str | None = None) -> tuple[str, ...]:
        """Those that hold for the code with this digest."""
        given = [(self.settings.granted_to, self.settings.grants)]
        given += ((table.keys.get("granted_to"), table.keys.get("grants", ())) for table in self.tables)
        held = tuple(each for granted_to, grants in given if self.accepts(granted_to, digest) for each in grants)
        if self.is_foreign:
            return held
        # A tenant's own policies come as text.
        is_bundled = self.origin == "bundled" or (self.origin == "tenant" and self.source is None)
        return ("explain", *(BUNDLED if is_bundled else ()), *held)


class Incomplete(BadInput):
    """Some of the policies could not be listed."""

    def __init__(self, problem: str, entries: list[Entry]) -> None:
        super().__init__(problem)
        self.entries = entries


class PolicyFinder(ABC):
    """Where a host's policies come from."""

    config_file: Path | None = None
    # Whether `enabled` decides what runs.
    has_switches = True

    @abstractmethod
    def active(self, config: Config) -> list[Entry]:
        """In order. Raises `Incomplete`."""

    def adjustable(self, config: Config) -> list[Entry]:
        """Those that a project's settings can be for, enabled or not."""
        return []

    def files(self) -> list[Path]:
        """Those whose change calls for a reload."""
        return []

    def listed_by(self, policy: Path) -> Path | None:
        """The file whose absence or content takes this policy off the list, if it is one of this finder's."""
        return None

    def warnings(self, config: Config) -> list[ConfigWarning]:
        return []


class ListedFinder(PolicyFinder):
    """For policies that come with their code and settings."""

    def __init__(self, entries: list[Entry]) -> None:
        self._entries = entries

    def active(self, config: Config) -> list[Entry]:
        return self._entries
