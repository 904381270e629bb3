"""Loads the config and the policies, falling back on the last good version of whatever does not load."""

import asyncio
import contextlib
import os
import time
from functools import partial
from pathlib import Path
from typing import NamedTuple

from sandhost.config.entry import Entry, Incomplete, PolicyFinder
from sandhost.config.parse import config_text, parse_config
from sandhost.config.schema import Config, PolicySettings
from sandhost.errors import BadInput, NewerStore, PolicyFault, StoreError
from sandhost.model.decisions import HOST
from sandhost.policies.changes import PATIENCE_SECONDS, StillSaving, read_when_saved, saved_text, seconds_until_saved
from sandhost.policies.jailed import JailedPolicy
from sandhost.policies.policy import LoadedPolicy, Policy, Services
from sandhost.policies.sources import module_file, read_version
from sandhost.policies.trusted import TrustedPolicy
from sandhost.storage.versions import LastGood, Version


class Loaded(NamedTuple):
    config: Config
    policies: list[Policy]
    # What did not load, as `file:line: message`.
    problems: list[str]
    # For the person: what runs in its last good version, and what is ignored.
    notices: list[str]
    # A problem may pass without any file changing: a full disk, a slow server in `setup`.
    worth_retrying: bool
    # The last good text of `config.toml`.
    config_text: str | None = None
    # False if no version of it has ever loaded.
    has_config: bool = True

    @property
    def event_bytes(self) -> int:
        """The size of the largest event that any policy takes."""
        return max(limits.event_bytes for limits in (self.config.limits, *(each.limits for each in self.policies)))


class Loader:
    """Does one load. It changes nothing that is running: the caller swaps the result in."""

    def __init__(
        self, finder: PolicyFinder, last_good: LastGood, services: Services, running: Loaded, again: bool
    ) -> None:
        """With `again`, even unchanged policies are loaded anew."""
        self._finder = finder
        self._last_good = last_good
        self._services = services
        self._policies = {each.name: each for each in running.policies if isinstance(each, LoadedPolicy)}
        self._config_text = running.config_text
        self._again = again
        self._problems: list[str] = []
        self._notices: list[str] = []
        self._refusals: list[str] = []
        self._deleted: set[Path] = set()
        self._worth_retrying = False
        self._has_config = True

    async def load(self) -> Loaded:
        stored = self._stored_paths()
        config = await self._load_config()
        entries = await self._list(config, stored)
        policies = list(await asyncio.gather(*map(self._load_policy, entries)))
        for warning in self._finder.warnings(config):
            self._notices.append(str(warning))
            self._problems += [warning.text] * warning.is_problem
        if not self._problems:
            self._deleted.update(path for path in stored if _is_long_gone(path))
        # A new file must not fall back on the code of an old one that happened to have its name.
        self._last_good.forget(self._deleted.intersection(stored))
        if self._refusals:
            host = Entry(HOST, Path(HOST), "own", PolicySettings())
            policies.insert(0, Policy(host, "; ".join(self._refusals)))
        outcome = (self._problems, self._notices, self._worth_retrying, self._config_text, self._has_config)
        return Loaded(config, policies, *outcome)

    def _refuse(self, problem: str) -> None:
        """For what no policy is to blame for: the host itself faults on the gates."""
        if problem not in self._refusals:
            self._problems.append(problem)
            self._refusals.append(problem)
        self._worth_retrying = True

    async def _load_config(self) -> Config:
        path = self._finder.config_file
        if path is None:
            return Config()
        if self._config_text is None and (stored := self._last_good.get(path)):
            self._config_text = stored.source
        try:
            text = await saved_text(path, config_text, self._config_text)
            config = parse_config(text or "", str(path))
        except BadInput as error:
            if self._config_text is None:
                self._refuse(str(error))
                self._has_config = False
                return Config()
            self._problems.append(str(error))
            self._notices.append(f"config.toml did not load, so its last good version stays in force: {error}")
            return parse_config(self._config_text, str(path))
        self._config_text = text
        if text is None:
            self._deleted.add(path)
        else:
            self._save(path, Version(text, {}, {}))
        return config

    async def _list(self, config: Config, stored: list[Path]) -> list[Entry]:
        """A policy that was there leaves the list only when its file stays away."""
        finder, deadline = self._finder, time.monotonic() + PATIENCE_SECONDS
        known = {*stored, *(policy.entry.path for policy in self._policies.values())}
        try:
            while True:
                entries = finder.active(config)
                missing = known.difference(entry.path for entry in entries)
                causes = set(filter(None, map(finder.listed_by, missing)))
                with contextlib.suppress(StillSaving):
                    if not causes or entries == await read_when_saved(causes, partial(finder.active, config)):
                        self._deleted.update(path for path in causes if not os.path.lexists(path))
                        return entries
                if time.monotonic() > deadline:
                    raise Incomplete(f"{min(causes)} keeps changing", entries)
        except Incomplete as error:
            self._refuse(str(error))
            listed = {entry.name for entry in error.entries}
            return [*error.entries, *(each.entry for name, each in self._policies.items() if name not in listed)]

    async def _load_policy(self, entry: Entry) -> Policy:
        running = self._policies.get(entry.name)
        good = running.version if running and running.entry.path == entry.path else self._last_good.get(entry.path)
        # An added policy has one good version only: the pinned one.
        if entry.pin:
            good = None
        try:
            version = await self._saved_version(entry, good)
            policy = await self._start(entry, version, reuse=not self._again)
        except (BadInput, PolicyFault) as error:
            problem = error.at(str(entry.path)) if isinstance(error, PolicyFault) else str(error)
            self._worth_retrying |= isinstance(error, PolicyFault) and error.kind != "cpu"
            self._problems.append(problem)
            return await self._fall_back(entry, good, problem)
        self._save(entry.path, version)
        return policy

    async def _saved_version(self, entry: Entry, good: Version | None) -> Version:
        if good is None or entry.source is not None or entry.hooks:
            return read_version(entry)
        modules = set(good.modules)
        with contextlib.suppress(BadInput):
            version = read_version(entry)
            # A Lua policy ends with its table, so one that is cut short does not load.
            is_whole = version.source == good.source or (entry.suffix == ".lua" and version.source)
            if is_whole and version.modules == good.modules:
                return version
            modules.update(version.modules)
        paths = [entry.path, *(entry.path.parent / module_file(entry.path, name) for name in modules)]
        try:
            return await read_when_saved(paths, partial(read_version, entry))
        except StillSaving:
            return good._replace(config=entry.settings.config)

    async def _fall_back(self, entry: Entry, good: Version | None, problem: str) -> Policy:
        """The last good code runs under today's grants and limits."""
        if good:
            with_new_config = good._replace(config=entry.settings.config)
            for version in [good] if with_new_config == good else [with_new_config, good]:
                # An earlier config may have been the repository's, and not the one that the grants are for.
                is_unbound = entry.origin == "project" and version != with_new_config
                try:
                    policy = await self._start(entry.ungranted() if is_unbound else entry, version, reuse=True)
                except PolicyFault:
                    continue
                self._notices.append(f'policy "{entry.name}" did not load, so its last good version runs: {problem}')
                return policy
        return Policy(entry, problem)

    async def _start(self, entry: Entry, version: Version, reuse: bool) -> LoadedPolicy:
        running = self._policies.get(entry.name)
        if reuse and running and (running.entry, running.version) == (entry, version):
            return running
        policy = (TrustedPolicy if entry.hooks else JailedPolicy)(entry, version, self._services)
        await policy.load()
        return policy

    # The store itself tells the person when it does not work.

    def _stored_paths(self) -> list[Path]:
        try:
            return self._last_good.paths()
        except NewerStore as error:
            self._refuse(str(error))
        except StoreError:
            self._worth_retrying = True
        return []

    def _save(self, path: Path, version: Version) -> None:
        self._worth_retrying |= not self._last_good.save(path, version)


def _is_long_gone(path: Path) -> bool:
    return not os.path.lexists(path) and seconds_until_saved(path) <= 0
