"""One ACP session in the proxy: its hooks, its order of messages, and what it shows the person."""

import asyncio
import os
from collections.abc import Callable, Coroutine
from typing import Any, NamedTuple

from sandhost.adapters.acp import translate
from sandhost.adapters.acp.peer import Peer
from sandhost.adapters.context import PendingContext
from sandhost.concurrency.wait_queue import WaitQueue
from sandhost.host.host import Host
from sandhost.model.decisions import Decision
from sandhost.model.events import Event
from sandhost.util.jsonio import Json, as_object

IDLE_SECONDS = 30

_HOME = os.environ.get("HOME")


class Parties(NamedTuple):
    host: Host
    editor: Peer
    agent: Peer
    # Takes the work, and the size of the message that it holds back.
    spawn: Callable[[Coroutine[Any, Any, None], int], asyncio.Task[None]]


class AcpSession:
    def __init__(self, parties: Parties, session_id: str, cwd: str | None) -> None:
        self.id = session_id
        self.cwd = cwd
        self.roots: tuple[str, ...] = ()
        self._parties = parties
        # The editor knows of the session, so it can be sent updates.
        self.is_open = False
        # The agent is replaying the history, in which nothing is happening anew.
        self.is_loading = False
        self.to_editor = WaitQueue()
        self.to_agent = WaitQueue()
        self.context = PendingContext()
        # By tool call: what the person has allowed, until the editor does it, the call ends, or the turn does.
        self.allowed: dict[str, object] = {}
        self.agent_commands: list[Any] = []
        self.mode_options = {"mode"}
        # How many the editor has sent.
        self.prompts = 0
        # Done when the person cancels; each cancel puts a new one in its place.
        self.cancelled: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._observers: set[asyncio.Task[None]] = set()
        self._idle: asyncio.TimerHandle | None = None

    def event(self, hook: str, payload: Json, raw: Json | None = None, can_rewrite: bool = True) -> Event:
        event = Event(hook, payload, self.id, self.cwd, _HOME, "acp", raw, can_rewrite=can_rewrite, roots=self.roots)
        event.can_redact = event.can_resume = False
        return event

    async def decide(self, hook: str, payload: Json, raw: Json | None = None, can_rewrite: bool = True) -> Decision:
        return await self.judge(self.event(hook, payload, raw, can_rewrite))

    async def judge(self, event: Event) -> Decision:
        decision = await self._parties.host.decide(event)
        self.context.add(event.hook, decision)
        return decision

    def observe(self, hook: str, payload: Json, raw: Json | None = None, size: int = 0) -> None:
        """Runs a hook that no message waits for."""
        task = self._parties.spawn(self._observe(hook, payload, raw), size)
        self._observers.add(task)
        task.add_done_callback(self._observers.discard)

    async def _observe(self, hook: str, payload: Json, raw: Json | None) -> None:
        await self.act_on(hook, await self.decide(hook, payload, raw))

    async def act_on(self, hook: str, decision: Decision) -> None:
        if hook == "tool:post" and decision.verdict == "block":
            self._parties.agent.send(method="session/cancel", params={"sessionId": self.id})
        if decision.messages or decision.reason:
            await self.to_editor.pass_through()
            self.show(decision)

    async def end_turn(self, stop_reason: object) -> list[Json] | None:
        """Runs `turn:end`, and waits for the turn's other hooks. Returns the prompt that resumes it, if any."""
        event, prompts, cancelled = self.event("turn:end", {"stopReason": stop_reason}), self.prompts, self.cancelled
        event.can_resume = stop_reason == "end_turn"
        decision = await self.judge(event)
        await self.observed()
        resumes = decision.verdict == "block" and self.is_open and prompts == self.prompts and not cancelled.done()
        shown = translate.as_notice(decision) if resumes else Decision("continue", messages=decision.messages)
        await self.act_on("turn:end", shown)
        return self.context.resume_prompt(decision) if resumes else None

    async def observed(self) -> None:
        """Waits for the hooks under way, whose messages belong to this turn and whose context to the next prompt."""
        if self._observers:
            await asyncio.wait(self._observers)

    async def unless_cancelled(self, work: Coroutine[Any, Any, Any]) -> Any:
        """None if the person cancels first. The work still finishes, so that its state is kept."""
        task, cancelled = asyncio.ensure_future(work), self.cancelled
        await asyncio.wait([task, cancelled], return_when=asyncio.FIRST_COMPLETED)
        if not task.done():
            self._parties.spawn(_outcome_ignored(task), 0)
        return None if cancelled.done() else task.result()

    def open(self, decision: Decision) -> None:
        """`decision` is that of the hook which let the session be made or loaded."""
        was_open, self.is_open = self.is_open, True
        self._parties.spawn(self._greet(decision), 0)
        if not was_open:
            self.observe("session:open", {})

    async def _greet(self, decision: Decision) -> None:
        await self.to_editor.pass_through()
        self.show(decision)
        if self.own_commands():
            self.advertise_commands()

    def cancel(self) -> None:
        self.allowed.clear()
        self.cancelled.set_result(None)
        self.cancelled = self.cancelled.get_loop().create_future()

    def set_busy(self, busy: bool) -> None:
        self.allowed.clear()
        if self._idle:
            self._idle.cancel()
        if not busy:
            self._idle = asyncio.get_running_loop().call_later(IDLE_SECONDS, self.observe, "session:idle", {})

    def show(self, decision: Decision) -> None:
        reason = translate.reason_block(decision)
        for content in (
            *map(translate.message_block, decision.messages),
            *filter(None, [reason]),
            *translate.reply_blocks(decision),
        ):
            self.update({"sessionUpdate": "agent_message_chunk", "content": content})

    def update(self, update: Json) -> None:
        if self.is_open:
            self._parties.editor.send(method="session/update", params={"sessionId": self.id, "update": update})

    def own_commands(self) -> list[Json]:
        """A policy cannot take a command of the agent's."""
        taken = [as_object(command).get("name") for command in self.agent_commands]
        return [
            {"name": spec.verb, "description": spec.description}
            | ({"input": {"hint": spec.args_hint}} if spec.args_hint else {})
            for spec in self._parties.host.commands
            if spec.verb not in taken
        ]

    def advertise_commands(self) -> None:
        commands = [*self.agent_commands, *self.own_commands()]
        self.update({"sessionUpdate": "available_commands_update", "availableCommands": commands})


async def _outcome_ignored(task: asyncio.Future[Any]) -> None:
    await asyncio.gather(task, return_exceptions=True)
