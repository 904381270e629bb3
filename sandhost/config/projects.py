"""The policies that come with a repository, in `.sandhost/policies/`."""

import os
import shlex
import stat
from collections.abc import Iterable
from pathlib import Path

import msgspec

from sandhost.config.entry import Entry, PolicyFinder
from sandhost.config.folder import ConfigWarning, policy_files, strays
from sandhost.config.schema import Config, PolicySettings
from sandhost.errors import BadInput
from sandhost.home import Home
from sandhost.util.repository import up_to_root

MOST_POLICIES = 16
WORKER_MEMORY_MIB = 32
SANDHOST_FOLDER = ".sandhost"
PROJECT_FOLDER = f"{SANDHOST_FOLDER}/policies"

# Enabled or not: few enough to check on every call, whatever the repository holds.
_MOST_FILES = 128


def is_project_name(name: str) -> bool:
    """They are named `NAME@ROOT`, which no file's name can be."""
    return "@/" in name


def find_projects(home: Home, folders: Iterable[str]) -> list[str]:
    """The roots of those at or above each folder, as far as its repository's root. Outside one, only at the folder."""
    roots: list[str] = []
    for folder in folders:
        if not (os.path.isabs(folder) and os.path.isdir(folder)):
            continue
        path = up_to_root(folder) or [os.path.realpath(folder)]
        roots += (root for root in reversed(path) if os.path.lexists(f"{root}/{SANDHOST_FOLDER}"))
    return [root for root in dict.fromkeys(roots) if Path(root, PROJECT_FOLDER) != home.policies.resolve()]


def is_own_regular_file(path: Path) -> bool:
    """And reached through no link."""
    try:
        found = path.lstat()
    except OSError:
        return False
    return stat.S_ISREG(found.st_mode) and found.st_uid == os.geteuid() and path.resolve() == path


class ProjectFinder(PolicyFinder):
    """One project's policies. All their settings come from the user's config."""

    def __init__(self, root: str, config: Config) -> None:
        self._root = root
        self._config = config
        self._folder = Path(root, PROJECT_FOLDER)
        self._list()

    def _list(self) -> None:
        self._listing_problem: str | None = None
        try:
            self._files = policy_files(self._folder)[:_MOST_FILES]
        except BadInput as error:
            self._files = []
            self._listing_problem = None if self._folder.parent.is_file() else str(error)

    def files(self) -> list[Path]:
        return [*self._files, self._folder, self._folder.parent]

    def listed_by(self, policy: Path) -> Path | None:
        return policy if policy.parent == self._folder else None

    def whole(self, problem: str | None = None) -> Entry:
        """Stands for all of the project, in a fault and in the config."""
        name = f"*@{self._root}"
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
        if os.path.lexists(settings := self._folder.with_name("config.toml")):
            text = f"{settings} is not read: a project's policies take their settings from your own config.toml"
            found.append(ConfigWarning(text, "sandhost list", is_mistake=False))
        return found + strays(self._folder, around=self._folder.parent)

    def entries(self) -> dict[str, Entry]:
        """Enabled or not."""
        entries: dict[str, Entry] = {}
        for path in filter(is_own_regular_file, self._files):
            name = f"{path.stem}@{self._root}"
            problem = f"{path}: has the same name as {entries[name].path}; rename one" if name in entries else None
            entries[name] = Entry(name, path, "project", self._settings(name), problem)
        return entries

    def _settings(self, name: str) -> PolicySettings:
        settings, shared = self._config.settings(name), self._config.limits
        if not self.whole().enabled:
            settings = msgspec.structs.replace(settings, enabled=False)
        if settings.limits.worker_memory_mib != shared.worker_memory_mib:
            return settings  # the user has set it for this policy
        return settings.within(worker_memory_mib=WORKER_MEMORY_MIB)

    def active(self, config: Config) -> list[Entry]:
        if not self.whole().enabled:
            return []
        self._list()
        if self._listing_problem:
            return [self.whole(self._listing_problem)]
        entries = [entry for entry in self.entries().values() if entry.enabled]
        return entries if len(entries) <= MOST_POLICIES and len(self._files) < _MOST_FILES else [self.crowded()]


def project_rosters(home: Home, config: Config) -> list[ProjectFinder]:
    """For a command: those of the current folder."""
    return [ProjectFinder(root, config) for root in find_projects(home, [os.getcwd()])]
