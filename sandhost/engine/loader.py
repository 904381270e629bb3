"""Loads the config and the policies, falling back on the last good version of whatever does not load."""

import asyncio
import contextlib
import os
import time
from functools import partial
from pathlib import Path
from typing import NamedTuple

from sandhost.config.entry import Entry, Incomplete, Roster
from sandhost.config.schema import Config, PolicySettings, config_text, parse_config
from sandhost.decisions import HOST
from sandhost.engine.changes import StillSaving, read_when_saved, seconds_until_saved
from sandhost.engine.jailed import JailedPolicy
from sandhost.engine.policy import Policy, Services, Slot
from sandhost.engine.sources import module_file, read_version
from sandhost.engine.trusted import TrustedPolicy
from sandhost.errors import BadInput, NewerStore, PolicyFault, StoreError
from sandhost.store.store import Store, Version

# How long to try, where files keep changing and there is no last good version to go by.
_PATIENCE_SECONDS = 3


class Loaded(NamedTuple):
    config: Config
    slots: list[Slot]
    # What did not load, as `file:line: message`.
    problems: list[str]
    # For the person: what runs in its last good version, and what is ignored.
    notices: list[str]
    # A problem may pass without any file changing: a full disk, a slow server in `setup`.
    worth_retrying: bool
    # The last good text of `config.toml`.
    config_text: str | None = None


class Loader:
    """Does one load. It changes nothing that is running: the caller swaps the result in."""

    def __init__(self, roster: Roster, store: Store, services: Services, running: Loaded, again: bool) -> None:
        """With `again`, even unchanged policies are loaded anew."""
        self._roster = roster
        self._store = store
        self._services = services
        self._policies = {slot.name: slot for slot in running.slots if isinstance(slot, Policy)}
        self._config_text = running.config_text
        self._again = again
        self._problems: list[str] = []
        self._notices: list[str] = []
        self._refusals: list[str] = []
        self._deleted: set[Path] = set()
        self._worth_retrying = False

    async def load(self) -> Loaded:
        stored = self._stored_paths()
        config = await self._load_config()
        entries = await self._list(config, stored)
        slots = list(await asyncio.gather(*map(self._load_policy, entries)))
        for oversight in self._roster.oversights(config):
            self._notices.append(str(oversight))
            self._problems += [oversight.text] * oversight.is_problem
        if not self._problems:
            self._deleted.update(path for path in stored if _is_long_gone(path))
        with contextlib.suppress(StoreError):
            # A new file must not fall back on the code of an old one that happened to have its name.
            self._store.forget_last_good(self._deleted.intersection(stored))
        if self._refusals:
            host = Entry(HOST, Path(HOST), "own", PolicySettings())
            slots.insert(0, Slot(host, "; ".join(self._refusals)))
        return Loaded(config, slots, self._problems, self._notices, self._worth_retrying, self._config_text)

    def _refuse(self, problem: str) -> None:
        """For what no policy is to blame for: the host itself faults on the gates."""
        if problem not in self._refusals:
            self._problems.append(problem)
            self._refusals.append(problem)
        self._worth_retrying = True

    async def _load_config(self) -> Config:
        path = self._roster.config_file
        if path is None:
            return Config()
        if self._config_text is None and (stored := self._last_good(path)):
            self._config_text = stored.source
        try:
            text = await self._saved_config(path)
            config = parse_config(text or "", str(path))
        except BadInput as error:
            if self._config_text is None:
                self._refuse(str(error))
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

    async def _saved_config(self, path: Path) -> str | None:
        """None if there is no such file."""
        with contextlib.suppress(BadInput):
            if config_text(path) == self._config_text:
                return self._config_text
        deadline, longest = time.monotonic() + _PATIENCE_SECONDS, ""
        while time.monotonic() < deadline:
            try:
                return await read_when_saved([path], partial(config_text, path))
            except StillSaving:
                if self._config_text is not None:
                    return self._config_text
                with contextlib.suppress(BadInput):
                    longest = max(longest, config_text(path) or "", key=len)
        # The first config ever seen is saved again and again. What is half written is shorter than the whole.
        return longest

    async def _list(self, config: Config, stored: list[Path]) -> list[Entry]:
        """A policy that was there leaves the list only when its file stays away."""
        roster, deadline = self._roster, time.monotonic() + _PATIENCE_SECONDS
        known = {*stored, *(policy.entry.path for policy in self._policies.values())}
        try:
            while True:
                entries = roster.active(config)
                missing = known.difference(entry.path for entry in entries)
                causes = set(filter(None, map(roster.listed_by, missing)))
                with contextlib.suppress(StillSaving):
                    if not causes or entries == await read_when_saved(causes, partial(roster.active, config)):
                        self._deleted.update(path for path in causes if not os.path.lexists(path))
                        return entries
                if time.monotonic() > deadline:
                    raise Incomplete(f"{min(causes)} keeps changing", entries)
        except Incomplete as error:
            self._refuse(str(error))
            listed = {entry.name for entry in error.entries}
            return [*error.entries, *(each.entry for name, each in self._policies.items() if name not in listed)]

    async def _load_policy(self, entry: Entry) -> Slot:
        running = self._policies.get(entry.name)
        good = running.version if running and running.entry.path == entry.path else self._last_good(entry.path)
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

    async def _fall_back(self, entry: Entry, good: Version | None, problem: str) -> Slot:
        """The last good code runs under today's grants and limits."""
        if good:
            with_new_config = good._replace(config=entry.settings.config)
            for version in [good] if with_new_config == good else [with_new_config, good]:
                try:
                    policy = await self._start(entry, version, reuse=True)
                except PolicyFault:
                    continue
                self._notices.append(f'policy "{entry.name}" did not load, so its last good version runs: {problem}')
                return policy
        return Slot(entry, problem)

    async def _start(self, entry: Entry, version: Version, reuse: bool) -> Policy:
        running = self._policies.get(entry.name)
        if reuse and running and (running.entry, running.version) == (entry, version):
            return running
        policy = (TrustedPolicy if entry.hooks else JailedPolicy)(entry, version, self._services)
        await policy.load()
        return policy

    # The store itself tells the person when it does not work.

    def _stored_paths(self) -> list[Path]:
        try:
            return self._store.last_good_paths()
        except NewerStore as error:
            self._refuse(str(error))
        except StoreError:
            self._worth_retrying = True
        return []

    def _last_good(self, path: Path) -> Version | None:
        try:
            return self._store.last_good(path)
        except StoreError:
            return None

    def _save(self, path: Path, version: Version) -> None:
        try:
            self._store.save_last_good(path, version)
        except StoreError:
            self._worth_retrying = True


def _is_long_gone(path: Path) -> bool:
    return not os.path.lexists(path) and seconds_until_saved(path) <= 0
