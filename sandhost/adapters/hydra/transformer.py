"""Routes what the daemon sends. Every request gets exactly one direct answer."""

import asyncio
import contextlib
import logging
from collections.abc import Coroutine
from typing import Any

from sandhost.adapters.acp.translate import PERMISSION, REQUEST_HOOKS, command_text, words
from sandhost.adapters.hydra import intercepts
from sandhost.adapters.hydra.coverage import Coverage
from sandhost.adapters.hydra.link import DaemonLink, Incoming
from sandhost.adapters.hydra.needs import LIFECYCLE_HOOKS
from sandhost.adapters.hydra.session import HydraSession, is_from_agent
from sandhost.host.host import Host
from sandhost.model.catalogue import UPDATE_HOOKS
from sandhost.model.events import NO_SESSION, Event
from sandhost.util.jsonio import Json, as_object, as_text
from sandhost.util.logs import log


class Transformer:
    def __init__(self, host: Host, link: DaemonLink) -> None:
        self._host = host
        self._link = link
        self._tasks: set[asyncio.Task[None]] = set()
        self._unstarted_tasks = 0
        self._loop = asyncio.get_running_loop()
        self.coverage = Coverage(host, link, self.spawn)

    def spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        task = self._loop.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._finished)
        self._unstarted_tasks += 1
        self._loop.call_soon(self._started)
        return task

    def _started(self) -> None:
        self._unstarted_tasks -= 1

    def _finished(self, task: asyncio.Task[None]) -> None:
        self._tasks.discard(task)
        if not task.cancelled() and (error := task.exception()):
            log.error("a hook was not run: %s", error, exc_info=error if log.isEnabledFor(logging.DEBUG) else None)

    async def stop(self) -> None:
        """Ends what is still under way. Each open request is answered as it unwinds."""
        await asyncio.sleep(0.05)
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    def receive(self, incoming: Incoming) -> None:
        session_id = as_text(incoming.params.get("sessionId"))
        if incoming.id is None:
            if incoming.method == "hydra-acp/transformer/session_event" and session_id:
                self._lifecycle(session_id, incoming)
            elif incoming.method == "session/update" and (session := self.coverage.sessions.get(session_id)):
                self._observe(session, incoming)
        elif incoming.method == "hydra-acp/transformer/message":
            # The session is opened now, so that its `session:open` comes before this event.
            has_session = session_id and incoming.params.get("method") != "initialize"
            session = self.coverage.session(session_id) if has_session else None
            if session and incoming.params.get("method") == PERMISSION:
                self._permission(session, incoming)
            else:
                self.spawn(self._intercept(session, incoming))
        elif incoming.method == "hydra-acp/commands/invoke" and session_id:
            self.spawn(self._command(self.coverage.session(session_id), incoming))
        else:
            # As a client it is sent permission requests too; this is how a client abstains.
            incoming.decline()

    def _permission(self, session: HydraSession, incoming: Incoming) -> None:
        """Each tool call waits for this, so it takes no task unless it must stay behind one."""
        if self._unstarted_tasks or not session.is_ready:
            self.spawn(self._permission_in_turn(session, incoming))
        else:
            intercepts.permission(session, incoming, self.spawn)

    async def _permission_in_turn(self, session: HydraSession, incoming: Incoming) -> None:
        try:
            await session.ready()
        finally:
            intercepts.permission(session, incoming, self.spawn)

    async def _intercept(self, session: HydraSession | None, incoming: Incoming) -> None:
        method, envelope = as_text(incoming.params.get("method")), as_object(incoming.params.get("envelope"))
        answer = intercepts.when_unjudged(method)
        if session and method == "session/update":
            await self._update(session, envelope, incoming)
            return
        try:
            hook = REQUEST_HOOKS.get(method)
            if method == "initialize":
                await self._host.decide(Event("agent:initialize", envelope, NO_SESSION, agent="hydra"))
            elif session is None or hook is None:
                log.warning('a message for "%s" was not judged: it has no session, or no hook', method)
            elif hook == "prompt:pre":
                wrap = self.coverage.needs.rewrites
                answer = await intercepts.prompt(session, self._link, method, envelope, incoming.past_limit, wrap)
            else:
                answer = await intercepts.other_request(session, hook, envelope, incoming.past_limit)
        finally:
            incoming.answer(answer)

    async def _update(self, session: HydraSession, envelope: Json, incoming: Incoming) -> None:
        answer = intercepts.CONTINUE
        ticket = session.updates.join()
        if session.unwrapped_updates is not None:
            session.unwrapped_updates = True
        try:
            hook = self._update_hook(session, as_object(envelope.get("update")), incoming)
            if incoming.past_limit and self._drops_unreadable_updates():
                answer = intercepts.STOP
            else:
                answer = await intercepts.update(session, hook, envelope)
        finally:
            with contextlib.suppress(asyncio.CancelledError):
                await ticket
            incoming.answer(answer)
            session.updates.leave(ticket)

    def _drops_unreadable_updates(self) -> bool:
        policies = (policy for hook in UPDATE_HOOKS.values() for policy in self._host.hooking(hook.name))
        return any(policy.entry.settings.on_fault == "block" and not policy.audited for policy in policies)

    def _update_hook(self, session: HydraSession, update: Json, incoming: Incoming) -> str | None:
        if incoming.past_limit:
            log.warning("[%s] size fault: an update is too large or nested too deeply for any hook", session.id)
            session.missed_update = True
        hook = UPDATE_HOOKS.get(as_text(update.get("sessionUpdate")))
        return hook.name if hook and hook.name in self.coverage.needs.hooks else None

    def _observe(self, session: HydraSession, incoming: Incoming) -> None:
        update = as_object(incoming.params.get("update"))
        if update.get("sessionUpdate") == "turn_complete":
            self.spawn(self._end_turn(session, update))
        elif (
            self.coverage.observes and is_from_agent(update) and (hook := self._update_hook(session, update, incoming))
        ):
            self.spawn(self._notify(session, hook, update, incoming.params))

    async def _end_turn(self, session: HydraSession, update: Json) -> None:
        """A task, so that it takes effect after the messages that came before it."""
        session.turns_ended += 1
        session.missed_update = False
        if session.unwrapped_updates:
            session.unwrapped_updates = False
            self.spawn(intercepts.release_unwrapped_turn(session, self._link))
        interruptions, is_answered, session.is_answered = session.interruptions, session.is_answered, False
        decision = await session.decide("turn:end", {"stopReason": update.get("stopReason")})
        if decision.verdict == "block" and session.giving_context:
            await asyncio.wait(session.giving_context)
        is_overtaken = interruptions != session.interruptions or self.coverage.sessions.get(session.id) is not session
        if decision.verdict == "block" and not (is_answered or is_overtaken):
            await session.resume(decision)
        else:
            session.tell(decision.messages)

    def _lifecycle(self, session_id: str, incoming: Incoming) -> None:
        event = as_text(incoming.params.get("event"))
        if event == "session.closed":
            self.coverage.close(session_id)
        elif event == "session.opened":
            self.coverage.session(session_id)
        elif event == "session.starting":
            self.coverage.join(self.coverage.session(session_id))
        elif hook := LIFECYCLE_HOOKS.get(event):
            session, payload = self.coverage.session(session_id), as_object(incoming.params.get("payload"))
            task = self.spawn(self._notify(session, hook, payload, past_limit=incoming.past_limit))
            if any("context" in policy.permissions for policy in self._host.hooking(hook)):
                session.giving_context.add(task)
                task.add_done_callback(session.giving_context.discard)

    async def _notify(
        self, session: HydraSession, hook: str, payload: Json, raw: Json | None = None, past_limit: bool = False
    ) -> None:
        """For events that the daemon does not wait for."""
        turn = session.turns_ended
        decision = await session.decide(hook, payload, raw, past_limit)
        if hook == "tool:post" and decision.verdict == "block" and turn == session.turns_ended:
            self._link.notify("session/cancel", {"sessionId": session.id})
        session.show(decision)

    async def _command(self, session: HydraSession, incoming: Incoming) -> None:
        text = "sandhost stopped before the command finished"
        try:
            verb, arguments = as_text(incoming.params.get("verb")), as_text(incoming.params.get("args"))
            session.is_answered = True
            await session.ready()
            result = await self._host.run_command(verb, words(arguments), session.event("", {}, incoming.params))
            session.tell(result.messages)
            text = command_text(verb, result)
        finally:
            incoming.answer({"text": text} if text else {})
