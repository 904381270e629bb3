"""Which policies a host runs, and in what order."""

import os
from collections.abc import Iterable
from contextlib import suppress
from difflib import get_close_matches
from pathlib import Path

import msgspec

from sandhost.config.definitions import Script, Transformer
from sandhost.config.entry import Entry, Incomplete, PolicyFinder, Table
from sandhost.config.folder import ConfigWarning, policy_files, strays, watched_files
from sandhost.config.layers import private_warnings, with_tables
from sandhost.config.lock import read_lock
from sandhost.config.parse import settings_from
from sandhost.config.projects import is_project_name
from sandhost.config.schema import DEFAULT_GUARDS, Config, PolicySettings
from sandhost.errors import BadInput
from sandhost.home import Home, hydra_policy_file
from sandhost.model.permissions import check_permission
from sandhost.resources import BUNDLED_POLICIES
from sandhost.util.text import edit_command, unknown


class InstalledFinder(PolicyFinder):
    """The user's policies: those in `policies/`, added and bundled ones, and `extra` if it exists."""

    def __init__(self, home: Home, extra: Path | None = None) -> None:
        self.home = home
        self.config_file = home.config
        self._extra = extra
        # Each hook call looks at these, and making a path is slow.
        self._policies, self._added, self._lock = home.policies, home.added, home.lock

    def files(self) -> list[Path]:
        extra = [self._extra] if self._extra else []
        return [*watched_files(self._policies), *extra, *self._added_files(), self._lock]

    def listed_by(self, policy: Path) -> Path | None:
        if policy.parent == self._policies or policy == self._extra:
            return policy
        return self._lock if policy.parent.parent == self._added.resolve() else None

    def _added_files(self) -> list[Path]:
        folders = sorted(self._added.glob("*/")) if os.path.isdir(self._added) else ()
        return [path for folder in folders for path in policy_files(folder)]

    def _pinned(self, config: Config) -> list[tuple[Path, str, str, str | None]]:
        """Each added policy's file, digest and source, and the mode that it is shipped in."""
        added = self._added.resolve()
        try:
            pins = read_lock(self._lock)
        except BadInput:
            # `add` keeps only the pinned files, and writes each policy's digest into the config too.
            digests = {path: config.settings(path.stem).granted_to for path in self._added_files()}
            files = {added / path.parent.name / path.name: pin for path, pin in digests.items() if pin}
            return [(path, pin, "a source", None) for path, pin in files.items()]
        return [
            (added / pin.sha256 / file, digest, pin.source, pin.modes.get(Path(file).stem))
            for pin in pins
            for file, digest in pin.policies.items()
        ]

    def entries(self, config: Config) -> dict[str, Entry]:
        """Enabled or not. The user's own file takes the place of a bundled policy of the same name."""
        entries = {
            path.stem: Entry(path.stem, path, "bundled", config.settings(path.stem))
            for path in policy_files(BUNDLED_POLICIES)
        }
        problem, own, pinned = None, [], []
        try:
            pinned = self._pinned(config)
            own = policy_files(self._policies)
        except BadInput as error:
            problem = str(error)
        if self._extra and os.path.lexists(self._extra) and self._extra not in own:
            own.append(self._extra)
        for path in own:
            twin = entries.get(path.stem)
            if twin and twin.origin == "own":
                entries[path.stem] = twin._replace(problem=f"{path}: has the same name as {twin.path}; rename one")
            else:
                entries[path.stem] = Entry(path.stem, path, "own", config.settings(path.stem))
        for path, digest, source, mode in pinned:
            twin = entries.get(path.stem)
            # A bundled policy may be newer than the one that was added under its name.
            if twin and (twin.origin != "bundled" or twin.name in DEFAULT_GUARDS):
                clash = f"{twin.path}: has the same name as the policy added from {source}; remove one"
                entries[path.stem] = twin._replace(origin="own", problem=clash)
            else:
                entry = Entry(path.stem, path, "added", config.settings(path.stem), pin=digest)
                is_shipped = mode and "mode" not in config.written.policies.get(entry.name, {})
                entries[entry.name] = with_tables(entry, [Table(source, {"mode": mode})]) if is_shipped else entry
        if problem:
            raise Incomplete(problem, [entry for _, entry in sorted(entries.items()) if entry.enabled])
        for name, settings in config.policies.items():
            if settings.enabled and name not in entries and not is_project_name(name):
                problem = f"{self.home.config}: enables an {unknown('policy', name, entries)}"
                entries[name] = Entry(name, self.home.policies / f"{name}.lua", "own", settings, problem)
        return dict(sorted(entries.items()))

    def active(self, config: Config) -> list[Entry]:
        return [entry for entry in self.entries(config).values() if entry.enabled]

    def adjustable(self, config: Config) -> list[Entry]:
        try:
            return list(self.entries(config).values())
        except Incomplete as error:
            return error.entries

    def warnings(self, config: Config) -> list[ConfigWarning]:
        found = strays(self._policies) + private_warnings(config, self.home.config)
        try:
            read_lock(self._lock)
        except BadInput as error:
            text = f"{error}. Meanwhile the added policies run as they were installed"
            found.append(ConfigWarning(text, edit_command(self._lock), is_problem=True))
        with suppress(Incomplete):
            names = self.entries(config).keys()
            found += (self._orphan(name, names) for name in config.policies if not self._has_owner(name, names))
        return found

    def _has_owner(self, table: str, names: Iterable[str]) -> bool:
        # The daemon's own file is a policy under hydra only.
        return table in names or is_project_name(table) or table == hydra_policy_file().stem

    def _orphan(self, table: str, names: Iterable[str]) -> ConfigWarning:
        text = f"{self.home.config}: [policies.{table}] has no effect, as it names an {unknown('policy', table, names)}"
        # A table may also outlast its policy, and then nothing is off that should be on.
        return ConfigWarning(
            text, edit_command(self.home.config), is_mistake=bool(get_close_matches(table, list(names)))
        )


Given = str | os.PathLike[str] | Script | Transformer


class GivenFinder(PolicyFinder):
    """Just the policies given, each granted `allow`. Only with a `home` do the user's config and policies count."""

    has_switches = False

    def __init__(self, home: Home | None, policies: Iterable[Given], allow: Iterable[str] = ()) -> None:
        self._home = home
        self.config_file = home.config if home else None
        self._allow = (allow,) if isinstance(allow, str) else tuple(allow)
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
        if not isinstance(policy, (str, os.PathLike)):
            raise BadInput(f"a policy is a path, a name, a `Script` or a transformer, not {type(policy).__name__}")
        path = self._resolve(os.fspath(policy))
        return [Entry(path.stem, path, "own" if self._home else "embedded", PolicySettings())]

    def _resolve(self, policy: str) -> Path:
        if Path(policy).suffix or os.sep in policy:
            return Path(policy)
        named = {path.stem: path for path in policy_files(BUNDLED_POLICIES)}
        if self._home:
            named |= {name: entry.path for name, entry in InstalledFinder(self._home).entries(Config()).items()}
        if policy not in named:
            raise BadInput(unknown("policy", policy, named))
        return named[policy]

    def files(self) -> list[Path]:
        return [entry.path for entry in self._entries if entry.source is None and not entry.hooks]

    def active(self, config: Config) -> list[Entry]:
        return [entry for entry, _ in self._configured(config)]

    def adjustable(self, config: Config) -> list[Entry]:
        return [entry for entry, takes_settings in self._configured(config) if takes_settings]

    def _configured(self, config: Config) -> list[tuple[Entry, bool]]:
        """Each, and whether the table with its name is for it."""
        installed: dict[str, Entry] = {}
        with suppress(BadInput):
            installed = InstalledFinder(self._home).entries(config) if self._home else {}
        entries = []
        for entry in self._entries:
            settings = config.settings(entry.name) if entry.origin == "own" else entry.settings
            twin = installed.get(entry.name) if entry.origin == "own" else None
            takes_settings = entry.origin == "own"
            if twin and not twin.problem and twin.path.resolve() != entry.path.resolve():
                # A file must not get another policy's grants and config by taking its name.
                settings, takes_settings = PolicySettings(limits=config.limits), False
            elif twin and twin.origin == "added":
                entry = twin
                settings = msgspec.structs.replace(twin.settings, grants=twin.grants(twin.pin), granted_to=twin.pin)
            settings = msgspec.structs.replace(settings, grants=settings.grants + self._allow)
            entries.append((entry._replace(settings=settings), takes_settings))
        return entries
