"""The agent's updates, and the lifecycle hooks that follow from them."""

from sandhost.adapters.acp import translate
from sandhost.adapters.acp.peer import Message
from sandhost.adapters.acp.session import AcpSession, Parties
from sandhost.concurrency.wait_queue import Ticket
from sandhost.model.catalogue import UPDATE_HOOKS
from sandhost.util.jsonio import Json, as_list, as_object, as_text
from sandhost.views.tool import Tool
from sandhost.views.tool_reader import CHANGING_KINDS

_MOST_REMEMBERED = 10_000
_ENDED = ("completed", "failed")


class Updates:
    def __init__(self, parties: Parties, session: AcpSession) -> None:
        self._parties = parties
        self._session = session
        # By tool call: its kind, or None once it has ended.
        self._kinds: dict[str, object] = {}
        self._edited: set[str] = set()

    def take(self, message: Message) -> None:
        session, host = self._session, self._parties.host
        update = as_object(message.params.get("update"))
        hook = UPDATE_HOOKS.get(as_text(update.get("sessionUpdate")))
        policies = host.hooking(hook.name) if hook else []
        if hook and any(map(translate.may_change_updates, policies)):
            self._parties.spawn(self._rewrite(hook.name, message, session.to_editor.join()), len(message.line))
        else:
            self.forward(self._with_commands(message))
            # The host also needs a call's updates to fill in `event.tool` later.
            if hook and (policies or hook.view == "tool"):
                session.observe(hook.name, update, message.params, len(message.line))
        if hook and hook.view == "tool" and not session.is_loading:
            self._follow_call(update, len(message.line))

    def forward(self, message: Message) -> None:
        """Behind any update that a policy still holds."""
        if self._session.to_editor.tickets:
            self._parties.spawn(self._forward_later(message, self._session.to_editor.join()), len(message.line))
        else:
            self._parties.editor.write(message.line)

    async def _forward_later(self, message: Message, ticket: Ticket) -> None:
        try:
            await ticket
            self._parties.editor.write(message.line)
        finally:
            self._session.to_editor.leave(ticket)

    async def _rewrite(self, hook: str, message: Message, ticket: Ticket) -> None:
        session, params = self._session, message.params
        try:
            decision = await session.decide(hook, as_object(params.get("update")), params)
            await ticket
            if decision.verdict != "block":
                changed = message.with_params(decision.event and params | {"update": decision.event})
                self._parties.editor.write(self._with_commands(changed).line)
            session.show(decision)
        finally:
            session.to_editor.leave(ticket)

    def _with_commands(self, message: Message) -> Message:
        update = as_object(message.params.get("update"))
        if update.get("sessionUpdate") != "available_commands_update":
            return message
        theirs = self._session.agent_commands = as_list(update.get("availableCommands"))
        own = self._session.own_commands()
        return message.with_params(
            message.params | {"update": update | {"availableCommands": theirs + own}} if own else None
        )

    def _follow_call(self, update: Json, size: int) -> None:
        call_id = as_text(update.get("toolCallId"))
        if len(self._kinds) > _MOST_REMEMBERED:
            del self._kinds[next(iter(self._kinds))]
        if update["sessionUpdate"] == "tool_call":
            self._kinds.pop(call_id, None)  # agents reuse ids
        if (known := self._kinds.get(call_id, "other")) is None:
            return
        kind = self._kinds[call_id] = update.get("kind") or known
        self.note_edits(update | {"kind": kind})
        if update.get("status") in _ENDED:
            self._kinds[call_id] = None
            self._session.allowed.pop(call_id, None)
            result = {key: value for key, value in update.items() if key != "sessionUpdate"}
            self._session.observe("tool:post", result | {"kind": kind}, size=size)

    def note_edits(self, call: Json) -> None:
        session = self._session
        if call["kind"] not in (*CHANGING_KINDS, "other") or not self._parties.host.hooking("file:edited"):
            return
        if len(self._edited) > _MOST_REMEMBERED:
            self._edited.clear()
        view = Tool(call, session.cwd, None).view
        for path in view["paths"] if view["kind"] in CHANGING_KINDS else ():
            if path not in self._edited:
                self._edited.add(path)
                session.observe("file:edited", {"path": path, "toolCallId": call.get("toolCallId")})
