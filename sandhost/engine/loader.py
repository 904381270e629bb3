"""Loads the config and the policies, falling back on the last good version of whatever does not load."""

import asyncio
import os
from pathlib import Path
from typing import NamedTuple

from sandhost.config.entry import Entry
from sandhost.config.roster import Roster
from sandhost.config.schema import Config, PolicySettings, parse_config
from sandhost.decisions import HOST
from sandhost.engine.jailed import JailedPolicy
from sandhost.engine.policy import Policy, Services, Slot
from sandhost.engine.sources import read_version
from sandhost.engine.trusted import TrustedPolicy
from sandhost.errors import BadInput, PolicyFault, StoreError
from sandhost.files import read_text
from sandhost.store.store import Store, Version


class Loaded(NamedTuple):
    config: Config
    slots: list[Slot]
    # What did not load, as `file:line: message`.
    problems: list[str]
    # For the person: what runs in its last good version.
    notices: list[str]
    # A problem may pass without any file changing: a full disk, a slow server in `setup`.
    worth_retrying: bool


class Loader:
    """Does one load. It changes nothing that is running: the caller swaps the result in."""

    def __init__(self, roster: Roster, store: Store, services: Services, running: Loaded | None, again: bool) -> None:
        """With `again`, even unchanged policies are loaded anew."""
        self._roster = roster
        self._store = store
        self._services = services
        self._running = running
        self._policies = {slot.name: slot for slot in running.slots if isinstance(slot, Policy)} if running else {}
        self._again = again
        self._problems: list[str] = []
        self._notices: list[str] = []
        self._refusals: list[str] = []
        self._worth_retrying = False

    async def load(self) -> Loaded:
        config = self._load_config()
        try:
            entries = self._roster.active(config)
        except BadInput as error:
            self._refuse(str(error))
            entries = [policy.entry for policy in self._policies.values()]
        slots = list(await asyncio.gather(*map(self._load_policy, entries)))
        try:
            self._store.forget_deleted_files()
        except StoreError as error:
            if slots:
                self._refuse(str(error))
        if self._refusals:
            host = Entry(HOST, Path(HOST), "own", PolicySettings())
            slots.insert(0, Slot(host, "; ".join(self._refusals)))
        return Loaded(config, slots, self._problems, self._notices, self._worth_retrying)

    def _refuse(self, problem: str) -> None:
        """For what no policy is to blame for: the host itself faults on the gates."""
        self._problems.append(problem)
        self._refusals.append(problem)
        self._worth_retrying = True

    def _load_config(self) -> Config:
        path = self._roster.config_file
        if path is None or not os.path.lexists(path):
            return Config()
        try:
            text = read_text(path)
            config = parse_config(text, str(path))
        except BadInput as error:
            if good := self._last_good(path):
                self._problems.append(str(error))
                self._notices.append(f"config.toml did not load, so its last good version stays in force: {error}")
                return parse_config(good.source, str(path))
            self._refuse(str(error))
            return self._running.config if self._running else Config()
        self._save(path, Version(text, {}, {}))
        return config

    async def _load_policy(self, entry: Entry) -> Slot:
        try:
            version = read_version(entry)
            policy = await self._start(entry, version, reuse=not self._again)
        except (BadInput, PolicyFault) as error:
            problem = error.at(str(entry.path)) if isinstance(error, PolicyFault) else str(error)
            self._worth_retrying |= isinstance(error, PolicyFault) and error.kind != "cpu"
            self._problems.append(problem)
            return await self._fall_back(entry, problem)
        self._save(entry.path, version)
        return policy

    async def _fall_back(self, entry: Entry, problem: str) -> Slot:
        """The last good code runs under today's grants and limits."""
        running = self._policies.get(entry.name)
        good = running.version if running and running.entry.path == entry.path else self._last_good(entry.path)
        # An added policy has one good version only: the pinned one.
        if good and not entry.pin:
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

    # A broken store is reported once, by `load`.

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
