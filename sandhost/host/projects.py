"""Gives each session the policies and settings of the projects that it works in, and bounds what is loaded."""

import os
from collections import OrderedDict
from collections.abc import Mapping

import msgspec

from sandhost.config.layers import private_layers
from sandhost.config.projects import MOST_POLICIES, find_projects, has_sandhost_folder
from sandhost.config.schema import Config
from sandhost.config.tasks import Task
from sandhost.engine.sessions import Session
from sandhost.host.running_project import ProjectContext, RunningProject
from sandhost.model.decisions import HOST
from sandhost.model.events import SHARED_SESSIONS, Event
from sandhost.policies.policy import Policy
from sandhost.policies.policy_set import PolicySet
from sandhost.policies.project import ProjectFinder
from sandhost.storage.storage import Storage
from sandhost.util import jsonio

# In the whole host. Past these, the longest unused projects are unloaded.
_MOST_LOADED = 4 * MOST_POLICIES
_MOST_PROJECTS = 256
_MOST_PER_SESSION = 32


class _SessionProjects(msgspec.Struct):
    # Those with a `.sandhost/`.
    roots: list[str]
    # When and where they were last sought.
    searched: object
    # The projects whose policies it runs, and a fault for each that has too many.
    admitted: list[RunningProject]
    crowded: list[Policy]
    # The project whose settings it has, if that has any; and what that was judged by.
    main: RunningProject | None
    root: str | None
    config: Config
    # With the user's, and all that this was made from.
    policies: PolicySet | None = None
    parts: list[object] = []


class Projects:
    def __init__(self, context: ProjectContext, storage: Storage) -> None:
        self._context = context
        self._storage = storage
        self._known: OrderedDict[str, RunningProject] = OrderedDict()
        self._generation = 0

    @property
    def policies(self) -> list[Policy]:
        return [policy for project in self._known.values() for policy in project.policies]

    def tasks(self, root: str | None) -> Mapping[str, Task]:
        """Those that may run in the project with this root."""
        config = self._context.users.loaded.config
        project = self._known.get(os.path.realpath(root)) if root else None
        if project and project.settings and project.settings.config == config and has_sandhost_folder(project.root):
            return project.settings.tasks
        return config.tasks | {name: task for each in private_layers(config, root) for name, task in each.tasks.items()}

    def expire(self) -> None:
        """Each session's next event looks at the disk again."""
        self._generation += 1

    def ready(self, session: Session, event: Event, own: PolicySet) -> PolicySet | None:
        """`own` as it is in the session's project, with the project policies. None if `load` must come first."""
        state: _SessionProjects | None = session.extra
        root = session.workspace.project.root
        if state is None or state.root != root:
            return None
        if state.searched != (place := (self._generation, event.cwd, event.roots)):
            if state.roots or state.main or state.config is not self._context.users.loaded.config:
                return None
            if self._find(event, root):
                return None
            state.searched = place
        return self._combined(state, own) if state.roots or state.main else own

    def _combined(self, state: _SessionProjects, own: PolicySet) -> PolicySet | None:
        main = [state.main] if state.main else []
        if any(self._known.get(each.root) is not each for each in (*state.admitted, *main)):
            return None
        loads = [project.own.loaded for project in state.admitted]
        adjusted = [project.adjusted.loaded for project in main]
        if state.policies is None or list(map(id, state.parts)) != list(map(id, (own, *adjusted, *loads))):
            users = state.main.adjust(list(own.policies)) if state.main else own.policies
            policies = [*users, *state.crowded, *(policy for loaded in loads for policy in loaded.policies)]
            notices = [*own.notices, *(notice for loaded in (*loads, *adjusted) for notice in loaded.notices)]
            state.policies, state.parts = PolicySet(policies, notices, own.stores_root), [own, *adjusted, *loads]
        return state.policies

    async def load(self, session: Session, event: Event) -> None:
        home, config, root = self._context.home, self._context.users.loaded.config, session.workspace.project.root
        roots = await self._search(session, event)
        before: _SessionProjects | None = session.extra
        projects = [self._use(each) for each in roots]
        admitted, crowded, room, main = [], [], MOST_POLICIES, None
        try:
            for project in projects:
                assert home
                if await project.load_own(home, self._generation, room):
                    admitted.append(project)
                    room -= len(project.own.loaded.policies)
                elif (entry := ProjectFinder(home, project.root, config).crowded()).enabled:
                    crowded.append(Policy(entry, entry.problem))
            real = os.path.realpath(root) if root and (roots or config.projects) and "\0" not in root else None
            # Matching the person's tables resolves each of their paths, so that is done once for a config.
            had_settings = before and before.main and before.config is config and before.root == root
            if real and (real in roots or had_settings or private_layers(config, real)):
                projects.append(main := self._use(real))
                await main.load_settings(has_repository=real in roots and has_sandhost_folder(real))
            self._evict()
        finally:
            for project in projects:
                project.users -= 1
        # As of now, or a session whose projects are slow to load would never catch up with the watcher.
        place = (self._generation, event.cwd, event.roots)
        session.extra = _SessionProjects(roots, place, admitted, crowded, main, root, config)
        if before and (before.admitted, before.main) == (admitted, main) and not (crowded or before.crowded):
            session.extra.policies, session.extra.parts = before.policies, before.parts

    def _find(self, event: Event, root: str | None) -> list[str]:
        if (home := self._context.home) is None:
            return []
        folders = [*event.roots[:_MOST_PER_SESSION], event.cwd]
        if root and root not in folders and has_sandhost_folder(root):
            folders.insert(0, root)
        return find_projects(home, filter(None, folders))

    async def _search(self, session: Session, event: Event) -> list[str]:
        """A project stays with a session that leaves its folder, across restarts too."""
        found = self._find(event, session.workspace.project.root)
        if event.dry_run or session.id in SHARED_SESSIONS or self._context.home is None:
            return found
        roots: list[str] = session.extra.roots if session.extra else []
        if session.extra and set(found) <= set(roots):
            return roots
        checkout = await self._storage.checked_out(session.key, HOST)
        roots = jsonio.decode(checkout.rows[HOST].encode())["projects"] if HOST in checkout.rows else roots
        if new := [root for root in found if root not in roots]:
            # Those that are gone make room, and past that the middle ones: never the first, nor the current.
            kept = [root for root in roots if has_sandhost_folder(root)]
            roots = kept[: max(1, _MOST_PER_SESSION - len(new))] + new
            if not checkout.error:
                checkout.changes[HOST] = jsonio.encode({"projects": list(filter(str.isprintable, roots))}).decode()
        self._storage.check_in(checkout)
        return roots

    def _use(self, root: str) -> RunningProject:
        if root not in self._known:
            self._known[root] = RunningProject(root, self._context)
        self._known.move_to_end(root)
        self._known[root].users += 1
        return self._known[root]

    def _evict(self) -> None:
        while len(self._known) > _MOST_PROJECTS or len(self.policies) > _MOST_LOADED:
            unused = next((project for project in self._known.values() if not project.users), None)
            if unused is None:
                return
            self._known.pop(unused.root).retire()
            self._context.swapped()
