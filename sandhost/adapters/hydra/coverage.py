"""Keeps sandhost on every live session: through reloads and reconnects, and on those that opt out or come by REST."""

import asyncio
from collections.abc import Callable, Coroutine
from typing import Any

from sandhost.adapters.hydra.link import DaemonLink
from sandhost.adapters.hydra.needs import NEVER_DELIVERED, Needs, needs_of
from sandhost.adapters.hydra.session import HydraSession
from sandhost.host.host import Host
from sandhost.util.jsonio import Json, as_list, as_object, as_text
from sandhost.util.logs import log

Spawn = Callable[[Coroutine[Any, Any, None]], asyncio.Task[None]]

# The daemon announces no session made over REST, so the list of live ones is polled.
_POLL_SECONDS = 0.5
_LIVE_SESSIONS = "/v1/sessions?status=warm&includeNonInteractive=1"


class Coverage:
    def __init__(self, host: Host, link: DaemonLink, spawn: Spawn) -> None:
        self._host = host
        self._link = link
        self._spawn = spawn
        self.needs = Needs()
        self.sessions: dict[str, HydraSession] = {}
        # Whether hooks get their updates from the client attachment rather than the intercept.
        self.observes = True
        self._stale = asyncio.Event()
        self._warned: set[object] = set()
        self._closed_meanwhile: set[str] = set()
        self._listed: set[str] = set()
        # What the daemon has been told on this connection.
        self._intercepts: tuple[str, ...] | None = None
        self._commands: list[Any] = []
        self._joined: set[str] = set()
        self._watched: set[str] = set()

    def changed(self) -> None:
        self._stale.set()

    def reconnected(self) -> None:
        self._intercepts, self._commands = None, []
        self._joined.clear()
        self._watched.clear()
        self._stale.set()

    async def keep_subscribed(self) -> None:
        while True:
            await self._stale.wait()
            self._stale.clear()
            self._warn()
            self._link.size_limit = self._host.message_bytes
            if self._link.connected.is_set() and not await self._subscribe():
                await asyncio.sleep(_POLL_SECONDS)
                self._stale.set()

    async def _subscribe(self) -> bool:
        host = self._host
        needs = self.needs = needs_of([*host.policies, *host.project_policies, *host.server_policies])
        if needs.intercepts != self._intercepts:
            # Around the switch between the two sources of updates, a hook may see one twice but misses none.
            self.observes |= not needs.rewrites
            self._intercepts = needs.intercepts
            subscribing = self._link.attempt("hydra-acp/transformer/initialize", {"intercepts": needs.intercepts})
            self._register_commands()  # right behind it, so that they work from the first prompt on
            if not await subscribing:
                self._intercepts, self._commands = None, []
                return False
            log.info("subscribed to: %s", ", ".join(needs.intercepts) or "nothing")
            if needs.rewrites and self.observes:
                for session in self.sessions.values():
                    session.unwrapped_updates = False
            self.observes = not needs.rewrites
            # Unless it is a default transformer, a session keeps the old intercepts until it is joined again.
            self._joined.clear()
        for session in self.sessions.values():
            self.join(session)
        self._register_commands()
        return True

    def _register_commands(self) -> None:
        if (commands := self._host.commands) != self._commands:
            self._commands = commands
            self._link.attempt("hydra-acp/commands/register", {"commands": commands})

    def _warn(self) -> None:
        warnings = {
            (policy.digest, f'[{policy.name}] hydra never delivers "{hook}", so this hook will not run here')
            for policy in self._host.policies
            for hook in NEVER_DELIVERED
            if hook in policy.hooks
        }
        if not (self._host.policies or self._host.server_policies):
            warnings.add((None, f"no policies: idle until one appears in {self._host.home.policies} or a project"))
        for _, warning in sorted(warnings - self._warned):
            log.warning("%s", warning)
        self._warned = set(warnings)

    def session(self, session_id: str, cwd: str | None = None) -> HydraSession:
        """Opens a session the first time that anything names it."""
        session = self.sessions.get(session_id)
        if session is None:
            session = self.sessions[session_id] = HydraSession(session_id, self._host, self._link)
            session.cwd = cwd
            self._watch(session)
            opening = self._spawn(session.open())
            session.giving_context.add(opening)
            opening.add_done_callback(session.giving_context.discard)
        return session

    def join(self, session: HydraSession) -> None:
        if session.id in self._joined:
            self._watch(session)
        else:
            self._joined.add(session.id)
            self._spawn(self._join(session))

    async def _join(self, session: HydraSession) -> None:
        # This fails on a session that has closed, where attaching as a client would bring it back to life.
        if await self._link.attempt("hydra-acp/transformer/attach", {"sessionId": session.id}):
            self._watch(session)
        elif session.id in self.sessions:
            # The next poll tries again, or finds it gone.
            self._joined.discard(session.id)
            self._listed.add(session.id)

    def _watch(self, session: HydraSession) -> None:
        if not self.needs.watches:
            self._unwatch(session)
        elif session.id not in self._watched and session.id in self.sessions:
            self._watched.add(session.id)
            attached = self._link.attempt("session/attach", {"sessionId": session.id, "historyPolicy": "none"})
            attached.add_done_callback(lambda _: None if attached.result() else self._watched.discard(session.id))

    def _unwatch(self, session: HydraSession) -> None:
        if session.id in self._watched:
            self._watched.discard(session.id)
            self._link.attempt("session/detach", {"sessionId": session.id})

    def close(self, session_id: str) -> None:
        self._closed_meanwhile.add(session_id)
        for known in (self._joined, self._watched, self._listed):
            known.discard(session_id)
        if session := self.sessions.pop(session_id, None):
            self._spawn(self._close(session))

    async def _close(self, session: HydraSession) -> None:
        for message in (await session.decide("session:close", {})).messages:
            log.info("[%s %s] %s", message.policy, session.id, message.text)  # no client is left to show it

    async def keep_polling(self) -> None:
        while True:
            if self._intercepts and self._link.connected.is_set():
                self._closed_meanwhile.clear()
                listing = await self._link.get(_LIVE_SESSIONS)
                if listing and isinstance(listing.get("sessions"), list):
                    self._reconcile([as_object(entry) for entry in as_list(listing["sessions"])])
            await asyncio.sleep(_POLL_SECONDS)

    def _reconcile(self, entries: list[Json]) -> None:
        live = {as_text(entry.get("sessionId")): entry for entry in entries if entry.get("status", "warm") == "warm"}
        for session_id in self._listed - live.keys():
            self.close(session_id)
        self._listed = live.keys() - self._closed_meanwhile - {""}
        for session_id in self._listed:
            entry = live[session_id]
            cwd = as_text(entry.get("cwd")) or None
            session = self.session(session_id, cwd)
            session.cwd = cwd or session.cwd
            if session_id in self._watched and session.turns_ended and _is_abandoned(entry):
                self._unwatch(session)
            else:
                self.join(session)


def _is_abandoned(entry: Json) -> bool:
    """The daemon ends a one-shot session when its last client leaves, and sandhost must not keep it alive."""
    return entry.get("interactive") is not True and entry.get("attachedClients") == 1 and entry.get("busy") is False
