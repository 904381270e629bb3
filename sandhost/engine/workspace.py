"""`ctx.project`: where a session works. The model can choose a call's `cwd`, so the root is fixed once."""

import posixpath

from sandhost.engine.activity import Activity
from sandhost.model.events import SHARED_SESSIONS, Event, Project
from sandhost.storage.storage import Storage
from sandhost.storage.tables import SessionKey
from sandhost.util import jsonio, repository

# The root is kept like a policy's state, under a name that no policy can have.
_STATE_NAME = "sandhost/project"
_UNKNOWN = Project()


class Workspace:
    """One session's project."""

    __slots__ = ("_head", "_is_shared", "_named", "activity", "is_fixed", "is_stored", "on_disk", "project")

    def __init__(self, event: Event, on_disk: bool) -> None:
        """Without `on_disk`, the session's folders are on another machine."""
        self.project = _UNKNOWN
        self.activity = Activity()
        self._is_shared = event.session in SHARED_SESSIONS
        # Whether `follow`, and `store`, have nothing left to do.
        self.is_fixed = False
        self.is_stored = self._is_shared or event.dry_run
        self.on_disk = on_disk
        self._head: str | None = None
        self._named: object = (None, None, None)

    def follow(self, event: Event) -> None:
        """Takes the root from the first event that names a folder; or from each, if they only share an id."""
        if self._named == (named := (event.project, event.started_in, event.cwd)):
            return
        self._named, root = named, event.project or event.started_in or event.cwd
        root = posixpath.normpath("/" + root.lstrip("/")) if root and root.startswith("/") else None
        self._move_to(
            repository.project_root(root, event.home) if root and self.on_disk and not event.project else root
        )
        self.is_fixed = root is not None and not self._is_shared
        if root and not self._is_shared and not event.dry_run:
            self.is_stored = False

    async def store(self, storage: Storage, key: SessionKey) -> None:
        """Takes the root that any process has stored for this session, or else stores this one. Raises `StoreError`."""
        checkout = await storage.checked_out(key, _STATE_NAME)
        if stored := checkout.rows.get(_STATE_NAME):
            known = jsonio.decode(stored.encode())
            self._move_to(known["root"])
            self.activity.restore(known.get("activity", []))
            self.is_fixed = True
        elif (root := self.project.root) and root.isprintable() and not checkout.error:
            checkout.changes[_STATE_NAME] = jsonio.encode({"root": root}).decode()
        # The lock is held until the commit, so no event need wait for that.
        storage.check_in(checkout)
        if checkout.error and storage.backend.is_required:
            raise checkout.error
        self.is_stored = True

    def store_activity(self, storage: Storage, key: SessionKey) -> None:
        """In the background."""

        def write() -> None:
            checkout.changes[_STATE_NAME] = row
            storage.check_in(checkout)

        if (root := self.project.root) and root.isprintable() and self.is_stored and not self._is_shared:
            row = jsonio.encode({"root": root, "activity": self.activity.stored()}).decode()
            checkout = storage.check_out(key, [_STATE_NAME], [_STATE_NAME], write)

    def with_branch(self, event: Event) -> Project:
        root, branch = self.project.root, event.branch
        if branch is None and root and self.on_disk:
            # Outside a repository there is one look for each event, as the agent may run `git init`.
            self._head = self._head or repository.own_head(root)
            branch = self._head and repository.branch(self._head)
        if branch != self.project.branch:
            self.project = Project(root, branch)
        return self.project

    def _move_to(self, root: str | None) -> None:
        if root != self.project.root:
            self.project = Project(root)
            self._head = repository.head_file(root) if root and self.on_disk else None
