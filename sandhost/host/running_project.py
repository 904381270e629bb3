"""What runs for one project: the policies that it brings, and the person's where its settings change them."""

import asyncio
import contextlib
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from sandhost.config.entry import PolicyFinder
from sandhost.config.repository import own_text
from sandhost.errors import BadInput
from sandhost.home import Home
from sandhost.model.decisions import HOST
from sandhost.policies.changes import saved_text, snapshot
from sandhost.policies.loader import Loaded
from sandhost.policies.policy import Policy
from sandhost.policies.project import ProjectFinder
from sandhost.policies.project_settings import ProjectSettings
from sandhost.policies.running import RunningPolicies
from sandhost.storage.versions import LastGood, Version

_RETRY_SECONDS = 5


class ProjectContext(NamedTuple):
    """What a host's projects share."""

    # None for a host with given policies, which reads no repository.
    home: Home | None
    users_finder: PolicyFinder
    users: RunningPolicies
    last_good: LastGood
    new_running: Callable[[LastGood], RunningPolicies]
    # Called after each change.
    swapped: Callable[[], None]


class _BorrowedVersions(LastGood):
    """Keeps nothing, or one project's settings would become those that all others fall back on."""

    def __init__(self, lender: LastGood) -> None:
        super().__init__()
        self._lender = lender

    def get(self, name: Path | str) -> Version | None:
        return self._lender.get(name)


class _Attempt:
    """When a set of policies was loaded, and from what."""

    def __init__(self, running: RunningPolicies) -> None:
        self.running = running
        self._users: Loaded | None = None
        self._seen: object = None
        self._retry_at = 0.0

    def is_stale(self, users: Loaded, seen: object) -> bool:
        is_due = self.running.loaded.worth_retrying and time.monotonic() > self._retry_at
        return users is not self._users or seen != self._seen or is_due

    def done(self, users: Loaded, seen: object) -> None:
        self._users, self._seen, self._retry_at = users, seen, time.monotonic() + _RETRY_SECONDS


class RunningProject:
    def __init__(self, root: str, context: ProjectContext) -> None:
        self.root = root
        self.own = context.new_running(context.last_good)
        # Only for the sessions whose root this is.
        self.adjusted = context.new_running(_BorrowedVersions(context.last_good))
        self.settings: ProjectSettings | None = None
        self.users = 0
        self._context = context
        self._own, self._adjusted = _Attempt(self.own), _Attempt(self.adjusted)
        self._finder: ProjectFinder | None = None
        self._generation = -1
        self._loading = asyncio.Lock()

    @property
    def policies(self) -> list[Policy]:
        return [*self.own.loaded.policies, *self.adjusted.loaded.policies]

    async def load_own(self, home: Home, generation: int, room: int) -> bool:
        """False if it has more policies than `room`."""
        async with self._loading:
            if self._generation != generation:
                users = self._context.users.loaded
                finder = ProjectFinder(home, self.root, users.config)
                if self._own.is_stale(users, seen := snapshot(finder)):
                    await self._read(finder)
                    if len(finder.active(users.config)) > room:
                        return False
                    await self.own.load(finder)
                    self._own.done(users, seen)
                    self._context.swapped()
                self._generation = generation
            return len(self.own.loaded.policies) <= room

    async def _read(self, finder: ProjectFinder) -> None:
        path, last_good = finder.config_path, self._context.last_good
        stored = last_good.get(path)
        finder.last_good_text = stored.source if stored else None
        with contextlib.suppress(BadInput):  # the finder meets the error again, and reports it
            # Half of the file may be valid, and lack a rule.
            saved = await saved_text(path, own_text, finder.last_good_text)
            finder.read_config = lambda _: saved
        if (text := finder.trust.files.text) is not None:
            last_good.save(path, Version(text, {}, {}))
        elif stored and not finder.trust.files.problems:
            last_good.forget([path])
        self._finder = finder

    async def load_settings(self, has_repository: bool) -> None:
        """After `load_own`, if it has a `.sandhost/`."""
        async with self._loading:
            users, finder = self._context.users.loaded, self._finder if has_repository else None
            if not self._adjusted.is_stale(users, finder):
                return
            before, settings = (
                self.settings,
                ProjectSettings(self._context.users_finder, users.config, self.root, finder),
            )
            # What is no longer trusted must not live on as a last good version.
            afresh = not before or (before.shared, before.is_trusted) != (settings.shared, settings.is_trusted)
            await self.adjusted.load(settings, afresh=afresh)
            self.settings = settings
            self._adjusted.done(users, finder)
            self._context.swapped()

    def adjust(self, users: list[Policy]) -> list[Policy]:
        """The person's policies as they run here, in the same order."""
        if not (self.settings and self.settings.changed):
            return users
        places = {policy.name: place for place, policy in enumerate(users)}
        policies = [each for each in users if each.name not in self.settings.changed] + self.adjusted.loaded.policies
        if self._context.users_finder.has_switches:
            return sorted(policies, key=lambda policy: (policy.name != HOST, policy.name))
        return sorted(policies, key=lambda policy: places.get(policy.name, 0))

    def retire(self) -> None:
        self.own.retire()
        self.adjusted.retire()
