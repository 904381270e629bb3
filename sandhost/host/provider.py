"""A local host's policies: the user's or the given ones, those of each session's projects, and their reloading."""

import asyncio
from collections.abc import Callable, Sequence

from sandhost.broker.call import Network
from sandhost.concurrency.polling import Poller
from sandhost.config.entry import PolicyFinder
from sandhost.config.receipts import moved_settings
from sandhost.disk.service import Disk
from sandhost.engine.sessions import Session
from sandhost.home import Home
from sandhost.host.notices import HostNotices
from sandhost.host.projects import Projects
from sandhost.host.running_project import ProjectContext
from sandhost.jail.supervisor import Supervisor
from sandhost.model.decisions import Message
from sandhost.model.events import Event
from sandhost.policies.changes import Snapshot, snapshot
from sandhost.policies.commands import Verbs
from sandhost.policies.policy import LoadedPolicy, Services
from sandhost.policies.policy_set import PolicySet
from sandhost.policies.running import Retirement, RunningPolicies, only_loaded
from sandhost.storage.storage import Storage
from sandhost.storage.user_file import UserFile
from sandhost.storage.versions import LastGood

_POLL_SECONDS = 0.25
_RETRY_SECONDS = (2, 60)


class LocalPolicies:
    """The evaluator's `PolicyProvider`."""

    def __init__(
        self, finder: PolicyFinder, home: Home, storage: Storage, file: UserFile | None, network: Network, watch: bool
    ) -> None:
        """With the user's store as `file`, these are the user's policies, and projects bring theirs."""
        self._finder = finder
        self._storage = storage
        self._watch = watch
        self._is_users = file is not None
        self._has_projects = self._is_users
        self.disk = Disk(home)
        self._services = Services(
            Supervisor(Poller()),
            network._replace(disk=self.disk, tasks=lambda root: self.projects.tasks(root)),
            self._commands_changed,
            (*home.folders, *moved_settings(home)),
        )
        self._retirement, last_good = Retirement(), LastGood(file)
        self.running = RunningPolicies(last_good, self._services, self._retirement)
        self.projects: Projects = Projects(
            ProjectContext(
                home if self._is_users else None,
                finder,
                self.running,
                last_good,
                lambda versions: RunningPolicies(versions, self._services, self._retirement),
                self._swapped,
            ),
            storage,
        )
        self._notices = file and HostNotices(file, last_good, "hydra" if network.daemon else "")
        # Those of a session with no project, and those of any session.
        self._own = self.everywhere = PolicySet([])
        self.verbs = Verbs()
        self.on_change: Callable[[], None] = lambda: None
        self._snapshot: Snapshot = []
        self._loading = asyncio.Lock()
        self._loads = 0
        self._reload_wanted = False

    def ready(self, session: Session, event: Event) -> PolicySet | None:
        return self.projects.ready(session, event, self._own) if self._has_projects else self._own

    async def load(self, session: Session, event: Event) -> PolicySet:
        while (policies := self.ready(session, event)) is None:
            await self.projects.load(session, event)
        return policies

    def loaded(self) -> list[LoadedPolicy]:
        return only_loaded(self.everywhere.policies)

    def notices(self, policies: PolicySet, session: Session, event: Event) -> Sequence[Message]:
        news = self._notices.news(session, event) if self._notices else ()
        return session.notices(policies.notices, news) if policies.notices or news else ()

    async def reload(self) -> None:
        self._reload_wanted = True
        async with self._loading:
            # One load serves all who asked while the last was under way.
            if self._reload_wanted:
                self._reload_wanted = False
                await self._load(again=True)

    async def refresh(self) -> None:
        self.projects.expire()
        if self._loading.locked() or snapshot(self._finder) != self._snapshot:
            loads_before = self._loads
            async with self._loading:
                # Any load that began after this call serves it, even if a file is being saved yet again.
                if self._loads == loads_before and snapshot(self._finder) != self._snapshot:
                    await self._load(again=False)

    async def _load(self, again: bool) -> None:
        self._loads += 1
        self._snapshot = snapshot(self._finder)
        await self.running.load(self._finder, again)
        loaded = self.running.loaded
        self.disk.settings = loaded.config.undo
        self._has_projects = self._is_users or bool(loaded.config.projects)
        if self._is_users:
            self._storage.backend.state.keep_days = loaded.config.log.keep_days
        if self._notices and self._watch:
            self._notices.update(loaded)
        self._own = PolicySet(loaded.policies, loaded.notices, stores_root=self._is_users)
        if self._own.inspects and self._watch:
            self.disk.prepare()
        self.projects.expire()
        self._swapped()

    def _swapped(self) -> None:
        self.everywhere = PolicySet([*self._own.policies, *self.projects.policies])
        self._commands_changed()

    def _commands_changed(self) -> None:
        self.verbs.update(only_loaded(self.running.loaded.policies))
        self.on_change()

    async def keep_watching(self) -> None:
        loop = asyncio.get_running_loop()
        pause, last_try = _RETRY_SECONDS[0], loop.time()
        while self._watch:
            await asyncio.sleep(_POLL_SECONDS)
            self.projects.expire()
            if snapshot(self._finder) != self._snapshot:
                await self.refresh()
                pause, last_try = _RETRY_SECONDS[0], loop.time()
            elif self.running.loaded.worth_retrying and loop.time() > last_try + pause:
                async with self._loading:
                    await self._load(again=False)
                pause, last_try = min(2 * pause, _RETRY_SECONDS[1]), loop.time()

    async def close(self, patience: float) -> None:
        try:
            self._retirement.add(self.everywhere.policies)
            await self._retirement.finish(patience)
        finally:
            self._services.supervisor.close()
            await self.disk.close()
