"""What the evaluator remembers of a session between its events."""

import asyncio
import itertools
from collections import OrderedDict, deque
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import msgspec

from sandhost.engine.backoff import Backoff
from sandhost.engine.workspace import Workspace
from sandhost.model.catalogue import TOOL_PERMISSION, TOOL_POST, Hook
from sandhost.model.decisions import HOST, Message
from sandhost.model.events import Can, Event
from sandhost.storage.tables import SessionKey, Tables
from sandhost.util.text import one_line
from sandhost.views.history import ToolHistory
from sandhost.views.packing import pack

# Past this, the longest unused sessions are forgotten. Their state stays in the store.
_MOST_SESSIONS = 20_000
_MOST_PACKED = 8

_numbers = itertools.count(1)


class Session:
    def __init__(self, event: Event, tables: Tables, on_disk: bool) -> None:
        self.agent = event.agent
        self.id = event.session
        self.workspace = Workspace(event, on_disk)
        # Names the session's runtime in each worker.
        self.runtime = next(_numbers)
        self.has_runtimes = False
        self.history = ToolHistory()
        self.ended = asyncio.Event()
        # Its events under way; and by policy, the last of them that goes to it.
        self.busy = 0
        self.last: dict[str, Any] = {}
        # Its events that wait for their policies to load.
        self.arrivals: deque[Any] | None = None
        # By policy.
        self.backoffs: dict[str, Backoff] = {}
        # Whatever the provider of policies keeps for this session.
        self.extra: Any = None
        self._tables = tables
        self._told: set[object] = set()
        self._who: dict[object, bytes] = {}

    @cached_property
    def key(self) -> SessionKey:
        return self._tables.session_key(self.agent, self.id)

    def who(self, hook: Hook, event: Event, needs_branch: bool, can_resume: bool) -> bytes:
        """The plain members of `ctx`, packed."""
        project = self.workspace.with_branch(event) if needs_branch else self.workspace.project
        key = (
            hook.name,
            event.cwd,
            event.home,
            event.can_ask,
            event.can_rewrite,
            event.can_redact,
            can_resume,
            project,
        )
        if (packed := self._who.get(key)) is None:
            if len(self._who) >= _MOST_PACKED:
                self._who.clear()
            members = {"sessionId": self.id, "agent": self.agent, "cwd": event.cwd, "home": event.home}
            known = {name: value for name, value in members.items() if value is not None}
            can = Can(
                ask=event.can_ask and "ask" in hook.returns,
                rewrite=event.can_redact if hook is TOOL_POST else event.can_rewrite and "transform" in hook.returns,
                redact=event.can_redact and hook in (TOOL_PERMISSION, TOOL_POST),
                resume=can_resume,
            )
            packed = self._who[key] = pack(known | {"project": msgspec.to_builtins(project), "can": can._asdict()})
        return packed

    def notices(self, once: Sequence[str], now: Sequence[str] = ()) -> list[Message]:
        """Those of `once` that it has not been told yet, and then `now`."""
        return [Message(HOST, "notify", "warn", one_line(text, 1000)) for text in (*filter(self.is_news, once), *now)]

    def is_news(self, topic: object) -> bool:
        """True the first time only, for what the person is told once per session."""
        news = topic not in self._told
        self._told.add(topic)
        return news


class Sessions:
    def __init__(self, tables: Tables, on_disk: bool, on_forget: Callable[[Session], None]) -> None:
        self._tables = tables
        self._on_disk = on_disk
        self._on_forget = on_forget
        self.known: OrderedDict[tuple[str, str], Session] = OrderedDict()

    def enter(self, event: Event) -> Session:
        """The event's session, which is kept until the matching `exit`."""
        key, known = (event.agent, event.session), self.known
        if event.dry_run:
            session = Session(event, self._tables, self._on_disk)
        elif key in known:
            session = known[key]
            known.move_to_end(key)
            if session.ended.is_set():
                session.ended = asyncio.Event()
        else:
            if len(known) >= _MOST_SESSIONS and not next(iter(known.values())).busy:
                self._on_forget(known.popitem(last=False)[1])
            session = known[key] = Session(event, self._tables, self._on_disk)
        session.busy += 1
        return session

    def exit(self, session: Session, event: Event) -> None:
        session.busy -= 1
        if event.dry_run:
            self._on_forget(session)
        elif session.ended.is_set() and not session.busy:
            self._on_forget(self.known.pop((session.agent, session.id)))
