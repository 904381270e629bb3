"""Where added policies are recorded: among the person's own, or in a repository, for all who trust it."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from pathlib import Path

import msgspec

from sandhost.config.edit import ConfigEdit
from sandhost.config.lock import Pin, read_lock, write_lock
from sandhost.config.parse import parse_layer, read_config
from sandhost.config.projects import MOST_POLICIES, PROJECT_CONFIG, PROJECT_LOCK, SANDHOST_FOLDER
from sandhost.config.schema import Config, PolicySettings
from sandhost.config.trust import TrustStore
from sandhost.errors import BadInput
from sandhost.home import Home
from sandhost.model.decisions import HOST
from sandhost.policies.here import Here
from sandhost.policies.project import ProjectFinder
from sandhost.policies.project_trust import ProjectTrust
from sandhost.sharing.added import add_pack, check_names, remove_added, uninterrupted, without
from sandhost.sharing.pack import Pack
from sandhost.sharing.source import Source
from sandhost.sharing.trusting import fetch_pinned, give_trust
from sandhost.util.files import replace_text


class Target(ABC):
    lock: Path

    def __init__(self, home: Home) -> None:
        self.home = home

    def pins(self) -> list[Pin]:
        return read_lock(self.lock)

    def recorded(self, source: Source) -> Source:
        """As its lock file names it."""
        return source

    def fetch(self, source: Source) -> Pack:
        return source.fetch()

    @abstractmethod
    def settings(self, policy: str) -> PolicySettings: ...

    @abstractmethod
    def folder_of(self, pin: Pin) -> Path: ...

    @abstractmethod
    def check_names(self, source: str, files: Iterable[str]) -> None: ...

    @abstractmethod
    def add(self, pin: Pin, pack: Pack, grants: Mapping[str, list[str]]) -> None:
        """Puts `pin` in the place of any from its source. `grants` has, by file, those of each policy that changed."""

    @abstractmethod
    def remove(self, names: Iterable[str]) -> None: ...

    def next_step(self) -> str | None:
        return None


class UserTarget(Target):
    def __init__(self, home: Home) -> None:
        super().__init__(home)
        self.lock = home.lock

    def settings(self, policy: str) -> PolicySettings:
        return read_config(self.home.config).settings(policy)

    def folder_of(self, pin: Pin) -> Path:
        return self.home.added.resolve() / pin.sha256

    def check_names(self, source: str, files: Iterable[str]) -> None:
        check_names(self.home, read_config(self.home.config), source, files)

    def add(self, pin: Pin, pack: Pack, grants: Mapping[str, list[str]]) -> None:
        add_pack(self.home, pin, pack, grants)

    def remove(self, names: Iterable[str]) -> None:
        remove_added(self.home, names)


class ProjectTarget(Target):
    def __init__(self, home: Home, root: str) -> None:
        super().__init__(home)
        self._root = root
        self._store = TrustStore(home)
        self._config, self.lock = Path(root, PROJECT_CONFIG), Path(root, PROJECT_LOCK)
        folder = self.lock.parent
        if folder.resolve() != folder or folder == home.settings.resolve():
            raise BadInput(f"{folder}: is a link, or your own folder of settings, so it cannot be a project's")
        self._trust()

    def _trust(self) -> ProjectTrust:
        trust = ProjectFinder(self.home, self._root, read_config(self.home.config)).trust
        if trust.files.problems:
            raise BadInput(str(trust.files.problems[0]))
        return trust

    def recorded(self, source: Source) -> Source:
        """A folder in the repository is in another place for each teammate."""
        path = Path(source.location)
        is_inside = source.is_local and path.is_relative_to(self._root)
        return source._replace(location=f"./{path.relative_to(self._root)}") if is_inside else source

    def fetch(self, source: Source) -> Pack:
        return source.seen_from(self._root).fetch()

    def settings(self, policy: str) -> PolicySettings:
        trust = self._trust()
        digests = {Path(file).stem: each for pin in trust.files.pins for file, each in pin.policies.items()}
        keys = trust.files.layer.policies.get(policy, {})
        return msgspec.convert(keys | {"granted_to": digests.get(policy)}, PolicySettings)

    def folder_of(self, pin: Pin) -> Path:
        return self._store.files_of(pin.sha256)

    def check_names(self, source: str, files: Iterable[str]) -> None:
        trust, names = self._trust(), [Path(file).stem for file in files]
        taken = {name.casefold(): str(entry.path) for name, entry in trust.own.items()}
        taken |= {name.casefold(): pin.source for pin in trust.files.pins if pin.source != source for name in pin.names}
        if len(taken) + len(names) > MOST_POLICIES:
            raise BadInput(f"a project can have at most {MOST_POLICIES} policies, its own and pinned ones together")
        # In the project's config.toml, a table with such a name would no longer be for the person's policy.
        taken |= {entry.name.casefold(): str(entry.path) for entry in Here(self.home).users.adjustable(Config())}
        for name in names:
            if owner := (taken | {HOST: HOST}).get(name.casefold()):
                raise BadInput(f'the name "{name}" is taken: it belongs to {owner}')
            taken[name.casefold()] = source

    def add(self, pin: Pin, pack: Pack, grants: Mapping[str, list[str]]) -> None:
        before = self._trust()
        edit = ConfigEdit(before.files.text or "", str(self._config))
        earlier = {name for each in before.files.pins if each.source == pin.source for name in each.names}
        for name in earlier - set(pin.names):
            edit.drop(name)
        for file, granted in grants.items():
            if granted or "grants" in before.files.layer.policies.get(Path(file).stem, {}):
                edit.table(Path(file).stem)["grants"] = granted
        self._save(before, edit, [pin, *(each for each in before.files.pins if each.source != pin.source)], pack)

    def remove(self, names: Iterable[str]) -> None:
        before = self._trust()
        edit, pins = ConfigEdit(before.files.text or "", str(self._config)), without(before.files.pins, names)
        for name in names:
            edit.drop(name)
        self._save(before, edit, pins, Pack())

    def _save(self, before: ProjectTrust, edit: ConfigEdit, pins: list[Pin], pack: Pack) -> None:
        """The person has seen this change. They trust the result only if nothing else was waiting."""
        was_trusted, own = before.is_complete, before.content.own
        layer = parse_layer(edit.text, str(self._config))
        self.lock.parent.mkdir(exist_ok=True)
        with uninterrupted():
            write_lock(self.lock, pins, new_mode=0o644)
            if edit.text != (before.files.text or ""):
                replace_text(self._config, edit.text, new_mode=0o644)
        after = self._trust()
        is_as_written = (after.files.layer, after.content.own) == (layer, own) and all(
            map(pins.__contains__, after.files.pins)
        )
        if was_trusted and is_as_written:
            others = (fetch_pinned(self._store, self._root, pin) for pin in pins if pin.sha256 != pack.digest)
            give_trust(self.home, after, [pack, *others])

    def next_step(self) -> str:
        step = f"That is in the repository's {SANDHOST_FOLDER}/. Commit it, and each teammate runs: sandhost trust"
        waiting = "It counts for you after `sandhost trust`, as more in this project waits for that. "
        return step if self._trust().is_complete else waiting + step
