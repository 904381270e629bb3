"""One hydra session: its events go to the host in order, and what policies say goes to its clients."""

import asyncio
import os
from urllib.parse import quote

from sandhost.adapters.acp import translate
from sandhost.adapters.hydra.link import Link
from sandhost.concurrency.line import Line
from sandhost.decisions import Decision, Message
from sandhost.engine.host import Host
from sandhost.engine.merge import join_contexts
from sandhost.events import Event
from sandhost.jsonio import Json, as_object, as_text

EMIT = "hydra-acp/message/emit"
# Marks sandhost's own updates, which come back to it as to any client.
_OWN = {"sandhost": True}
_HOME = os.environ.get("HOME")


def is_from_agent(update: Json) -> bool:
    meta = as_object(update.get("_meta"))
    hydra = as_object(meta.get("hydra-acp"))
    return not (meta.get("sandhost") or hydra.get("compatFor") or hydra.get("synthetic"))


class Session:
    def __init__(self, session_id: str, host: Host, link: Link) -> None:
        self.id = session_id
        self.cwd: str | None = None
        self._host = host
        self._link = link
        # Events wait here until the session's folder is known.
        self._arrivals = Line()
        self._opening = self._arrivals.join()
        # Intercepted updates, which must be answered in order.
        self.updates = Line()
        # Text for the next prompt, and the hooks still running that may add to it.
        self.context = ""
        self.giving_context: set[asyncio.Task[None]] = set()
        # sandhost holds the prompt's request open.
        self.holds_turn = False
        self.turns_ended = 0
        self._unconfirmed: set[asyncio.Future[bool]] = set()
        # An update of this turn could not be read, so what is known of its tool calls may be out of date.
        self.missed_update = False
        # Updates were intercepted in a turn that began before sandhost could wrap it; None once turns are wrapped.
        self.unwrapped_updates: bool | None = False

    def event(self, hook: str, payload: Json, raw: Json | None = None, past_limit: bool = False) -> Event:
        # A rewritten permission request would change what the person sees, and not what runs.
        can_rewrite = hook != "tool:permission"
        return Event(hook, payload, self.id, self.cwd, _HOME, "hydra", raw, True, can_rewrite, past_limit)

    async def open(self) -> None:
        try:
            if self.cwd is None:
                described = await self._link.get(f"/v1/sessions/{quote(self.id, safe='')}")
                self.cwd = as_text(as_object(described).get("cwd")) or self.cwd
        finally:
            self._arrivals.leave(self._opening)
        self.show(self._keep_context(await self._host.decide(self.event("session:open", {}))))

    async def ready(self) -> None:
        await self._arrivals.pass_through()

    async def decide(self, hook: str, payload: Json, raw: Json | None = None, past_limit: bool = False) -> Decision:
        await self._arrivals.pass_through()
        decision = await self._host.decide(self.event(hook, payload, raw, past_limit))
        return decision if hook == "prompt:pre" else self._keep_context(decision)

    def _keep_context(self, decision: Decision) -> Decision:
        if decision.context:
            self.context = join_contexts([self.context, decision.context])
        return decision

    def show(self, decision: Decision, in_turn: bool = False) -> None:
        self.tell(decision.messages, in_turn)
        if reason := translate.reason_block(decision):
            self._say(reason, recorded=in_turn and decision.explained)
        for block in decision.reply or ():
            self._say(block, recorded=in_turn)

    def tell(self, messages: list[Message], in_turn: bool = False) -> None:
        for message in messages:
            self._say(translate.message_block(message), recorded=in_turn and message.kind == "emit")

    def _say(self, content: Json, recorded: bool) -> None:
        """What is recorded can reach a model on compaction, and outside a turn it would leave the session stuck."""
        update = {"sessionUpdate": "agent_message_chunk", "content": content, "_meta": _OWN}
        if recorded:
            self.record(update)
        else:
            self._emit({"route": "client_broadcast", "envelope": update})

    def record(self, update: Json) -> None:
        self._emit({"method": "session/update", "route": "chain", "envelope": {"sessionId": self.id, "update": update}})

    def _emit(self, message: Json) -> None:
        sent = self._link.attempt(EMIT, {"sessionId": self.id, **message})
        self._unconfirmed.add(sent)
        sent.add_done_callback(self._unconfirmed.discard)

    async def shown(self) -> None:
        """Waits until the daemon has passed on all that was said, which must happen before a turn ends."""
        if self._unconfirmed:
            await asyncio.wait(self._unconfirmed)
