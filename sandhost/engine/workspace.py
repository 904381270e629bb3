"""`ctx.project`: where a session works. The model can choose a call's `cwd`, so the root is fixed once."""

import contextlib
import posixpath

from sandhost import jsonio, repository
from sandhost.errors import StoreError
from sandhost.events import SHARED_SESSIONS, Event, Project
from sandhost.store.store import Store

# The root is kept like a policy's state, under a name that no policy can have.
_STATE_NAME = "sandhost/project"
_UNKNOWN = Project()


class Workspace:
    """One session's project."""

    __slots__ = ("_head", "_is_restored", "_named", "_on_disk", "_project", "_store")

    def __init__(self, store: Store, on_disk: bool) -> None:
        """Without `on_disk`, the session's folders are on another machine."""
        self._store = store
        self._on_disk = on_disk
        self._is_restored = False
        self._project = _UNKNOWN
        self._head: str | None = None
        self._named: object = None

    def root(self, event: Event) -> str | None:
        if event.session in SHARED_SESSIONS:
            if self._named != (named := (event.project, event.started_in, event.cwd)):
                self._named = named
                self._move_to(self._root_named_by(event))
        elif self._project.root is None:
            self._move_to(self._fix_root(event))
        return self._project.root

    def project(self, event: Event) -> Project:
        """With the branch as it is now."""
        root, branch = self.root(event), event.branch
        if branch is None and root and self._on_disk:
            # Outside a repository there is one look for each event, as the agent may run `git init`.
            self._head = self._head or repository.own_head(root)
            branch = self._head and repository.branch(self._head)
        if branch != self._project.branch:
            self._project = Project(root, branch)
        return self._project

    def _move_to(self, root: str | None) -> None:
        if root != self._project.root:
            self._project = Project(root)
            self._head = repository.head_file(root) if root and self._on_disk else None

    def _root_named_by(self, event: Event) -> str | None:
        folder = event.project or event.started_in or event.cwd
        if not folder or not folder.startswith("/"):
            return None
        folder = posixpath.normpath("/" + folder.lstrip("/"))
        return repository.project_root(folder, event.home) if self._on_disk and not event.project else folder

    def _fix_root(self, event: Event) -> str | None:
        key = (_STATE_NAME, event.agent, event.session)
        # The host reports a store that does not work.
        with contextlib.suppress(StoreError):
            if not self._is_restored:
                self._is_restored = True
                if stored := jsonio.decode(self._store.state(key).encode()).get("root"):
                    return str(stored)
        root = self._root_named_by(event)
        with contextlib.suppress(StoreError, UnicodeError):
            if root and not event.trial:
                self._store.save_state(key, jsonio.encode({"root": root}).decode())
        return root
