"""Keeps the policies of the projects that sessions work in loaded, within bounds."""

import asyncio
import contextlib
import time
from collections import OrderedDict
from collections.abc import Callable, Iterable
from pathlib import Path

from sandhost import jsonio
from sandhost.config.projects import MOST_POLICIES, SANDHOST_FOLDER, ProjectRoster, find_projects
from sandhost.config.schema import Config
from sandhost.decisions import HOST
from sandhost.engine.changes import Snapshot, snapshot
from sandhost.engine.loader import Loaded, Loader
from sandhost.engine.policy import Services, Slot
from sandhost.engine.sessions import Session
from sandhost.errors import StoreError
from sandhost.events import SHARED_SESSIONS, Event
from sandhost.home import Home
from sandhost.logs import log
from sandhost.store.store import Store

# In the whole host. Past these, the longest unused projects are unloaded.
_MOST_LOADED = 4 * MOST_POLICIES
_MOST_PROJECTS = 256
_MOST_PER_SESSION = 32
_RETRY_SECONDS = 5


class _Project:
    def __init__(self, root: str) -> None:
        self.root = root
        self.loaded = Loaded(Config(), [], [], [], False)
        self.seen: tuple[Config, Snapshot] | None = None
        self.generation = -1
        self.retry_at = 0.0
        self.loading = asyncio.Lock()
        self.users = 0


class Projects:
    def __init__(self, home: Home, store: Store, services: Services, swapped: Callable[[Iterable[Slot]], None]) -> None:
        """`swapped` is called after each change, with the policies that were replaced."""
        self._home = home
        self._store = store
        self._services = services
        self._swapped = swapped
        self._known: OrderedDict[str, _Project] = OrderedDict()
        self._generation = 0

    @property
    def slots(self) -> list[Slot]:
        return [slot for project in self._known.values() for slot in project.loaded.slots]

    def expire(self) -> None:
        """Each session's next event looks at the disk again."""
        self._generation += 1

    def apply_to(self, session: Session, event: Event) -> bool:
        if session.searched != (place := (self._generation, event.cwd, event.roots)):
            self._search(session, event)
            session.searched = place
        return bool(session.projects)

    async def of(self, session: Session, config: Config) -> tuple[list[Slot], list[str]]:
        """The session's project policies, and the notices about them. A session's events pass in order."""
        projects = [self._use(root) for root in session.projects]
        ticket = session.arrivals.join()
        try:
            await ticket
            slots: list[Slot] = []
            admitted = []
            room = MOST_POLICIES
            for project in projects:
                if await self._freshen(project, config, room):
                    admitted.append(project)
                    room -= len(project.loaded.slots)
                else:
                    crowded = ProjectRoster(project.root, config).crowded()
                    slots += [Slot(crowded, crowded.problem)] if crowded.enabled else []
            self._evict()
            # Read after the last wait, since another session may have reloaded one meanwhile.
            slots += (slot for project in admitted for slot in project.loaded.slots)
            return slots, [notice for project in admitted for notice in project.loaded.notices]
        finally:
            session.arrivals.leave(ticket)
            for project in projects:
                project.users -= 1

    def _search(self, session: Session, event: Event) -> None:
        """A project stays with a session that leaves its folder, across restarts too."""
        found = find_projects(self._home, filter(None, [*event.roots[:_MOST_PER_SESSION], event.cwd]))
        if event.trial or session.id in SHARED_SESSIONS:
            session.projects = found
            return
        key = (HOST, session.agent, session.id)
        with contextlib.suppress(StoreError):  # the loader reports it
            if session.searched is None:
                session.projects = jsonio.decode(self._store.state(key).encode()).get("projects", [])
        if new := [root for root in found if root not in session.projects]:
            # Those that are gone make room, and past that the middle ones: never the first, nor the current.
            kept = [root for root in session.projects if Path(root, SANDHOST_FOLDER).exists()]
            session.projects = kept[: max(1, _MOST_PER_SESSION - len(new))] + new
            with contextlib.suppress(StoreError, TypeError):
                self._store.save_state(key, jsonio.encode({"projects": session.projects}).decode())

    def _use(self, root: str) -> _Project:
        if root not in self._known:
            self._known[root] = _Project(root)
        self._known.move_to_end(root)
        self._known[root].users += 1
        return self._known[root]

    async def _freshen(self, project: _Project, config: Config, room: int) -> bool:
        """False if it has more policies than `room`."""
        async with project.loading:
            if project.generation == self._generation:
                return len(project.loaded.slots) <= room
            generation, before = self._generation, project.loaded
            roster = ProjectRoster(project.root, config)
            seen = (config, snapshot(roster))
            if seen != project.seen or (before.worth_retrying and time.monotonic() > project.retry_at):
                if len(roster.active(config)) > room:
                    return False
                loaded = project.loaded = await Loader(roster, self._store, self._services, before, again=False).load()
                project.seen, project.retry_at = seen, time.monotonic() + _RETRY_SECONDS
                for problem in set(loaded.problems) - set(before.problems):
                    log.error("%s", problem)
                self._swapped([slot for slot in before.slots if slot not in loaded.slots])
            project.generation = generation
            return len(project.loaded.slots) <= room

    def _evict(self) -> None:
        while len(self._known) > _MOST_PROJECTS or len(self.slots) > _MOST_LOADED:
            unused = next((project for project in self._known.values() if not project.users), None)
            if unused is None:
                return
            self._swapped(self._known.pop(unused.root).loaded.slots)
