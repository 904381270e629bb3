"""What the host remembers of a session."""

import asyncio
import itertools
from collections import OrderedDict
from collections.abc import Callable

import cbor2
import msgspec

from sandhost import jsonio
from sandhost.catalogue import Hook
from sandhost.concurrency.line import Line
from sandhost.engine.backoff import Backoff
from sandhost.engine.workspace import Workspace
from sandhost.errors import PolicyFault
from sandhost.events import Can, Event
from sandhost.jail.frames import check_json, read_value
from sandhost.store.store import StateKey, Store
from sandhost.views.history import ToolHistory
from sandhost.views.packing import pack

# Past this, the longest unused sessions are forgotten. Their state stays in the store.
_MOST_SESSIONS = 20_000
_MOST_PACKED = 8

_numbers = itertools.count(1)


class Lane(Line):
    """One policy in one session: its calls in order, and its `ctx.state`. It outlasts reloads and workers."""

    __slots__ = ("_key", "_packed", "_store", "backoff")

    def __init__(self, store: Store | None, key: StateKey) -> None:
        super().__init__()
        self._store = store
        self._key = key
        self._packed: bytes | None = None
        self.backoff: Backoff | None = None

    def state(self) -> bytes:
        if self._packed is None:
            self._packed = cbor2.dumps(jsonio.decode(self._store.state(self._key).encode()) if self._store else {})
        return self._packed

    def reread(self) -> None:
        if self._store:
            self._packed = None

    def save(self, packed: bytes, depth: int, size_limit: float) -> None:
        if packed == self._packed:
            return
        if len(packed) > size_limit:
            raise PolicyFault("size", "ctx.state is larger than its limit")
        state = read_value(packed, "ctx.state", depth)
        check_json(state, "ctx.state")
        if not isinstance(state, (dict, list)):
            raise PolicyFault("error", "ctx.state must be a table")
        if self._store:
            self._store.save_state(self._key, jsonio.encode(state).decode())
        self._packed = packed


class Session:
    def __init__(self, agent: str, session_id: str, store: Store | None, workspace: Workspace) -> None:
        """With no store, state lasts as long as this object."""
        self.workspace = workspace
        self._store = store
        self.agent = agent
        self.id = session_id
        # Names the session's runtime in each worker.
        self.runtime = next(_numbers)
        self.lanes: dict[str, Lane] = {}
        self.history = ToolHistory()
        self.ended: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self.busy = 0
        # The roots of its projects, when and where they were last sought, and the events that wait for them to load.
        self.projects: list[str] = []
        self.searched: object = None
        self.arrivals = Line()
        self._told: set[object] = set()
        self._who: dict[object, bytes] = {}

    def lane(self, policy: str) -> Lane:
        if policy not in self.lanes:
            self.lanes[policy] = Lane(self._store, (policy, self.agent, self.id))
        return self.lanes[policy]

    def who(self, hook: Hook | None, event: Event) -> bytes:
        """The plain members of `ctx`, packed. A slash command has no hook."""
        project, returns = self.workspace.project(event), hook.returns if hook else ()
        ask, rewrite = event.can_ask and "ask" in returns, event.can_rewrite and "transform" in returns
        key = (event.cwd, event.home, project, ask, rewrite)
        if (packed := self._who.get(key)) is None:
            if len(self._who) >= _MOST_PACKED:
                self._who.clear()
            members = {"sessionId": self.id, "agent": self.agent, "cwd": event.cwd, "home": event.home}
            known = {name: value for name, value in members.items() if value is not None}
            tables = {"project": msgspec.to_builtins(project), "can": Can(ask, rewrite)._asdict()}
            packed = self._who[key] = pack(known | tables)
        return packed

    def is_news(self, topic: object) -> bool:
        """True the first time only, for what the person is told once per session."""
        news = topic not in self._told
        self._told.add(topic)
        return news

    def end(self) -> None:
        if not self.ended.done():
            self.ended.set_result(None)


class Sessions:
    def __init__(self, store: Store, on_disk: bool, on_forget: Callable[[Session], None]) -> None:
        self._on_disk = on_disk
        self._store = store
        self._on_forget = on_forget
        self._known: OrderedDict[tuple[str, str], Session] = OrderedDict()

    def enter(self, event: Event) -> Session:
        """The event's session, which is kept until the matching `exit`."""
        key = (event.agent, event.session)
        if event.trial:
            session = Session(*key, None, Workspace(self._store, self._on_disk))
        elif key in self._known:
            session = self._known[key]
            self._known.move_to_end(key)
            if session.ended.done():
                session.ended = session.ended.get_loop().create_future()
        else:
            if len(self._known) >= _MOST_SESSIONS and not next(iter(self._known.values())).busy:
                self._on_forget(self._known.popitem(last=False)[1])
            session = self._known[key] = Session(*key, self._store, Workspace(self._store, self._on_disk))
        session.busy += 1
        return session

    def exit(self, session: Session) -> None:
        session.busy -= 1
        if self._known.get((session.agent, session.id)) is not session:
            self._on_forget(session)
        elif session.ended.done() and not session.busy:
            self._on_forget(self._known.pop((session.agent, session.id)))

    def reread_state(self, policy: str) -> None:
        for session in self._known.values():
            if policy in session.lanes:
                session.lanes[policy].reread()

    def end_all(self) -> None:
        for session in self._known.values():
            session.end()
