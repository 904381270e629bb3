"""Which policies a host runs, and in what order."""

import os
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Protocol

import msgspec

from sandhost.config.entry import Entry, policy_files
from sandhost.config.lock import read_lock
from sandhost.config.projects import is_project_name
from sandhost.config.schema import Config, PolicySettings, settings_from
from sandhost.definitions import Script, Transformer
from sandhost.errors import BadInput
from sandhost.home import Home
from sandhost.permissions import check_permission
from sandhost.resources import BUNDLED_POLICIES
from sandhost.text import unknown


class Roster(Protocol):
    config_file: Path | None

    def active(self, config: Config) -> list[Entry]: ...

    def files(self) -> list[Path]:
        """The policy files whose change calls for a reload."""


class Installed:
    """The user's policies: those in `policies/`, added and bundled ones, and `extra` if it exists."""

    def __init__(self, home: Home, extra: Path | None = None) -> None:
        self.home = home
        self.config_file: Path | None = home.config
        self._extra = extra
        # Each hook call looks at these, and making a path is slow.
        self._policies, self._added, self._lock = home.policies, home.added, home.lock

    def files(self) -> list[Path]:
        folders = sorted(self._added.glob("*/")) if os.path.isdir(self._added) else ()
        return [*self._own_files(), *(path for folder in folders for path in policy_files(folder)), self._lock]

    def _own_files(self) -> list[Path]:
        files = policy_files(self._policies)
        if self._extra and os.path.lexists(self._extra) and self._extra not in files:
            files.append(self._extra)
        return files

    def entries(self, config: Config) -> dict[str, Entry]:
        """Enabled or not. The user's own file takes the place of a bundled policy of the same name."""
        entries = {
            path.stem: Entry(path.stem, path, "bundled", config.settings(path.stem))
            for path in policy_files(BUNDLED_POLICIES)
        }
        for path in self._own_files():
            twin = entries.get(path.stem)
            if twin and twin.origin == "own":
                entries[path.stem] = twin._replace(problem=f"{path}: has the same name as {twin.path}; rename one")
            else:
                entries[path.stem] = Entry(path.stem, path, "own", config.settings(path.stem))
        for pin in read_lock(self.home.lock):
            for file, digest in pin.policies.items():
                path = self.home.added.resolve() / pin.sha256 / file
                if twin := entries.get(path.stem):
                    problem = f"{twin.path}: has the same name as the policy added from {pin.source}; remove one"
                    entries[path.stem] = twin._replace(origin="own", problem=problem)
                else:
                    entries[path.stem] = Entry(path.stem, path, "added", config.settings(path.stem), pin=digest)
        for name, settings in config.policies.items():
            if settings.enabled and name not in entries and not is_project_name(name):
                problem = f"{self.home.config}: enables an {unknown('policy', name, entries)}"
                entries[name] = Entry(name, self.home.policies / f"{name}.lua", "own", settings, problem)
        return dict(sorted(entries.items()))

    def active(self, config: Config) -> list[Entry]:
        return [entry for entry in self.entries(config).values() if entry.enabled]


Given = str | os.PathLike[str] | Script | Transformer


class Chosen:
    """Just the policies given, each granted `allow`. Only with a `home` do the user's config and policies count."""

    def __init__(self, home: Home | None, policies: Sequence[Given], allow: Iterable[str] = ()) -> None:
        self._home = home
        self.config_file = home.config if home else None
        self._allow = tuple(allow)
        self._entries = [entry for policy in policies for entry in self._read(policy)]
        for permission in self._allow:
            check_permission(permission)
        names = [entry.name for entry in self._entries]
        if twice := next((name for name in names if names.count(name) > 1), None):
            raise BadInput(f'two policies are named "{twice}"; rename one')

    def _read(self, policy: Given) -> list[Entry]:
        if isinstance(policy, Transformer):
            settings = settings_from(policy.name, policy.settings)
            own = Entry(policy.name, Path(policy.name), "embedded", settings, hooks=policy)
            return [own, *(entry for script in policy.policies for entry in self._read(script))]
        if isinstance(policy, Script):
            path = self._resolve(os.fspath(policy.name))
            return [Entry(path.stem, path, "embedded", settings_from(path.stem, policy.settings), source=policy.source)]
        path = self._resolve(os.fspath(policy))
        return [Entry(path.stem, path, "own" if self._home else "embedded", PolicySettings())]

    def _resolve(self, policy: str) -> Path:
        if Path(policy).suffix or os.sep in policy:
            return Path(policy)
        named = {path.stem: path for path in policy_files(BUNDLED_POLICIES)}
        if self._home:
            named |= {name: entry.path for name, entry in Installed(self._home).entries(Config()).items()}
        if policy not in named:
            raise BadInput(unknown("policy", policy, named))
        return named[policy]

    def files(self) -> list[Path]:
        return [entry.path for entry in self._entries if entry.source is None and not entry.hooks]

    def active(self, config: Config) -> list[Entry]:
        installed: dict[str, Entry] = {}
        with suppress(BadInput):
            installed = Installed(self._home).entries(config) if self._home else {}
        entries = []
        for entry in self._entries:
            settings = config.settings(entry.name) if entry.origin == "own" else entry.settings
            twin = installed.get(entry.name) if entry.origin == "own" else None
            if twin and not twin.problem and twin.path.resolve() != entry.path.resolve():
                # A file must not get another policy's grants and config by taking its name.
                settings = PolicySettings(limits=config.limits)
            elif twin and twin.origin == "added":
                entry = twin
                settings = msgspec.structs.replace(settings, grants=twin.grants(twin.pin), granted_to=twin.pin)
            settings = msgspec.structs.replace(settings, grants=settings.grants + self._allow)
            entries.append(entry._replace(settings=settings))
        return entries
