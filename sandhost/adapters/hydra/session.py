"""One hydra session: its events go to the host in order, and what policies say goes to its clients."""

import asyncio
import os
from urllib.parse import quote

from sandhost.adapters.acp import translate
from sandhost.adapters.context import PendingContext
from sandhost.adapters.hydra.link import DaemonLink
from sandhost.concurrency.wait_queue import WaitQueue
from sandhost.engine.callbacks import OnDecision
from sandhost.errors import DaemonError, SandhostError
from sandhost.host.host import Host
from sandhost.model.decisions import HOST, Decision, Message
from sandhost.model.events import Event
from sandhost.util.jsonio import Json, as_object, as_text
from sandhost.util.text import one_line

EMIT = "hydra-acp/message/emit"
# Marks sandhost's own updates, which come back to it as to any client.
_OWN = {"sandhost": True}
_HOME = os.environ.get("HOME")


def is_from_agent(update: Json) -> bool:
    meta = as_object(update.get("_meta"))
    hydra = as_object(meta.get("hydra-acp"))
    return not (meta.get("sandhost") or hydra.get("compatFor") or hydra.get("synthetic"))


class HydraSession:
    def __init__(self, session_id: str, host: Host, link: DaemonLink) -> None:
        self.id = session_id
        self.cwd: str | None = None
        self._host = host
        self._link = link
        # Events wait here until the session's folder is known.
        self._arrivals = WaitQueue()
        self._opening = self._arrivals.join()
        # Intercepted updates, which must be answered in order.
        self.updates = WaitQueue()
        # Text for the next prompt, and the hooks still running that may add to it.
        self.context = PendingContext()
        self.giving_context: set[asyncio.Task[None]] = set()
        # sandhost holds the prompt's request open.
        self.holds_turn = False
        self.turns_ended = 0
        # Prompts and cancels, counted. Either overtakes a resume that is being decided.
        self.interruptions = 0
        # sandhost itself answered the turn that is under way.
        self.is_answered = False
        self._unconfirmed: set[asyncio.Future[bool]] = set()
        # An update of this turn could not be read, so what is known of its tool calls may be out of date.
        self.missed_update = False
        # Updates were intercepted in a turn that began before sandhost could wrap it; None once turns are wrapped.
        self.unwrapped_updates: bool | None = False

    def event(self, hook: str, payload: Json, raw: Json | None = None, past_limit: bool = False) -> Event:
        # A rewritten permission request would change what the person sees, and not what runs.
        can_rewrite = hook != "tool:permission"
        event = Event(hook, payload, self.id, self.cwd, _HOME, "hydra", raw, True, can_rewrite, past_limit)
        event.can_redact = False
        event.can_resume = hook == "turn:end" and payload.get("stopReason") == "end_turn"
        return event

    async def open(self) -> None:
        try:
            if self.cwd is None:
                described = await self._link.get(f"/v1/sessions/{quote(self.id, safe='')}")
                self.cwd = as_text(as_object(described).get("cwd")) or self.cwd
        finally:
            self._arrivals.leave(self._opening)
        self.show(await self._decide_now("session:open", {}))

    @property
    def is_ready(self) -> bool:
        return not self._arrivals.tickets

    def submit(self, event: Event, answer: OnDecision) -> None:
        def decided(result: Decision | SandhostError) -> None:
            if isinstance(result, Decision):
                self.context.add(event.hook, result)
            answer(result)

        try:
            self._host.submit(event, decided)
        except SandhostError as error:
            answer(error)

    async def ready(self) -> None:
        await self._arrivals.pass_through()

    async def decide(self, hook: str, payload: Json, raw: Json | None = None, past_limit: bool = False) -> Decision:
        await self._arrivals.pass_through()
        return await self._decide_now(hook, payload, raw, past_limit)

    async def _decide_now(
        self, hook: str, payload: Json, raw: Json | None = None, past_limit: bool = False
    ) -> Decision:
        decision = await self._host.decide(self.event(hook, payload, raw, past_limit))
        self.context.add(hook, decision)
        return decision

    def is_hooked(self, hook: str) -> bool:
        return bool(self._host.hooking(hook))

    async def resume(self, decision: Decision) -> None:
        """A turn of its own, at the end of the daemon's queue. The daemon does not show sandhost its own prompt."""
        self.show(translate.as_notice(decision))
        self.unwrapped_updates = False
        envelope = {"sessionId": self.id, "prompt": self.context.resume_prompt(decision)}
        params = {"sessionId": self.id, "method": "session/prompt", "route": "queue", "envelope": envelope}
        try:
            await self._link.request(EMIT, params)
        except DaemonError as error:
            self.tell([Message(HOST, "notify", "warn", one_line(f"the turn was not resumed: {error}", 1000))])

    def show(self, decision: Decision, in_turn: bool = False) -> None:
        self.tell(decision.messages, in_turn)
        if reason := translate.reason_block(decision):
            self._say(reason, recorded=in_turn and decision.explained)
        for block in translate.reply_blocks(decision):
            # `sandhost why` quotes reasons that the model may not read.
            self._say(block, recorded=in_turn and (decision.explained or decision.policy != HOST))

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
