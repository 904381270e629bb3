"""What the editor asks of the agent in a session: prompts, modes and cancels."""

import asyncio

from sandhost.adapters.acp import translate
from sandhost.adapters.acp.peer import Message
from sandhost.adapters.acp.session import AcpSession, Parties
from sandhost.concurrency.wait_queue import Ticket
from sandhost.model.decisions import Decision
from sandhost.util.jsonio import Json, as_object
from sandhost.views.message_text import read_text, text_block

# A cancel waits only for a policy that could stop it, and no longer than this.
_CANCEL_SECONDS = 1


class Requests:
    def __init__(self, parties: Parties, session: AcpSession) -> None:
        self._parties = parties
        self._session = session

    async def prompt(self, message: Message, ticket: Ticket) -> Message | Json:
        """Returns the message for the agent, or the result for the editor."""
        session, params = self._session, message.params
        starts_turn = message.method == "session/prompt"
        decision: Decision | None = await session.unless_cancelled(self._judge(params, ticket))
        if decision is None:
            return {"stopReason": "cancelled"} if starts_turn else {"outcome": "failed"}
        session.show(decision)
        if decision.verdict != "continue":
            return translate.prompt_result(message.method, decision.verdict == "handled")
        changed, context = decision.event, session.context.take()
        return message.with_params(translate.with_context(changed or params, context) if context else changed)

    async def _judge(self, params: Json, ticket: Ticket) -> Decision:
        session = self._session
        await asyncio.shield(ticket)
        await session.observed()
        text = read_text(params.get("prompt")) if self._parties.host.commands else ""
        verb, _, arguments = text.strip().replace("\n", " ").partition(" ")
        if not any(verb == f"/{command['name']}" for command in session.own_commands()):
            return await session.decide("prompt:pre", params)
        result = await self._parties.host.run_command(
            verb[1:], translate.words(arguments), session.event("", {}, params)
        )
        reply = translate.command_text(verb[1:], result)
        return Decision("handled", reply=[text_block(reply)] if reply else [], messages=result.messages)

    async def set_mode(self, message: Message, ticket: Ticket) -> Message | str:
        """Returns the message for the agent, or why it is refused."""
        session, params = self._session, message.params
        key = "modeId" if message.method == "session/set_mode" else "value"
        await ticket
        decision = await session.decide("mode:change", params | {"modeId": params.get(key)}, params)
        session.show(decision)
        if decision.verdict == "block":
            return decision.reason or ""
        return message.with_params(decision.event and params | {key: decision.event.get("modeId")})

    def cancel(self, message: Message) -> None:
        policies = self._parties.host.hooking("session:cancel")
        if any(
            not policy.audited and not policy.permissions.held.isdisjoint(("control", "transform"))
            for policy in policies
        ):
            self._parties.spawn(self._cancel_if_allowed(message), 0)
        else:
            self._cancel(message)
            self._session.observe("session:cancel", message.params)

    async def _cancel_if_allowed(self, message: Message) -> None:
        deciding = asyncio.create_task(self._session.decide("session:cancel", message.params))
        await asyncio.wait([deciding], timeout=_CANCEL_SECONDS)
        if not deciding.done():
            self._cancel(message)
            await deciding
            return
        decision = deciding.result()
        self._session.show(decision)
        if decision.verdict != "block":
            self._cancel(message.with_params(as_object(decision.event) or None))

    def _cancel(self, message: Message) -> None:
        self._parties.agent.write(message.line)
        self._session.cancel()
