"""Keeps the policies of the projects that sessions work in loaded, within bounds."""

import asyncio
import time
from collections import OrderedDict
from collections.abc import Callable
from pathlib import Path

import msgspec

from sandhost.config.projects import MOST_POLICIES, SANDHOST_FOLDER, ProjectFinder, find_projects
from sandhost.config.schema import Config
from sandhost.engine.sessions import Session
from sandhost.home import Home
from sandhost.model.decisions import HOST
from sandhost.model.events import SHARED_SESSIONS, Event
from sandhost.policies.changes import Snapshot, snapshot
from sandhost.policies.policy import Policy
from sandhost.policies.policy_set import PolicySet
from sandhost.policies.running import RunningPolicies
from sandhost.storage.storage import Storage
from sandhost.util import jsonio

# In the whole host. Past these, the longest unused projects are unloaded.
_MOST_LOADED = 4 * MOST_POLICIES
_MOST_PROJECTS = 256
_MOST_PER_SESSION = 32
_RETRY_SECONDS = 5


class _Project:
    def __init__(self, root: str, running: RunningPolicies) -> None:
        self.root = root
        self.running = running
        self.seen: tuple[Config, Snapshot] | None = None
        self.generation = -1
        self.retry_at = 0.0
        self.loading = asyncio.Lock()
        self.users = 0


class _SessionProjects(msgspec.Struct):
    roots: list[str]
    # When and where they were last sought.
    searched: object = None
    # The projects that it runs, and a fault for each that has too many policies. None until they have been loaded.
    admitted: list[_Project] | None = None
    crowded: list[Policy] = []
    # With the user's, and all that this was made from.
    policies: PolicySet | None = None
    parts: list[object] = []


class Projects:
    def __init__(
        self, home: Home, storage: Storage, new_running: Callable[[], RunningPolicies], swapped: Callable[[], None]
    ) -> None:
        """`swapped` is called after each change."""
        self._home = home
        self._storage = storage
        self._new_running = new_running
        self._swapped = swapped
        self._known: OrderedDict[str, _Project] = OrderedDict()
        self._generation = 0

    @property
    def policies(self) -> list[Policy]:
        return [policy for project in self._known.values() for policy in project.running.loaded.policies]

    def expire(self) -> None:
        """Each session's next event looks at the disk again."""
        self._generation += 1

    def ready(self, session: Session, event: Event, own: PolicySet) -> PolicySet | None:
        """`own` with the session's project policies. None if `load` must come first."""
        state: _SessionProjects | None = session.extra
        if state is None:
            return None
        if state.searched != (place := (self._generation, event.cwd, event.roots)):
            found = self._find(event)
            if found or state.roots:
                return None
            state.searched = place
        if not state.roots:
            return own
        if state.admitted is None or any(self._known.get(each.root) is not each for each in state.admitted):
            return None
        loads = [project.running.loaded for project in state.admitted]
        if state.policies is None or list(map(id, state.parts)) != list(map(id, (own, *loads))):
            policies = [*own.policies, *state.crowded, *(policy for loaded in loads for policy in loaded.policies)]
            notices = [*own.notices, *(notice for loaded in loads for notice in loaded.notices)]
            state.policies, state.parts = PolicySet(policies, notices, own.stores_root), [own, *loads]
        return state.policies

    async def load(self, session: Session, event: Event, config: Config) -> None:
        roots = await self._search(session, event)
        projects = [self._use(root) for root in roots]
        admitted, crowded, room = [], [], MOST_POLICIES
        try:
            for project in projects:
                if await self._freshen(project, config, room):
                    admitted.append(project)
                    room -= len(project.running.loaded.policies)
                elif (entry := ProjectFinder(project.root, config).crowded()).enabled:
                    crowded.append(Policy(entry, entry.problem))
            self._evict()
        finally:
            for project in projects:
                project.users -= 1
        # As of now, or a session whose projects are slow to load would never catch up with the watcher.
        place, before = (self._generation, event.cwd, event.roots), session.extra
        session.extra = _SessionProjects(roots, place, admitted, crowded)
        if before and before.admitted == admitted and not (crowded or before.crowded):
            session.extra.policies, session.extra.parts = before.policies, before.parts

    def _find(self, event: Event) -> list[str]:
        return find_projects(self._home, filter(None, [*event.roots[:_MOST_PER_SESSION], event.cwd]))

    async def _search(self, session: Session, event: Event) -> list[str]:
        """A project stays with a session that leaves its folder, across restarts too."""
        found = self._find(event)
        if event.dry_run or session.id in SHARED_SESSIONS:
            return found
        roots: list[str] = session.extra.roots if session.extra else []
        if session.extra and set(found) <= set(roots):
            return roots
        checkout = await self._storage.checked_out(session.key, HOST)
        roots = jsonio.decode(checkout.rows[HOST].encode())["projects"] if HOST in checkout.rows else roots
        if new := [root for root in found if root not in roots]:
            # Those that are gone make room, and past that the middle ones: never the first, nor the current.
            kept = [root for root in roots if Path(root, SANDHOST_FOLDER).exists()]
            roots = kept[: max(1, _MOST_PER_SESSION - len(new))] + new
            if not checkout.error:
                checkout.changes[HOST] = jsonio.encode({"projects": list(filter(str.isprintable, roots))}).decode()
        self._storage.check_in(checkout)
        return roots

    def _use(self, root: str) -> _Project:
        if root not in self._known:
            self._known[root] = _Project(root, self._new_running())
        self._known.move_to_end(root)
        self._known[root].users += 1
        return self._known[root]

    async def _freshen(self, project: _Project, config: Config, room: int) -> bool:
        """False if it has more policies than `room`."""
        async with project.loading:
            if project.generation != self._generation:
                generation, finder = self._generation, ProjectFinder(project.root, config)
                seen = (config, snapshot(finder))
                is_due = project.running.loaded.worth_retrying and time.monotonic() > project.retry_at
                if seen != project.seen or is_due:
                    if len(finder.active(config)) > room:
                        return False
                    await project.running.load(finder)
                    project.seen, project.retry_at = seen, time.monotonic() + _RETRY_SECONDS
                    self._swapped()
                project.generation = generation
            return len(project.running.loaded.policies) <= room

    def _evict(self) -> None:
        while len(self._known) > _MOST_PROJECTS or len(self.policies) > _MOST_LOADED:
            unused = next((project for project in self._known.values() if not project.users), None)
            if unused is None:
                return
            self._known.pop(unused.root).running.retire()
            self._swapped()
