"""A policy as it is found, before it is read."""

from abc import ABC, abstractmethod
from pathlib import Path
from typing import Literal, NamedTuple

from sandhost.config.definitions import Transformer
from sandhost.config.folder import ConfigWarning
from sandhost.config.schema import Config, PolicySettings
from sandhost.errors import BadInput
from sandhost.model.permissions import BUNDLED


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

    def grants(self, digest: str | None = None) -> tuple[str, ...]:
        """Those that hold for the code with this digest."""
        bound = self.settings.granted_to
        if self.is_foreign:
            return self.settings.grants if bound and bound == digest else ()
        # A tenant's own policies come as text.
        is_bundled = self.origin == "bundled" or (self.origin == "tenant" and self.source is None)
        return ("explain", *(BUNDLED if is_bundled else ()), *(self.settings.grants if bound in (None, digest) else ()))


class Incomplete(BadInput):
    """Some of the policies could not be listed."""

    def __init__(self, problem: str, entries: list[Entry]) -> None:
        super().__init__(problem)
        self.entries = entries


class PolicyFinder(ABC):
    """Where a host's policies come from."""

    config_file: Path | None = None

    @abstractmethod
    def active(self, config: Config) -> list[Entry]:
        """In order. Raises `Incomplete`."""

    def files(self) -> list[Path]:
        """Those whose change calls for a reload."""
        return []

    def listed_by(self, policy: Path) -> Path | None:
        """The file whose absence or content takes this policy off the list, if it is one of this finder's."""
        return None

    def warnings(self, config: Config) -> list[ConfigWarning]:
        return []
